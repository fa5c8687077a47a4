"""The detector's side of feedback: new candidates, made to the tracker's requests."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointtrack.core.groups import count_pairs, mean_within, rank_within
from jointtrack.detect.candidates import Candidates, Origin, as_volumes, incidence
from jointtrack.detect.maps import level_of

_SLIVER = 0.15  # a cut leaves a piece whole rather than take less than this share of it
_FAINTEST = 0.002  # the foreground probability below which there is nothing to see
_LEAST_FOUND = 0.3  # of the expected cell


@dataclass(frozen=True)
class Cuts:
    """Cut each of these disjoint cells across a direction, with a share of its pixels ahead of the cut."""

    cell: np.ndarray
    direction: np.ndarray
    share: np.ndarray


@dataclass(frozen=True)
class Searches:
    """Look in each frame for a cell shaped like a template, at a position, outside the `taken` pieces."""

    template: np.ndarray
    frame: np.ndarray
    position: np.ndarray
    taken: np.ndarray


@dataclass(frozen=True)
class Requests:
    """`joins` has a row for each pair of candidates that may be one cell."""

    cuts: Cuts
    joins: np.ndarray
    searches: Searches


def propose(candidates: Candidates, requests: Requests) -> None:
    """Add the candidates that the requests lead to."""
    _search(candidates, requests.searches)
    one, other = requests.joins.T
    candidates.add(candidates.members[one] + candidates.members[other], Origin.JOINED, requests.joins)
    _cut(candidates, requests.cuts)


def _unions(candidates: Candidates, row: np.ndarray, piece: np.ndarray) -> sparse.csr_array:
    rows, row = np.unique(row, return_inverse=True)
    return incidence(row, piece, (len(rows), len(candidates.pieces)))


def _make_pieces(candidates: Candidates, key: np.ndarray, frame: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Make a piece of the pixels of each key. Returns the keys in the order of their pieces."""
    keys, piece = np.unique(key, return_inverse=True)
    piece += len(candidates.pieces)
    candidates.labels[frame, *place.T] = piece
    candidates.note_pieces(piece, frame, place)
    return keys


def _cut(candidates: Candidates, cuts: Cuts) -> None:
    row, place = candidates.pixels_of(cuts.cell)
    frame, points = candidates.frame[cuts.cell][row], place * candidates.spacing
    direction = cuts.direction
    for _ in range(2):  # the cell's own shape turns the cut, as in 2-means
        rank = rank_within(row, -(points * direction[row]).sum(axis=1))
        ahead = rank < (cuts.share * candidates.count[cuts.cell])[row]
        centres = mean_within(2 * row + ahead, points, 2 * len(cuts.cell))
        direction = centres[1::2] - centres[::2]

    piece, known = candidates.labels[frame, *place.T], len(candidates.pieces)
    share = mean_within(piece, ahead[:, None], known)[piece, 0]
    is_cut = (share > _SLIVER) & (share < 1 - _SLIVER)
    ahead = np.where(is_cut, ahead, share > 0.5)
    moved = is_cut & ahead
    parents = _make_pieces(candidates, piece[moved], frame[moved], place[moved])
    heirs = incidence(parents, known + np.arange(len(parents)), (len(candidates.pieces),) * 2)
    candidates.members = candidates.members + candidates.members @ heirs
    halves = _unions(candidates, 2 * row + ahead, candidates.labels[frame, *place.T])
    whole = cuts.cell[np.unique(2 * row + ahead) // 2]
    candidates.add(halves, Origin.CUT, np.stack([whole, np.full_like(whole, -1)], axis=1))


def _search(candidates: Candidates, searches: Searches) -> None:
    row, place = candidates.pixels_of(searches.template)
    shift = (searches.position - candidates.position[searches.template]) / candidates.spacing
    place = place + np.rint(shift).astype(int)[row]
    in_view = ((place >= 0) & (place < candidates.labels.shape[1:])).all(axis=1)
    row, place = row[in_view], place[in_view]
    frame = searches.frame[row]
    piece = candidates.labels[frame, *place.T]
    level = as_volumes(candidates.maps.foreground)[frame, *place.T]
    # Where two searches meet, the first gets the pixel.
    _, first = np.unique(np.ravel_multi_index((frame, *place.T), candidates.labels.shape), return_index=True)
    usable = np.isin(np.arange(len(row)), first) & ~searches.taken[piece] & (level >= level_of(_FAINTEST))
    expected = candidates.count[searches.template]
    found = np.bincount(row, usable, len(expected)) >= _LEAST_FOUND * expected
    usable &= found[row]
    fresh = usable & (piece == 0)
    _make_pieces(candidates, row[fresh], frame[fresh], place[fresh])
    row, piece, _ = count_pairs(row[usable], candidates.labels[frame, *place.T][usable])
    candidates.add(_unions(candidates, row, piece), Origin.FAINT)
