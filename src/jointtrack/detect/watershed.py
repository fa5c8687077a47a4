"""The watershed detector of section 5.4.1, which has no network.

Departures, all to keep candidates and pieces few, since the sampler's time grows with them:
- A flood far smaller than any cell in training is no candidate.
- Of a flood's candidates of about one size, only the most stable is kept.
- A flood for feedback gives one candidate, the one most like the cell that the tracker misses.
The thesis has no first choice; ours is only where the search starts. Floods run on the working grid.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.spatial import KDTree
from torch import nn

from jointtrack.core.geometry import ball_diameter
from jointtrack.core.groups import rank_within
from jointtrack.core.movie import Movie
from jointtrack.core.progress import progress
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.detect.flood import flood, minima
from jointtrack.detect.images import BRIGHTNESS_LEVELS, brightness_levels
from jointtrack.detect.maps import Maps
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.detect.pixels import FOREST, ForestDetector
from jointtrack.detect.propose import Requests
from jointtrack.detect.runs import Runs
from jointtrack.detect.shells import Shells
from jointtrack.sampling.kernel import Launcher

WATERSHED = "watershed"  # in place of a network's name

_SIZE_STEP = 1.3  # the ratio of sizes within which a flood keeps one candidate
_NEARBY_MINIMA, _NEARBY = 3, 0.75  # how many feedback floods from, and within how many cell diameters
_MOST_UNLIKE = 1.5  # the ratio of sizes beyond which a flood is not the missing cell
_LINEAR = np.sinh((np.arange(256, dtype=np.float32) - 128) / BRIGHTNESS_LEVELS)  # undoes `compress`


@dataclass(frozen=True)
class Flooding:
    """The watershed's `DetectorSettings.options`.

    Attributes:
        dark: Whether cells are darker than what surrounds them.
        smoothing: The Gaussian's σ, in cell diameters.
        smallest, largest: The sizes of candidates, as multiples of a typical cell's.
        streak: λ_ws.
    """

    dark: bool
    smoothing: float
    smallest: float
    largest: float
    streak: int

    def heights(self, brightness: np.ndarray, spacing: tuple[float, ...], diameter: float) -> np.ndarray:
        """Cells as basins. Smoothing the stored frame anew leaves none of the plateaus that 8 bits have."""
        image = (_LINEAR if self.dark else -_LINEAR)[brightness]
        return ndimage.gaussian_filter(image, self.smoothing * diameter / np.array(spacing))

    def sizes(self, typical: float) -> tuple[int, int]:
        """In pixels, of which a typical cell has so many."""
        return max(round(self.smallest * typical), 1), max(round(self.largest * typical), 1)


def typical_pixels(spacing: tuple[float, ...], diameter: float) -> float:
    return float(diameter / ball_diameter(np.prod(spacing), len(spacing))) ** len(spacing)


def thinned(steps: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Those of these indices into the steps at which a flood has its most stable candidate of a size."""
    band = (np.log(steps["size"][ends]) / np.log(_SIZE_STEP)).astype(np.int64)
    group = np.unique(steps["flood"][ends].astype(np.int64) << 8 | band, return_inverse=True)[1]
    return ends[rank_within(group, -steps["stability"][ends]) == 0]


def _misfit(ends: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """Low for a stable candidate of about this size."""
    return np.abs(np.log(ends["size"] / size)) - ends["stability"]


def _disjoint(members: sparse.csr_array, cost: np.ndarray) -> np.ndarray:
    """Whether each candidate is taken when, cheapest first, all are taken that overlap none before."""
    rank, is_taken = np.argsort(np.argsort(cost)), np.zeros(len(cost), bool)
    free = np.arange(len(cost))
    while len(free):
        (row, piece), best = members[free].nonzero(), np.full(members.shape[1], len(cost))
        np.minimum.at(best, piece, rank[free][row])
        is_taken[free[np.bincount(row, best[piece] < rank[free][row]) == 0]] = True
        free = free[~(members[free] @ (is_taken @ members))]
    return is_taken


def _add(
    candidates: Candidates, members: sparse.csr_array, origin: np.ndarray | int, ends: np.ndarray
) -> None:
    ids = candidates.add(members, origin)
    candidates.sums["stability"][ids] = ends["stability"]
    # Where a marker has no outline, training takes the candidate of least discrepancy for the true one.
    misfit = 1 + _misfit(ends, typical_pixels(candidates.maps.spacing, candidates.unit))
    candidates.sums["discrepancy"][ids] = ends["size"] * (255 * misfit / 6) ** 2


class WatershedDetector(Detector):
    """Its foreground is saturated, so that a cell is drawn as flooded. Its distance is how cell-like a pixel
    is in brightness, which makes the bottom of a basin the core of all its candidates.
    """

    def __init__(self, settings: DetectorSettings) -> None:
        nn.Module.__init__(self)
        self.settings = settings

    @property
    def flooding(self) -> Flooding:
        return Flooding(**self.settings.options)

    def brightness(self, movie: Movie, frames: range | list[int]) -> np.ndarray:
        """That of `Maps`, which does not depend on `flooding`."""
        shape, normalised = self.settings.grid(movie)[0], self.settings.brightness(movie)
        return np.stack([brightness_levels(normalised.frame(t, shape, torch.device("cpu"))) for t in frames])

    def maps(self, movie: Movie, window: range | None = None) -> Maps:
        levels = self.brightness(movie, range(len(movie.frames)) if window is None else window)
        depth = 255 - levels if self.flooding.dark else levels
        return self.wrap(np.stack([np.full_like(levels, 255), depth, levels]), movie)

    def _heights(self, maps: Maps, t: int) -> np.ndarray:
        if maps.brightness is None:
            raise ValueError("These maps have no image to flood.")
        return self.flooding.heights(maps.brightness[t], maps.spacing, self.settings.cell_diameter)

    def candidates(self, maps: Maps, launcher: Launcher) -> Candidates:
        flooding, diameter = self.flooding, self.settings.cell_diameter
        typical, frames, count = typical_pixels(maps.spacing, diameter), [], 1
        for t in progress(range(len(maps.predicted[0])), "frames"):
            heights = self._heights(maps, t)
            steps = flood(heights, minima(heights), flooding.streak, flooding.sizes(typical), launcher)
            shells = Shells.of(steps, thinned(steps, np.flatnonzero(steps["streak"])))
            (piece, examples), labels = shells.groups(), np.zeros((1, *heights.shape), np.int32)
            labels.ravel()[shells.pixel] = count + piece
            frames.append((Runs.of(labels, launcher), shells.members(piece, len(examples)), shells.ends))
            count += len(examples)
        runs, blocks, records = map(list, zip(*frames, strict=True))
        background = sparse.csr_array((0, 1), dtype=bool)
        members, ends = sparse.block_diag([background, *blocks], "csr", bool), np.concatenate(records)
        candidates = Candidates(maps, Pieces(Runs.joined(runs), launcher), diameter)
        is_first = _disjoint(members, _misfit(ends, typical))
        _add(candidates, members, np.where(is_first, Origin.FIRST_CHOICE, Origin.ALTERNATIVE), ends)
        return candidates

    def propose(self, candidates: Candidates, requests: Requests) -> None:
        """Flood again with λ_ws = 1 where a track has a gap or an end. Nothing is split or merged.

        The new candidates are floods like any other, so they are scored as alternatives.
        """
        searches, pixels, shell, ends = requests.searches, [], [], []
        floods = count = 0
        for t in np.unique(searches.frame):
            here = searches.frame == t
            found = self._flood_near(candidates, t, searches.position[here], searches.template[here])
            pixels.append(found.pixel + t * np.prod(candidates.shape[1:]))
            shell.append(found.shell + count)
            ends.append(found.ends)
            found.ends["flood"] += floods
            floods, count = floods + _NEARBY_MINIMA * here.sum(), count + len(found.ends)
        if count:
            shells = Shells(np.concatenate(pixels), np.concatenate(shell), np.concatenate(ends))
            _divide(candidates, shells)
            members = shells.members(candidates.pieces.runs.at(shells.pixel), len(candidates.pieces))
            _add(candidates, members, Origin.ALTERNATIVE, shells.ends)

    def _flood_near(
        self, candidates: Candidates, t: int, position: np.ndarray, template: np.ndarray
    ) -> Shells:
        maps, heights = candidates.maps, self._heights(candidates.maps, t)
        seeds = minima(heights)
        places = np.stack(np.unravel_index(seeds, candidates.shape[1:]), axis=1) * candidates.spacing
        near = KDTree(places).query(position, _NEARBY_MINIMA, distance_upper_bound=_NEARBY * candidates.unit)
        search, rank = np.nonzero(np.isfinite(near[0]))
        sizes = self.flooding.sizes(typical_pixels(maps.spacing, candidates.unit))
        steps = flood(heights, seeds[near[1][search, rank]], 1, sizes, candidates.launcher, yields=False)
        wanted = candidates.count[template[search]][steps["flood"]]
        is_alike = (steps["size"] < wanted * _MOST_UNLIKE) & (steps["size"] > wanted / _MOST_UNLIKE)
        ends = np.flatnonzero((steps["streak"] > 0) & is_alike)
        is_best = rank_within(steps["flood"][ends], _misfit(steps[ends], wanted[ends])) == 0
        return Shells.of(steps, ends[is_best])


def _divide(candidates: Candidates, shells: Shells) -> None:
    """Cut the pieces along the shells' edges."""
    pieces = candidates.pieces
    old = pieces.runs.at(shells.pixel)
    group, examples = shells.groups(old)
    pixels, first = np.unique(shells.pixel, return_index=True)
    # No piece may be left empty: if the shells cover all of it, one of its parts keeps its number.
    is_covered = np.bincount(old[first], minlength=len(pieces)) == pieces.moments[:, COUNT]
    is_new = ~is_covered[old[examples]] | (rank_within(old[examples], examples) > 0)
    number, moves = len(pieces) + np.cumsum(is_new) - 1, is_new[group[first]]
    if moves.any():
        candidates.divide(pixels[moves], number[group[first][moves]])


def build_detector(settings: DetectorSettings) -> Detector:
    """The watershed, the forest or else the network that the settings name."""
    return {WATERSHED: WatershedDetector, FOREST: ForestDetector}.get(settings.network, Detector)(settings)
