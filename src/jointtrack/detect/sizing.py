"""Suiting a detector of nuclei to a movie: how large they are, and whether there are any."""

import copy
import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.detect.candidates import Origin
from jointtrack.detect.detector import Detector
from jointtrack.detect.images import shading
from jointtrack.detect.maps import LOGIT_RANGE, LOGIT_STEP
from jointtrack.sampling.kernel import Launcher

log = logging.getLogger(__name__)

_SIDE = 14  # of a surveyed crop, in cell diameters
_FRAMES = 3
_SMALLEST = 7  # px; the first size to try. The network copes with half and twice the size that it is told.
_PLAIN_NOISE = 0.7  # of `Survey.structure`; white noise has 0.4
_UNLIKE, _DOUBTFUL = 0.75, 1.4  # of `Survey.merit`; clear nuclei have 3 to 4
_CURE = "Give masks from another program with masks=, or label a few frames and train a model on them."


@dataclass(frozen=True)
class Survey:
    """What the detector finds in some crops when it expects cells of a size.

    Attributes:
        diameter: The median of those that it finds.
        explained: The share of the image's variance, at the scale of cells, that flat bright cells explain.
        sure: The mean log-odds of their pixels.
        structure: The spread of the image at that scale, over the spread of its finest detail.
    """

    diameter: float
    explained: float
    sure: float
    structure: float

    @property
    def merit(self) -> float:
        return self.explained**2 * self.sure


def suited(detector: Detector, movie: Movie, given: float | None, launcher: Launcher) -> Detector:
    """The detector for this movie: for cells of the `given` diameter, or else of the one that it finds."""
    if not detector.settings.any_size:
        return _sized(detector, given) if given else detector
    detector.settings.grid(movie)  # refuses a movie of another dimension
    frames = movie.frames[np.unique((2 * np.arange(_FRAMES) + 1) * len(movie.frames) // (2 * _FRAMES))]
    best, is_blank = _best(detector, frames, given, launcher)
    if best.merit < _DOUBTFUL and detector.settings.flatten:
        # Flattening also turns the gaps between dark objects into bright ones, so it must be convincing.
        flat, is_blank = _best(detector, frames - shading(frames), given, launcher)
        best = flat if flat.merit >= _DOUBTFUL else best
    if best.merit < _DOUBTFUL and is_blank:
        return _sized(detector, given or detector.settings.cell_diameter)
    if best.merit < _UNLIKE and not given:
        raise InputError(
            f"{movie.name or 'The movie'} does not look like bright nuclei on a dark background, which is "
            f"all that this model knows. {_CURE} To try all the same, give cell_diameter in pixels."
        )
    if best.merit < _DOUBTFUL:
        log.warning("This looks only partly like fluorescent nuclei, so check the outlines. %s", _CURE)
    diameter = given or round(best.diameter, 1)
    log.info("nuclei: about %.0f px across", diameter)
    return _sized(detector, diameter)


def _best(
    detector: Detector, frames: np.ndarray, given: float | None, launcher: Launcher
) -> tuple[Survey, bool]:
    """The survey at the size that fits best, and whether the frames hold nothing but noise."""
    ladder = _SMALLEST * 2 ** np.arange(max(np.log2(min(frames.shape[1:]) / 2.5 / _SMALLEST), 2))
    surveys = [_survey(detector, frames, size, launcher) for size in ([given] if given else ladder)]
    best = max(surveys, key=lambda survey: survey.merit)
    if best.merit and not given:
        best = _survey(detector, frames, best.diameter, launcher)
    return best, all(survey.structure < _PLAIN_NOISE for survey in surveys[1:3])


def _sized(detector: Detector, diameter: float, **changes: bool) -> Detector:
    sized = copy.copy(detector)  # shares the weights
    sized.settings = replace(detector.settings, cell_diameter=diameter, any_size=False, **changes)
    return sized


def _busiest(frames: np.ndarray, side: int) -> np.ndarray:
    """The square of each frame in which the brightness varies most."""
    step = max(side // 64, 1)
    crops = []
    for frame in frames:
        coarse = frame[::step, ::step].astype(np.float32)
        change = np.sqrt(ndimage.gaussian_gradient_magnitude(coarse, 1.5))
        busy = ndimage.uniform_filter(change, side // step, mode="constant")
        centre = step * np.array(np.unravel_index(busy.argmax(), busy.shape))
        corner = (centre - side // 2).clip(0, (np.array(frame.shape) - side).clip(min=0))
        crops.append(frame[*map(slice, corner, corner + side)])
    return np.stack(crops)


def _band(images: np.ndarray, diameter: float) -> np.ndarray:
    """What varies at the scale of cells. An odd reflection keeps a slope from showing at the edge."""
    room = round(diameter)
    padded = np.pad(images, [(0, 0), (room, room), (room, room)], "reflect", reflect_type="odd")
    fine, coarse = (ndimage.gaussian_filter(padded, share * diameter, axes=(1, 2)) for share in (0.1, 0.4))
    return (fine - coarse)[:, room:-room, room:-room]


def _survey(detector: Detector, frames: np.ndarray, diameter: float, launcher: Launcher) -> Survey:
    detector = _sized(detector, diameter, flatten=False)
    maps, working = (
        detector.maps(Movie(_busiest(frames, round(_SIDE * diameter)))),
        detector.settings.working_diameter,
    )
    image = maps.layers[-1].astype(np.float32)
    band, detail = _band(image, working), image - ndimage.gaussian_filter(image, 1, axes=(1, 2))
    structure = float(band.std() / max(detail.std(), 0.5))

    candidates = detector.candidates(maps, launcher)
    logit = candidates.sums["foreground"] / candidates.count * LOGIT_STEP - LOGIT_RANGE
    cells = np.flatnonzero((candidates.origin == Origin.FIRST_CHOICE) & (logit > 0))
    if not len(cells):
        return Survey(diameter, 0, 0, structure)
    (cell, pixels), count, sizes = (
        candidates.pixels_of(cells),
        candidates.count[cells],
        candidates.diameter[cells],
    )
    outside = np.ones_like(image)
    outside.flat[pixels] = 0
    total, weight = (
        ndimage.gaussian_filter(part, working, axes=(1, 2)) for part in (image * outside, outside)
    )
    painted, contrast = np.zeros_like(image), (image - total / (weight + 1e-6)).flat[pixels]
    painted.flat[pixels] = (np.bincount(cell, contrast) / count).clip(min=0)[cell]
    explained = np.corrcoef(_band(painted, working).ravel(), band.ravel())[0, 1] ** 2 if painted.any() else 0
    typical = np.quantile(sizes, 0.4, weights=sizes, method="inverted_cdf")  # specks count for little
    return Survey(float(typical), float(explained), float(np.average(logit[cells], weights=count)), structure)
