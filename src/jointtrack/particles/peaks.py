"""Sub-pixel positions in a score map, and the parting of spots that overlap.

In a matched filter's map, a spot of width σ is a Gaussian of variance 2σ². Positions here are in pixels.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from jointtrack.core.columns import Columns

STRONG = 4.0  # a height above which a peak's shape means something
CERTAIN = 5.5  # and one that noise does not reach
_INFLUENCE = 5.0  # in spot widths
_ROUNDS = 4
_PAIR = 1.75  # what two spots that merge weigh, over one
_OBLONG = 1.12  # the least ratio of variances for a pair; a round spot is just a bright one


@dataclass(frozen=True)
class Peaks(Columns):
    """`overlap` sums how much a peak resembles each of its neighbours, from 0 to 1."""

    frame: np.ndarray
    position: np.ndarray
    height: np.ndarray
    overlap: np.ndarray


@cache
def _stencil(ndim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The 3^d offsets, and the weights that take values there to a gradient and to minus a Hessian."""
    offsets = np.indices((3,) * ndim).reshape(ndim, -1).T - 1
    steps = np.abs(offsets).sum(axis=1)[:, None]
    gradient = offsets * (steps == 1) / 2
    mixed = offsets[:, :, None] * offsets[:, None] * (steps == 2)[:, None] * (1 - np.eye(ndim)) / 4
    pure = (offsets**2 * (steps == 1) - 2 * (steps == 0))[:, :, None] * np.eye(ndim)
    return offsets, gradient, -(mixed + pure).reshape(len(offsets), -1)


def around(
    scores: np.ndarray, frame: np.ndarray, position: np.ndarray, spacing: np.ndarray | int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """A pixel near each position, far enough from the edge, and the values on a stencil around it."""
    shape = np.array(scores.shape[1:])
    centre = np.rint(position).astype(int).clip(spacing, shape - 1 - spacing)
    strides = np.cumprod(np.r_[1, shape[::-1]])[::-1]
    flat = frame * strides[0] + centre @ strides[1:]
    return centre, scores.ravel()[flat[:, None] + (_stencil(len(shape))[0] * spacing) @ strides[1:]]


def parabola(values: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, gradient and curvature at the middle of each stencil."""
    _, gradient, curvature = _stencil(ndim)
    return values[:, values.shape[1] // 2], values @ gradient, (values @ curvature).reshape(-1, ndim, ndim)


def logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 0.02 * values[:, values.shape[1] // 2, None].clip(min=0.1)))


def summit(values: np.ndarray, flattest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offset and value of the top of a paraboloid through each stencil, with at least that curvature."""
    middle, gradient, curvature = parabola(values, len(flattest))
    diagonal = np.maximum(np.einsum("ndd->nd", curvature), flattest)
    mixed, offset = curvature * (1 - np.eye(len(flattest))), gradient / diagonal
    for _ in range(2):
        offset = ((gradient - np.einsum("nde,ne->nd", mixed, offset.clip(-1, 1))) / diagonal).clip(-1.2, 1.2)
    return offset, middle + np.einsum("nd,nd->n", gradient, offset) / 2


def locate(scores: np.ndarray, frame: np.ndarray, pixel: np.ndarray, widths: np.ndarray) -> Peaks:
    centre, values = around(scores, frame, pixel)
    offset, top = summit(logarithm(values), 0.15 / widths**2)
    return Peaks(
        frame, centre + offset, np.minimum(np.exp(top), 1.5 * values.max(axis=1)), np.zeros(len(top))
    )


class _Crowd:
    """Strong peaks, each of which is fitted to what its neighbours leave of the map."""

    def __init__(self, scores: np.ndarray, peaks: Peaks, widths: np.ndarray) -> None:
        self.scores, self.peaks, self.widths = scores, peaks, widths
        places = np.column_stack([2 * _INFLUENCE * peaks.frame, peaks.position / widths])
        pairs = KDTree(places, balanced_tree=False).query_pairs(_INFLUENCE, output_type="ndarray")
        self.one, self.other = np.r_[pairs, pairs[:, ::-1]].T

    def _profile(self, offset: np.ndarray) -> np.ndarray:
        return np.exp(np.square(offset) @ (-0.25 / self.widths**2))

    def _own_part(self, rows: np.ndarray, spacing: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """`around`, less the neighbours. The rows are sorted, and include all peaks that have any."""
        peaks, offsets = self.peaks, _stencil(len(self.widths))[0] * spacing
        centre, values = around(self.scores, peaks.frame[rows], peaks.position[rows], spacing)
        at = rows.searchsorted(self.one)
        theirs = self._profile((centre[at] - peaks.position[self.other])[:, None] + offsets)
        cell = at[:, None] * len(offsets) + np.arange(len(offsets))
        taken = np.bincount(cell.ravel(), (peaks.height[self.other, None] * theirs).ravel(), values.size)
        return centre, values - taken.reshape(values.shape)

    def settle(self) -> None:
        peaks, rows = self.peaks, np.unique(self.one)
        for _ in range(_ROUNDS):
            resemblance = self._profile(peaks.position[self.one] - peaks.position[self.other])
            peaks.overlap[:] = np.bincount(self.one, resemblance, len(peaks.frame))
            centre, values = self._own_part(rows, 1)
            offset, top = summit(logarithm(values), 0.4 / self.widths**2)
            pace = 1 / (1 + peaks.overlap[rows])  # all move at once, and would overshoot
            peaks.position[rows] += pace[:, None] * (centre + offset - peaks.position[rows])
            height = np.minimum(np.exp(top), 1.5 * values.max(axis=1).clip(min=0.1))
            peaks.height[rows] += pace * (height - peaks.height[rows])

    def parted(self) -> Peaks:
        """With two peaks for each oblong one of twice the usual mass, if spots are alike enough to tell."""
        peaks, ndim = self.peaks, len(self.widths)
        spacing = np.rint(1.5 * self.widths).astype(int).clip(1, (np.array(self.scores.shape[1:]) - 1) // 2)
        centre, values = self._own_part(np.arange(len(peaks.frame)), spacing)
        single = self._profile((centre - peaks.position)[:, None] + _stencil(ndim)[0] * spacing)
        mass = values.sum(axis=1) / single.sum(axis=1)
        usual = weighted_median(mass, peaks.height)
        spread = max(1.48 * weighted_median(np.abs(mass - usual), peaks.height), 1.1)
        if (_PAIR - 1) * usual < 2.5 * spread:
            return peaks
        heavy = np.flatnonzero((mass > usual + max(2.5 * spread, 0.35 * usual)) & (mass < 4 * usual))
        unit = self.widths / spacing
        curvature = parabola(logarithm(values[heavy]), ndim)[2] * np.outer(unit, unit)
        eigenvalues, directions = np.linalg.eigh(curvature)
        variance = 1 / eigenvalues.clip(
            min=0.2
        )  # in squared widths: 2, and along a pair (distance / 2)² more
        oblong = variance[:, 0] > _OBLONG * variance[:, -1]
        rows = heavy[oblong]
        half = np.sqrt(variance[oblong, :1] - variance[oblong, -1:]).clip(max=1.4) * 0.85
        shift = half * directions[oblong, :, 0] * self.widths
        peaks.height[rows] *= np.exp(half[:, 0] ** 2 / 4) / 2
        twins = peaks.select(rows)
        peaks.position[rows] += shift
        twins.position[:] -= shift
        return Peaks.joined([peaks, twins])


def deblend(scores: np.ndarray, peaks: Peaks, widths: np.ndarray) -> Peaks:
    """Fit neighbouring spots together, and part those that have merged into one peak."""
    is_strong = peaks.height > STRONG
    if not is_strong.any():
        return peaks
    crowd = _Crowd(scores, peaks.select(is_strong), widths)
    crowd.settle()
    for _ in range(2):
        parted = crowd.parted()
        if len(parted.frame) == len(crowd.peaks.frame):
            break
        crowd = _Crowd(scores, parted, widths)
        crowd.settle()
    return Peaks.joined([crowd.peaks, peaks.select(~is_strong)])


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
