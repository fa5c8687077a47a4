"""Marks drawn by program from the truth, as few as someone would make in ten minutes.

Like that person, it looks at what the forest makes of the strokes so far, and paints where that is wrong.
"""

import numpy as np
import pandas as pd
import torch
from scipy import ndimage

from jointtrack.api.conservation import check_tracking, train_on_marks
from jointtrack.config import compose
from jointtrack.conservation.highs import Highs
from jointtrack.core.geometry import interior
from jointtrack.io.marks import BACKGROUND, CELL
from jointtrack.pipeline.conservation import Conservation
from jointtrack.training.conservation.truth import Matched
from jointtrack.training.sequences import Annotated, cell_diameter

BRUSH, LENGTH, DIRECTIONS = 1.0, 2.0, 12  # the brush's radius in px, and a stroke's length in cell diameters


def wanted(sequence: Annotated, t: int) -> np.ndarray:
    """The right paint for each pixel. Nobody paints a cell's very edge, nor a cell that has no outline."""
    labels, markers = sequence.outlines(t).astype(int), sequence.truth.markers[t]
    is_even = ndimage.maximum_filter(labels, 3) == ndimage.minimum_filter(labels, 3)
    is_seam = ndimage.maximum_filter(labels, 3) > ndimage.minimum_filter(np.where(labels, labels, 2**31), 3)
    paint = np.select([is_seam | (labels == 0), is_even], [BACKGROUND, CELL], 0).astype(np.uint8)
    is_known = np.zeros(labels.shape, bool)
    is_known[interior(labels.shape, sequence.margin)] = True
    return paint * (is_known & ~ndimage.maximum_filter((markers > 0) & (labels == 0), 21))


def left_out(is_false: np.ndarray, diameter: float) -> np.ndarray:
    """False objects as large as a cell. Most are cells that the truth lacks; nobody would paint them out."""
    blobs = ndimage.label(ndimage.grey_opening(is_false, round(diameter / 3)))[0]
    is_cell = np.bincount(blobs.ravel()) < 3 * diameter**2
    return ndimage.maximum_filter(is_cell[blobs] & (blobs > 0), round(diameter / 2))


def stroke(is_right: np.ndarray, error: np.ndarray, diameter: float) -> tuple[float, np.ndarray]:
    """The straight stroke through the worst place that covers the most error, and how much that is."""
    centre = np.argmax(ndimage.gaussian_filter(error, diameter / 8) * (error > 0))
    y, x = np.indices(error.shape) - np.reshape(np.unravel_index(centre, error.shape), (2, 1, 1))
    near = np.nonzero(is_right & (np.hypot(y, x) <= LENGTH * diameter / 2))
    angles = np.linspace(0, np.pi, DIRECTIONS, endpoint=False)[:, None]
    lines = np.abs(y[near] * np.cos(angles) - x[near] * np.sin(angles)) <= BRUSH
    painted = np.zeros(error.shape, bool)
    painted[near] = lines[np.argmax(lines @ error[near])]
    return error[painted].sum(), painted


def draw_strokes(sequence: Annotated, per_class: int, options: dict) -> dict[int, np.ndarray]:
    """On a middle frame and the last, one stroke of each class at a time. 2D only."""
    movie, diameter = sequence.movie, cell_diameter([sequence])
    paints = {t: wanted(sequence, t) for t in (len(movie.frames) // 2, len(movie.frames) - 1)}
    strokes = {t: np.zeros(movie.shape, np.uint8) for t in paints}
    found = {t: np.where(paint == CELL, 0.0, 1.0) for t, paint in paints.items()}  # at first, all is wrong
    for _ in range(per_class):
        for value in (BACKGROUND, CELL):
            offers = {}
            for t, paint in paints.items():
                error = np.abs(found[t] - (value == CELL)) * (paint == value) * (strokes[t] == 0)
                offers[t] = stroke(paint == value, error, diameter)
            t = max(offers, key=lambda t: offers[t][0])
            strokes[t][offers[t][1]] = value
        detector = train_on_marks(movie, strokes, **{**options, "data.cell_diameter": diameter}).detector
        for t in paints:
            levels = torch.from_numpy(detector.maps(movie, range(t, t + 1)).foreground[None]).float()
            levels = torch.nn.functional.interpolate(levels, movie.shape, mode="bilinear")[0, 0].numpy()
            found[t] = (levels > 127.5).astype(float)
            is_background = paints[t] == BACKGROUND
            paints[t][is_background & left_out(is_background & (found[t] > 0), diameter)] = 0
    return strokes


def pick_examples(sequence: Annotated, model, per_class: int, frames: int = 20) -> pd.DataFrame:
    """At random from the last frames: so many detections of each count, dividing ones and others."""
    movie, window = sequence.movie, range(len(sequence.movie.frames))[-frames:]
    tracker = Conservation(model, check_tracking(compose("track", ["tracker=conservation"])).tracker, Highs())
    detected = tracker.detect(model.detector.maps(movie, window), movie, window)
    true = Matched.of(detected, sequence.truth.window(window), sequence.margin).examples()
    objects, rows, rng = true.detected.objects, [], np.random.default_rng(0)
    for column, answers, classes in (("count", true.count, 6), ("divides", true.divides, 2)):
        for answer in range(classes):
            for detection in rng.permutation(np.flatnonzero(answers == answer))[:per_class]:
                pixels = objects.runs.pixels(np.flatnonzero(objects.runs.table["label"] == detection + 1))[1]
                t, _, y, x = np.unravel_index(pixels[len(pixels) // 2], objects.runs.shape)
                rows.append({"frame": window[t], "y": y, "x": x, column: answer})
    return pd.DataFrame(rows)
