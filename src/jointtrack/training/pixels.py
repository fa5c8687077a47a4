"""Growing the pixel forest, from strokes or from outlined cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import nearest_resize, rescaled
from jointtrack.core.movie import Movie
from jointtrack.detect.components import dilated
from jointtrack.detect.pixels import ForestDetector
from jointtrack.io.marks import BACKGROUND, CELL
from jointtrack.training.budget import Budget
from jointtrack.training.sequences import Annotated
from jointtrack.training.targets import DISTANCE, FOREGROUND, IMAGE, KNOWN, examples

_FRAMES, _PIXELS = 16, 60_000  # that a round of learning from outlines looks at
_PREPARING = 0.12  # the share of the time that making lessons takes; no more frames are added after it
_STROKE_PIXELS = 5_000  # of each class
# Another movie is never quite as bright, and some cells are far dimmer than any that were outlined.
_STROKE_GAINS, _OUTLINE_GAINS = (1.0, 0.7, 1.4), (1.0, 0.5, 2.0, 0.25)
_NEAR = 0.3  # cell diameters
# How often a pixel is drawn, against one in or near a cell.
_SEAM, _FAR = 4.0, 0.03


@dataclass(frozen=True)
class Lesson:
    """A normalised frame on the working grid, which of its pixels are cell, and how much each matters."""

    image: Tensor
    spacing: tuple[float, ...]
    is_cell: np.ndarray
    weight: np.ndarray

    def drawn(self, detector: ForestDetector, is_drawn: np.ndarray, gain: float) -> tuple[Tensor, np.ndarray]:
        """The features and classes of some pixels."""
        features, classes = [], []
        for rows, found in detector.responses(self.image * gain, self.spacing):
            where = is_drawn[..., rows, :]
            features.append(found[:, torch.from_numpy(where)].cpu())
            classes.append(self.is_cell[..., rows, :][where])
        return torch.cat(features, 1), np.concatenate(classes)


def _grow(detector: ForestDetector, drawn: Sequence[tuple[Tensor, np.ndarray]], seed: int) -> None:
    features, classes = zip(*drawn, strict=True)
    detector.forest.fit(torch.cat(features, 1).numpy(), np.concatenate(classes), seed, min_samples_leaf=2)


def learn_from_strokes(
    detector: ForestDetector, movie: Movie, strokes: Mapping[int, np.ndarray], seed: int
) -> None:
    """`strokes` takes the number of a frame to its label image."""
    (shape, spacing), rng = detector.settings.grid(movie), np.random.default_rng(seed)
    brightness, drawn = detector.settings.brightness(movie), []
    painted = {}
    for t, image in strokes.items():
        painted[t] = np.zeros(shape, np.uint8)
        painted[t][rescaled(image.nonzero(), image.shape, shape)] = image[image != 0]  # or thin ones vanish
    counts = sum(np.bincount(image.ravel(), minlength=CELL + 1) for image in painted.values())
    chance = np.append(0, _STROKE_PIXELS / len(_STROKE_GAINS) / np.maximum(counts, 1)[BACKGROUND:])
    for t, image in painted.items():
        frame = brightness.frame(t, shape, detector.forest.leaves.device)
        lesson = Lesson(frame, spacing, image == CELL, chance[image])
        drawn += [lesson.drawn(detector, rng.random(shape) < lesson.weight, gain) for gain in _STROKE_GAINS]
    _grow(detector, drawn, seed)


def _seams(labels: np.ndarray, spacing: Sequence[float], width: float) -> np.ndarray:
    """Where the territories of two cells meet, within `width` of both."""
    territory, cross = dilated(labels, spacing, width), ndimage.generate_binary_structure(labels.ndim, 1)
    meets = (ndimage.maximum_filter(territory, footprint=cross) > territory) & (territory > 0)
    return dilated(meets.astype(np.int32), spacing, width) > 0


def lessons(detector: ForestDetector, sequence: Annotated, frames: list[int]) -> list[Lesson]:
    """The seam between two cells counts as background, so that they come out as two components."""
    settings, options, device = detector.settings, detector.options, detector.forest.leaves.device
    (shape, spacing), diameter, found = settings.grid(sequence.movie), settings.cell_diameter, []
    for t, layers in zip(frames, examples(sequence, frames, settings, device), strict=True):
        labels = nearest_resize(sequence.outlines(t), shape).clip(min=0).astype(np.int32)
        seam = _seams(labels, spacing, max(options.seam * diameter, min(spacing))) & (options.seam > 0)
        is_deep = layers[DISTANCE] * settings.truncation > options.erosion
        is_cell = ((layers[FOREGROUND] > 0.5) & (is_deep | (options.erosion == 0))).numpy() & ~seam
        weight = np.select([seam, dilated(labels, spacing, _NEAR * diameter) > 0], [_SEAM, 1], _FAR)
        image = layers[IMAGE].float().to(device)
        found.append(Lesson(image, spacing, is_cell, weight * layers[KNOWN].numpy()))
    return found


def learn_from_outlines(
    detector: ForestDetector, sequences: list[Annotated], seed: int, budget: Budget
) -> None:
    """A second round adds background that the first forest took for cells, as someone with a brush would."""
    rng, most = np.random.default_rng(seed), math.ceil(_FRAMES / len(sequences))
    taught: list[Lesson] = []
    for done, sequence in enumerate(sequences, 1):
        for t in sequence.surveyed_frames(most):
            taught += lessons(detector, sequence, [t])
            if budget.progress(0) > _PREPARING * done / len(sequences):
                break
    if not any(lesson.is_cell.any() for lesson in taught):
        raise InputError(
            "No pixel of an outlined cell is left to learn from. Lower detector.options.erosion."
        )
    surveyed = sum(len(sequence.surveyed_frames(most)) for sequence in sequences)
    chance = _PIXELS * len(taught) / surveyed / sum(lesson.weight.sum() for lesson in taught)

    def draw(lesson: Lesson, weight: np.ndarray) -> tuple[Tensor, np.ndarray]:
        return lesson.drawn(detector, rng.random(weight.shape) < chance * weight, rng.choice(_OUTLINE_GAINS))

    _grow(detector, [draw(lesson, lesson.weight / 4) for lesson in taught], seed)
    drawn = []
    for lesson in taught:
        is_suspect = (detector.probability(lesson.image, lesson.spacing) > 0.2).cpu().numpy()
        drawn.append(draw(lesson, np.maximum(lesson.weight, is_suspect & (lesson.weight > 0))))
    _grow(detector, drawn, seed)
