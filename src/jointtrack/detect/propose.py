"""The detector's side of feedback: new candidates, made to the tracker's requests."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jointtrack.core.groups import mean_within, rank_within
from jointtrack.detect.candidates import Candidates, Origin, incidence
from jointtrack.detect.maps import level_of

_SLIVER = 0.15  # a cut leaves a piece whole rather than take less than this share of it
_FAINTEST = 0.0005  # the foreground probability below which there is nothing to see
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
    may_have_left: np.ndarray | bool = False


@dataclass(frozen=True)
class Requests:
    """`joins` has a row for each pair of candidates that may be one cell. For `rejoin`, see `add`.

    `at_edge` is the least foreground probability at which a search finds a cell that may have left the field.
    """

    cuts: Cuts
    joins: np.ndarray
    searches: Searches
    rejoin: bool = False
    at_edge: float = 0.0

    def with_cuts(self, kept: np.ndarray) -> "Requests":
        return replace(
            self, cuts=Cuts(self.cuts.cell[kept], self.cuts.direction[kept], self.cuts.share[kept])
        )


@dataclass(frozen=True)
class _Drafts:
    """The pixels of new candidates: which each belongs to, and the new piece that it goes to, or -1."""

    row: np.ndarray
    pixels: np.ndarray
    piece: np.ndarray


def propose(candidates: Candidates, requests: Requests) -> None:
    """Add the candidates that the requests lead to."""
    cut, found = _cut(candidates, requests.cuts), _search(candidates, requests.searches, requests.at_edge)
    halves = 2 * len(requests.cuts.cell)
    row, pixels = np.append(cut.row, found.row + halves), np.append(cut.pixels, found.pixels)
    key = np.append(2 * cut.piece, 2 * found.piece + 1)
    candidates.divide(
        pixels[key >= 0], np.unique(key[key >= 0], return_inverse=True)[1] + len(candidates.pieces)
    )

    rows, row = np.unique(row, return_inverse=True)
    drafted = incidence(row, candidates.pieces.runs.at(pixels), (len(rows), len(candidates.pieces)))
    joins, whole = requests.joins, np.append(requests.cuts.cell, -1)[np.minimum(rows, halves) // 2]
    joined = candidates.members[joins[:, 0]] + candidates.members[joins[:, 1]]
    candidates.add(
        sparse.vstack([joined, drafted], format="csr"),
        np.append(np.full(len(joins), Origin.JOINED), np.where(rows < halves, Origin.CUT, Origin.FAINT)),
        np.concatenate([joins, np.stack([whole, np.full_like(whole, -1)], axis=1)]),
        requests.rejoin,
    )


def _places(candidates: Candidates, pixels: np.ndarray) -> np.ndarray:
    return np.stack(np.unravel_index(pixels, candidates.shape)[1:], axis=1)


def _cut(candidates: Candidates, cuts: Cuts) -> _Drafts:
    row, pixels = candidates.pixels_of(cuts.cell)
    points, direction = _places(candidates, pixels) * candidates.spacing, cuts.direction
    for _ in range(2):  # the cell's own shape turns the cut, as in 2-means
        rank = rank_within(row, -np.einsum("ij,ij->i", points, direction.take(row, axis=0)))
        ahead = rank < (cuts.share * candidates.count[cuts.cell])[row]
        centres = mean_within(2 * row + ahead, points, 2 * len(cuts.cell))
        direction = centres[1::2] - centres[::2]

    piece = candidates.pieces.runs.at(pixels)
    share = mean_within(piece, ahead[:, None], len(candidates.pieces))[piece, 0]
    is_cut = (share > _SLIVER) & (share < 1 - _SLIVER)
    ahead = np.where(is_cut, ahead, share > 0.5)
    return _Drafts(2 * row + ahead, pixels, np.where(is_cut & ahead, piece, -1))


def _search(candidates: Candidates, searches: Searches, at_edge: float) -> _Drafts:
    row, pixels = candidates.pixels_of(searches.template)
    shift = (searches.position - candidates.position[searches.template]) / candidates.spacing
    place = _places(candidates, pixels) + np.rint(shift).astype(int)[row]
    in_view = ((place >= 0) & (place < candidates.shape[1:])).all(axis=1)
    pixels = np.ravel_multi_index((searches.frame[row[in_view]], *place[in_view].T), candidates.shape)
    pixels, first = np.unique(pixels, return_index=True)  # where two searches meet, one gets the pixel
    row, piece = row[in_view][first], candidates.pieces.runs.at(pixels)
    expected = candidates.count[searches.template]
    is_at_edge = np.broadcast_to(searches.may_have_left, len(expected))[row]
    least = np.where(is_at_edge, level_of(max(at_edge, _FAINTEST)), level_of(_FAINTEST))
    usable = ~searches.taken[piece] & (candidates.maps.predicted[0].ravel()[pixels] >= least)
    usable &= (np.bincount(row, usable, len(expected)) >= _LEAST_FOUND * expected)[row]
    return _Drafts(row[usable], pixels[usable], np.where(piece == 0, row, -1)[usable])
