"""Suiting a detector of nuclei to a movie: how large they are, and whether they are nuclei at all."""

import copy
import logging
from dataclasses import dataclass, replace
from typing import Any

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

_SIDE = 12  # of a surveyed crop, in cell diameters
_SIZES = (20, 40, 10, 80, 6, 160)  # px, likeliest first. The network copes with half and twice each.
_UNLIKE, _DOUBTFUL, _CLEAR = 0.75, 1.4, 2.5  # of `Survey.merit`
_TOO_SMALL_TO_JUDGE = 32  # px along a side of the frame
_CURE = "Give masks from another program with masks=, or label a few frames and train a model on them."


@dataclass(frozen=True)
class Survey:
    """What the detector finds in some crops when it expects cells of the `tried` diameter.

    Attributes:
        found: Their typical diameter.
        merit: The mean log-odds of their pixels, times the squared share of the image's variance, at the
            scale of cells, that they explain as flat bright shapes. Clear nuclei reach 3 or 4.
    """

    tried: float
    found: float
    merit: float

    @property
    def agrees(self) -> bool:
        return 0.8 < self.found / self.tried < 1.3


def suited(detector: Detector, movie: Movie, given: float | None, launcher: Launcher) -> Detector:
    """The detector for this movie: for cells of the `given` diameter, or else of the one that it finds."""
    if not detector.settings.any_size:
        return _sized(detector, given) if given else detector
    detector.settings.grid(movie)  # refuses a movie of another dimension
    frames = _telling(movie.frames)
    best = _best(detector, frames, given, launcher)
    is_doubtful, least = best.merit < _DOUBTFUL, _UNLIKE
    if is_doubtful:
        flattened = frames - shading(frames).astype(float)
        # Fluorescence is a few bright things in the dark. Flattened, gaps between dark ones pass for cells.
        skew = np.mean((flattened - flattened.mean()) ** 3) / (flattened.std() ** 3 + 1e-30)
        if skew > 0 and (flat := _best(detector, flattened, given, launcher)).merit >= _DOUBTFUL:
            best, is_doubtful = flat, flat.merit < _CLEAR
        elif min(movie.shape) < _TOO_SMALL_TO_JUDGE or _is_noise(flattened):
            if not given:
                log.warning(
                    "No nuclei show in the frames that were tried. If there are any, give cell_diameter."
                )
            return _sized(detector, given or detector.settings.cell_diameter)
        least = _UNLIKE / 3 if skew > 1.5 else _DOUBTFUL if skew < 0 else _UNLIKE
    if best.merit < least and not given:
        raise InputError(
            f"{movie.name or 'The movie'} does not look like bright nuclei on a dark background, which is "
            f"all that this model knows. {_CURE} To try all the same, give cell_diameter in pixels."
        )
    if is_doubtful:
        log.warning("This looks only partly like fluorescent nuclei, so check the outlines. %s", _CURE)
    diameter = given or round(best.found, 1)
    log.info("nuclei: about %.0f px across", diameter)
    return _sized(detector, diameter)


def _telling(frames: np.ndarray) -> np.ndarray:
    """From the start, middle and end of the movie, or from elsewhere where those hold only noise."""
    for shares in ([1 / 6, 1 / 2, 5 / 6], [0, 1], [1 / 3, 2 / 3]):
        chosen = frames[np.unique((np.array(shares) * len(frames)).astype(int).clip(max=len(frames) - 1))]
        if not _is_noise(chosen - shading(chosen)):
            break
    return chosen


def _sized(detector: Detector, diameter: float, **changes: Any) -> Detector:
    sized = copy.copy(detector)  # shares the weights
    sized.settings = replace(detector.settings, cell_diameter=diameter, any_size=False, **changes)
    return sized


def _best(detector: Detector, frames: np.ndarray, given: float | None, launcher: Launcher) -> Survey:
    if given:
        return _survey(detector, frames, given, launcher)
    surveys = []
    for size in (size for size in _SIZES if size <= max(min(frames.shape[1:]) / 2.5, _SIZES[0])):
        surveys.append(survey := _survey(detector, frames, size, launcher))
        if survey.merit > _CLEAR and survey.agrees:
            return survey
    # Spots within a nucleus pass for small nuclei more easily than clusters do for large ones.
    enough = 0.8 * max(survey.merit for survey in surveys)
    best = max((survey for survey in surveys if survey.merit >= enough), key=lambda survey: survey.tried)
    return best if best.agrees else _survey(detector, frames, best.found, launcher)


def _is_noise(frames: np.ndarray) -> bool:
    """Smoothing with σ = 2 leaves a tenth of the spread between neighbours in white noise."""
    crops = _busiest(frames, 256)
    if crops.shape[-1] < 2:
        return True
    crops = crops - crops.mean(axis=(1, 2), keepdims=True)
    return bool(ndimage.gaussian_filter(crops, 2, axes=(1, 2)).std() <= 0.2 * np.diff(crops).std() + 1e-6)


def _busiest(frames: np.ndarray, side: int) -> np.ndarray:
    """The square of each frame in which the brightness varies most."""
    step, crops = max(side // 64, 1), []
    for frame in frames:
        change = np.sqrt(ndimage.gaussian_gradient_magnitude(frame[::step, ::step].astype(np.float32), 1.5))
        busy = ndimage.uniform_filter(change, side // step, mode="constant")
        centre = step * np.array(np.unravel_index(busy.argmax(), busy.shape))
        corner = (centre - side // 2).clip(0, (np.array(frame.shape) - side).clip(min=0))
        crops.append(frame[*map(slice, corner, corner + side)])
    return np.stack(crops)


def _band(images: np.ndarray, diameter: float) -> np.ndarray:
    """What varies at the scale of cells. An odd reflection keeps a slope from showing at the edge."""
    room = round(diameter)
    padded = np.pad(images, [(0, 0), (room, room), (room, room)], "reflect", reflect_type="odd")
    fine = ndimage.gaussian_filter(padded, 0.1 * diameter, axes=(1, 2))[:, ::2, ::2]
    inner = slice(room // 2, -(room // 2))
    return (fine - ndimage.gaussian_filter(fine, 0.2 * diameter, axes=(1, 2)))[:, inner, inner].ravel()


def _survey(detector: Detector, frames: np.ndarray, diameter: float, launcher: Launcher) -> Survey:
    detector, working = _sized(detector, diameter, flatten=False), detector.settings.working_diameter
    maps = detector.maps(Movie(_busiest(frames, round(_SIDE * diameter))))
    candidates = detector.candidates(maps, launcher)
    logit = candidates.sums["foreground"] / candidates.count * LOGIT_STEP - LOGIT_RANGE
    cells = np.flatnonzero((candidates.origin == Origin.FIRST_CHOICE) & (logit > 0))
    (cell, pixels), count = candidates.pixels_of(cells), candidates.count[cells]

    image = maps.layers[-1].astype(np.float32)
    outside, painted = np.ones_like(image), np.zeros_like(image)
    outside.flat[pixels] = 0
    total, weight = ndimage.uniform_filter(
        np.stack([image * outside, outside]), round(3 * working), axes=(2, 3)
    )
    contrast = (image - total / (weight + 1e-6)).flat[pixels]
    painted.flat[pixels] = (np.bincount(cell, contrast, len(cells)) / count).clip(min=0)[cell]
    if not (painted.any() and np.ptp(image)):
        return Survey(diameter, diameter, 0)
    explained = np.corrcoef(_band(painted, working), _band(image, working))[0, 1] ** 2
    sizes = candidates.diameter[cells]
    typical = np.quantile(sizes, 0.4, weights=sizes, method="inverted_cdf")  # specks count for little
    return Survey(diameter, float(typical), float(explained**2 * np.average(logit[cells], weights=count)))
