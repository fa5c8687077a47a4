"""Features of cells, links and divisions, stored in a model by name. None depends on the size of a pixel.

Each takes `Variables` of one kind and returns a number for each. The thesis's own (5.4.2) are `ellipticity`,
`division_brightness` and `division_motion`; its two motion features are in `problem.motion_basis`.
A feature that needs the image has "brightness" in its name, and is NaN when there is only a segmentation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointtrack.core.lineage import follow
from jointtrack.core.registry import Registry
from jointtrack.detect.candidates import Origin
from jointtrack.detect.images import BRIGHTNESS_LEVELS
from jointtrack.detect.maps import LOGIT_RANGE, LOGIT_STEP
from jointtrack.joint.neighbours import Neighbourhood

_PATH_FRAMES = 6
_JITTER = 0.05  # in diameters: smaller steps say little


class Appearance(Neighbourhood):
    """Measurements of each candidate that several features share."""

    def mean(self, total: str, count: str | None = None) -> np.ndarray:
        """One of the candidates' sums, per pixel or over another."""
        sums = self.candidates.sums
        return sums[total] / (sums[count].clip(min=1) if count else self.candidates.count)

    @cached_property
    def surface(self) -> np.ndarray:
        """The pixel faces around a cube of the same size."""
        return 2 * self.candidates.ndim * self.candidates.count ** (1 - 1 / self.candidates.ndim)

    @cached_property
    def brightness(self) -> np.ndarray:
        """About the logarithm of the contrast, so that differences are ratios."""
        return (self.mean("brightness") - 128) / BRIGHTNESS_LEVELS

    @cached_property
    def texture(self) -> np.ndarray:
        variance = self.mean("brightness_squared") - self.mean("brightness") ** 2
        return np.log1p(np.sqrt(variance.clip(min=0)))

    @cached_property
    def axes(self) -> np.ndarray:
        """The full lengths of the ellipse with the same moments, shortest first."""
        return 2 * np.sqrt((self.candidates.ndim + 2) * np.linalg.eigvalsh(self.candidates.covariance))

    @cached_property
    def elongation(self) -> np.ndarray:
        return np.log(self.axes[:, -1] / self.axes[:, 0])

    def profile(self, sectors: int) -> np.ndarray:
        """Each candidate's pixels in so many equal angles about its centre, in the plane."""
        candidates = self.candidates
        if sectors == 1:
            return candidates.count[:, None]
        counts = []
        for cells in np.array_split(np.arange(len(candidates)), int(candidates.count.sum()) // 2**22 + 1):
            row, pixels = candidates.pixels_of(cells)
            place = np.stack(np.unravel_index(pixels, candidates.shape)[2:], axis=1)
            angle = np.arctan2(*(place * candidates.spacing[1:] - candidates.position[cells[row], 1:]).T)
            sector = np.rint(angle * sectors / (2 * np.pi)).astype(int) % sectors
            counts.append(np.bincount(row * sectors + sector, minlength=len(cells) * sectors))
        return np.concatenate(counts).reshape(-1, sectors)

    @cached_property
    def shape(self) -> np.ndarray:
        covariance = self.candidates.covariance
        flat = covariance.reshape(len(covariance), self.candidates.ndim**2)
        return (flat / np.trace(covariance, axis1=1, axis2=2)[:, None]).astype(np.float32)


@dataclass(frozen=True)
class Variables:
    """`ids` has a row of candidates per variable: a cell, a source and target, or a mother and daughters."""

    of: Appearance
    ids: np.ndarray

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.ascontiguousarray(self.ids.T, np.intp)

    def at(self, values: np.ndarray) -> np.ndarray:
        """Values of candidates at each end, shape (ends, variables)."""
        return values.take(self._ends, axis=0)

    def of_cell(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._ends[0], axis=0)

    def change(self, values: np.ndarray) -> np.ndarray:
        """The mean over the targets, less the source's value."""
        ends = self.at(values)
        return ends[1:].mean(axis=0) - ends[0]

    def mean(self, total: str, count: str | None = None) -> np.ndarray:
        return self.of_cell(self.of.mean(total, count))

    @cached_property
    def paths(self) -> list[np.ndarray]:
        """Backwards and forwards, each of shape (frames + 1, variables): the cell and its likely track."""
        return [follow(step, self._ends[0], _PATH_FRAMES + 1) for step in self.of.likely]

    @cached_property
    def shared(self) -> np.ndarray:
        """Pixels that each target has in common with the source."""
        return np.stack([self.of.overlap(self.ids[:, 0], target) for target in self.ids.T[1:]])

    @cached_property
    def steps(self) -> np.ndarray:
        """From the source to each target."""
        return self.of.distance(self._ends[0], self._ends[1:])


features: Registry[Callable[[Variables], np.ndarray]] = Registry("features", __package__)


def feature(function: Callable[[Variables], np.ndarray]) -> Callable[[Variables], np.ndarray]:
    return features.add(function.__name__)(function)


# Of a cell, or of the source of a transition.


@feature
def size(v: Variables) -> np.ndarray:
    return v.of_cell(v.of.log_size)


@feature
def ellipticity(v: Variables) -> np.ndarray:
    """The cell's size over that of the ellipse with the same moments: 1 for an ellipse, less for all else."""
    return (v.of_cell(v.of.candidates.diameter)[:, None] / v.of_cell(v.of.axes)).prod(axis=1).clip(max=1)


@feature
def boundary_stability(v: Variables) -> np.ndarray:
    """Near 1 if more flooding would spill into another basin; 0 if it would widen the cell (5.4.1)."""
    return v.of_cell(v.of.candidates.sums["stability"])


@feature
def elongation(v: Variables) -> np.ndarray:
    return v.of_cell(v.of.elongation)


@feature
def brightness(v: Variables) -> np.ndarray:
    return v.of_cell(v.of.brightness)


@feature
def brightness_texture(v: Variables) -> np.ndarray:
    return v.of_cell(v.of.texture)


@feature
def foreground(v: Variables) -> np.ndarray:
    return v.mean("foreground")


@feature
def logit(v: Variables) -> np.ndarray:
    return foreground(v) * LOGIT_STEP - LOGIT_RANGE


@feature
def mass(v: Variables) -> np.ndarray:
    """In typical cells, the size times how much likelier the network finds foreground than background."""
    return np.exp(size(v)) * np.tanh(np.nan_to_num(logit(v)) / 2).clip(min=-0.5)


@feature
def peak_distance(v: Variables) -> np.ndarray:
    return v.of_cell(v.of.candidates.sums["peak"])


@feature
def discrepancy(v: Variables) -> np.ndarray:
    """(5.13), per pixel."""
    return np.log1p(v.mean("discrepancy"))


@feature
def contact(v: Variables) -> np.ndarray:
    """The share of the outline that runs through the blob."""
    return v.of_cell(v.of.candidates.sums["contact"] / v.of.surface)


@feature
def contact_height(v: Variables) -> np.ndarray:
    """High if the network sees no boundary where the outline runs through the blob."""
    return v.mean("contact_distance", "contact") / (peak_distance(v) + 1)


@feature
def seam_depth(v: Variables) -> np.ndarray:
    """High if the network sees a boundary between the cell's own pieces."""
    depth = 1 - v.mean("seam_distance", "seam") / (peak_distance(v) + 1)
    return depth * (v.of_cell(v.of.candidates.sums["seam"]) > 0)


@feature
def first_choice(v: Variables) -> np.ndarray:
    return v.of_cell(v.of.candidates.origin) == Origin.FIRST_CHOICE


# Of a link or a division.


@feature
def step(v: Variables) -> np.ndarray:
    """In the cells' own diameters."""
    return np.log(_JITTER + v.steps.mean(axis=0) / v.at(v.of.diameter).mean(axis=0))


@feature
def relative_step(v: Variables) -> np.ndarray:
    """In this movie's typical steps."""
    return np.log1p(v.steps.mean(axis=0) / (v.of.typical_step + _JITTER))


@feature
def detour(v: Variables) -> np.ndarray:
    """How much further the ends are from each other than from their nearest partners."""
    (before, after), source, target = v.of.likely, v.ids[:, 0], v.ids[:, 1]
    nearest = (v.of.distance(source, after[source]) + v.of.distance(target, before[target])) / 2
    return np.log((v.steps[0] + _JITTER) / (nearest + _JITTER))


@feature
def at_edge(v: Variables) -> np.ndarray:
    """The share of the ends that the frame's edge cuts, so that their size and shape say little."""
    box, sides = v.of.candidates.regions, v.of.candidates.shape[-2:]
    return v.at(((box["low"][:, 1:] == 0) | (box["high"][:, 1:] == sides)).any(axis=1)).mean(axis=0)


@feature
def lag(v: Variables) -> np.ndarray:
    return np.log(np.abs(v.change(v.of.frame)))


@feature
def growth(v: Variables) -> np.ndarray:
    return v.change(v.of.log_size)


@feature
def size_change(v: Variables) -> np.ndarray:
    return np.sqrt(np.abs(growth(v)))


@feature
def shape_change(v: Variables) -> np.ndarray:
    return np.sqrt(np.linalg.norm(v.change(v.of.shape), axis=1))


@feature
def brightness_change(v: Variables) -> np.ndarray:
    return np.sqrt(np.abs(v.change(v.of.brightness)))


@feature
def jaccard(v: Variables) -> np.ndarray:
    shared = v.shared.sum(axis=0)
    return shared / (v.at(v.of.candidates.count).sum(axis=0) - shared)


# Of a division.


@feature
def division_motion(v: Variables) -> np.ndarray:
    """The share of a daughter that her mother covered, averaged over both."""
    return (v.shared / v.at(v.of.candidates.count)[1:]).mean(axis=0)


@feature
def division_brightness(v: Variables) -> np.ndarray:
    """Of the three cells, against their likely neighbours in the frames before and after."""
    before, after = v.of.likely
    around = np.concatenate([v.at(before)[:1], v.at(after)[1:]])
    return (v.at(v.of.brightness) - v.of.brightness[around]).mean(axis=0)


@feature
def mother_growth(v: Variables) -> np.ndarray:
    """Over the last few frames: a cell rounds up before it divides."""
    before = v.of.likely[0]
    return size(v) - v.of.log_size[before[before[v.of_cell(before)]]]


@feature
def mother_brightness_gain(v: Variables) -> np.ndarray:
    before = v.of.likely[0]
    return brightness(v) - v.of.brightness[before[before[v.of_cell(before)]]]


@feature
def daughter_brightness(v: Variables) -> np.ndarray:
    return v.at(v.of.brightness)[1:].mean(axis=0)


@feature
def size_asymmetry(v: Variables) -> np.ndarray:
    return np.ptp(v.at(v.of.log_size)[1:], axis=0)


@feature
def brightness_asymmetry(v: Variables) -> np.ndarray:
    return np.ptp(v.at(v.of.brightness)[1:], axis=0)


@feature
def step_asymmetry(v: Variables) -> np.ndarray:
    return np.ptp(v.steps, axis=0) / (v.steps.sum(axis=0) + _JITTER)


@feature
def midpoint_offset(v: Variables) -> np.ndarray:
    return np.log(_JITTER + np.linalg.norm(v.change(v.of.position), axis=1))


@feature
def separation(v: Variables) -> np.ndarray:
    return np.log(_JITTER + v.of.distance(v.ids[:, 1], v.ids[:, 2]))
