"""Which variables are right according to the truth, and what each adds to the loss."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from jointtrack.core.geometry import edge_distance, nearest_resize, rescaled
from jointtrack.core.movie import Movie
from jointtrack.core.truth import UNLABELLED, Truth
from jointtrack.detect.candidates import Candidates
from jointtrack.detect.detector import Detector
from jointtrack.detect.given import given_candidates
from jointtrack.detect.maps import Maps
from jointtrack.joint.problem import FIRST, NONE, SECOND, SOURCE
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.sequences import Annotated

# The weights of the challenge's AOGM, and ours for what it counts lightly or not at all.
_MISSED_CELL, _MERGED_CELL, _FALSE_CELL, _MISSED_EDGE, _FALSE_EDGE, _WRONG_KIND = 10, 5, 1, 1.5, 1, 1
_DIVISION, _OUTLINE = 2, 2
_NEARLY_BEST = 0.08  # in Jaccard index


@dataclass(frozen=True)
class Window:
    """Consecutive frames of a sequence, with their maps, or with masks as a user would give them."""

    sequence: Annotated
    frames: range
    maps: Maps
    masks: Movie | None = None

    def candidates(self, detector: Detector, launcher: Launcher) -> Candidates:
        if self.masks is None:
            return detector.candidates(self.maps, launcher)
        return given_candidates(self.masks, self.sequence.movie, launcher)[0]

    @property
    def is_held_back(self) -> bool:
        return any(self.frames.start in block for block in self.sequence.held_back)

    @cached_property
    def truth(self) -> Truth:
        return self.sequence.truth.window(self.frames)

    @cached_property
    def marks(self) -> tuple[np.ndarray, np.ndarray]:
        """For every pixel of a marker: its node, and its flat index in the maps."""
        lineage, shape, grid = self.truth.lineage, self.sequence.movie.shape, self.maps.layers[0].shape
        nodes, places = [], []
        for t, markers in self.truth.markers.items():
            present = np.flatnonzero(lineage.frame == t)
            present = present[np.argsort(lineage.label[present])]
            pixels = np.nonzero(np.isin(markers, lineage.label[present]))
            nodes.append(present[np.searchsorted(lineage.label[present], markers[pixels])])
            places.append(np.ravel_multi_index((t, *rescaled(pixels, shape, grid[1:])), grid))
        return np.concatenate(nodes), np.concatenate(places)

    @cached_property
    def outlines(self) -> tuple[np.ndarray, np.ndarray]:
        """For every pixel of an outlined cell: a number for that cell, and its flat index in the maps."""
        grid, cells, places, numbered = self.maps.layers[0].shape, [np.zeros(0, int)], [np.zeros(0, int)], 0
        for t in set(self.frames).intersection(self.sequence.outlined_frames):
            labels = nearest_resize(self.sequence.outlines(t), grid[1:]).ravel()
            if (labels == UNLABELLED).any():  # a slice cannot be compared with a whole candidate
                continue
            inside = np.flatnonzero(labels > 0)
            present, cell = np.unique(labels[inside], return_inverse=True)
            cells.append(cell + numbered)
            places.append(inside + (t - self.frames.start) * len(labels))
            numbered += len(present)
        return np.concatenate(cells), np.concatenate(places)


@dataclass(frozen=True)
class Crowded:
    """A window's maps with their mirror image in space and time laid over them, so that cells collide.

    It has cells but no tracks.
    """

    window: Window

    @property
    def sequence(self) -> Annotated:
        return self.window.sequence

    @property
    def truth(self) -> Truth:
        return self.window.truth

    @cached_property
    def maps(self) -> Maps:
        maps = self.window.maps
        foreground, distance = (np.maximum(layer, np.flip(layer)) for layer in maps.predicted)
        brightness = np.where(foreground == maps.foreground, maps.layers[-1], np.flip(maps.layers[-1]))
        return replace(maps, foreground=foreground, distance=distance, brightness=brightness)

    def _doubled(self, region: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mirrored = self.maps.layers[0].size - 1 - place
        return np.append(region, region + region.max(initial=0) + 1), np.append(place, mirrored)

    @property
    def marks(self) -> tuple[np.ndarray, np.ndarray]:
        return self._doubled(*self.window.marks)

    @property
    def outlines(self) -> tuple[np.ndarray, np.ndarray]:
        return self._doubled(*self.window.outlines)


def _overlaps(candidates: Candidates, region: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each candidate and region that meet: the two, their common pixels, and the region's."""
    size = np.bincount(region, minlength=1)
    entries = (np.ones(len(region), np.int32), (candidates.pieces.runs.at(place), region))
    common = (
        candidates.members @ sparse.csr_array(entries, shape=(len(candidates.pieces), len(size)))
    ).tocoo()
    return common.row, common.col, common.data, size[common.col]


class Matching:
    """As in the challenge, a candidate matches the markers of which it covers more than half.

    Attributes:
        node: The node that each candidate alone matches, or NONE. A last entry lets NONE index it.
        is_true: Whether it is that node's best candidate, or nearly as good.
        is_known: False for an unmarked candidate in the margin that the truth leaves out.
    """

    def __init__(self, window: Window | Crowded, candidates: Candidates) -> None:
        self.frame, self.lineage = candidates.frame, window.truth.lineage
        candidate, node, common, size = _overlaps(candidates, *window.marks)
        candidate, node = candidate[2 * common > size], node[2 * common > size]
        self.marks = np.bincount(candidate, minlength=len(candidates))
        self.node = np.full(len(candidates) + 1, NONE)
        self.node[candidate] = np.where(self.marks[candidate] == 1, node, NONE)

        candidate, _, common, size = _overlaps(candidates, *window.outlines)
        jaccard = np.zeros(len(candidates))
        np.maximum.at(jaccard, candidate, common / (size + candidates.count[candidate] - common))
        # Where nothing is outlined, the shape that best fits the detector's distance map stands in.
        misfit = np.sqrt(candidates.sums["discrepancy"] / candidates.count) / 255
        single = np.flatnonzero(self.marks == 1)
        quality = np.where(jaccard > 0, jaccard, -3 * misfit)[single]
        best = np.full(self.node.max() + 1, -np.inf)
        np.maximum.at(best, self.node[single], quality)
        self.shortfall = np.zeros(len(candidates))
        self.shortfall[single] = (best[self.node[single]] - quality).clip(max=1)
        self.is_true = (self.marks == 1) & (self.shortfall <= _NEARLY_BEST)

        # The point of its box that is nearest to the frame's middle says how far in a candidate reaches.
        box, grid = candidates.regions, candidates.shape
        reach = edge_distance(np.clip(np.array(grid[1:]) // 2, box["low"], box["high"] - 1), grid)
        self.is_known = (self.marks > 0) | (reach * candidates.spacing[-1] > window.sequence.margin)

    def _ancestry(self, transitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shape (transitions, 2): whether each target descends from the source, and does so by a division."""
        predecessor = np.append(self.lineage.predecessor, NONE)
        frame, is_daughter = np.append(self.lineage.frame, -1), np.append(self.lineage.is_daughter(), False)
        node, divided = self.node[transitions[:, FIRST:]], np.zeros((len(transitions), 2), bool)
        while (later := frame[node] > self.frame[transitions[:, SOURCE], None]).any():
            divided |= later & is_daughter[node]
            node = np.where(later, predecessor[node], node)
        return (node != NONE) & (node == self.node[transitions[:, SOURCE], None]), divided

    def is_right(self, transitions: np.ndarray) -> np.ndarray:
        descends, divided = self._ancestry(transitions)
        is_link = transitions[:, SECOND] == NONE
        return np.where(is_link, descends[:, 0] & ~divided[:, 0], (descends & divided).all(axis=1))

    def cell_loss(self) -> np.ndarray:
        """What switching each candidate on adds to a loss like AOGM, which is linear in the variables."""
        found = _MERGED_CELL * (self.marks - 1) - _MISSED_CELL * self.marks + _OUTLINE * self.shortfall
        return np.where(self.marks > 0, found, _FALSE_CELL * self.is_known)

    def transition_loss(self, transitions: np.ndarray) -> np.ndarray:
        descends, divided = self._ancestry(transitions)
        is_division = transitions[:, SECOND] != NONE
        edges = np.where(
            descends, _WRONG_KIND * (divided != is_division[:, None]) - _MISSED_EDGE, _FALSE_EDGE
        )
        # An edge is judged only if no end is a merged cell, whose own loss covers it.
        judged = np.append(self.is_known & (self.marks < 2), False)[transitions]
        loss = (edges * judged[:, FIRST:] * judged[:, :FIRST]).sum(axis=1)
        return loss + _DIVISION * judged.all(axis=1) * np.where(self.is_right(transitions), -1, 1)

    def possible_edges(self) -> int:
        """How many of the truth's edges between adjacent frames have a true candidate at both ends."""
        found = np.append(np.isin(np.arange(len(self.lineage)), self.node[:-1][self.is_true]), False)
        return int((found[:-1] & found[self.lineage.predecessor] & ~self.lineage.follows_gap()).sum())
