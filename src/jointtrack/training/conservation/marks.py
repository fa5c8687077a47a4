"""A model from strokes and a few marked objects."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import ball_diameter
from jointtrack.core.movie import Movie
from jointtrack.detect.components import components
from jointtrack.detect.detector import Detector
from jointtrack.detect.pixels import ForestDetector
from jointtrack.pipeline.conservation import Conservation
from jointtrack.training.conservation.forests import UNKNOWN, Examples
from jointtrack.training.conservation.settings import Settings
from jointtrack.training.detector_stage import new_detector
from jointtrack.training.pixels import learn_from_strokes

log = logging.getLogger(__name__)

_FIRST_GUESS, _LEAST_DIAMETER = 16.0, 6.0  # pixels
_MEASURED_FRAMES = 3


def stroked_detector(
    movie: Movie, strokes: Mapping[int, np.ndarray], settings: Settings, diameter: float | None
) -> Detector:
    """Without a cell diameter, a first forest finds the cells to measure."""

    def grown(diameter: float) -> Detector:
        detector = new_detector(settings.detector, len(movie.shape), diameter)
        if not isinstance(detector, ForestDetector):
            raise InputError(
                f"The detector {settings.detector.network} cannot learn from strokes. Use detector=forest."
            )
        learn_from_strokes(detector, movie, strokes, settings.seed)
        return detector

    if diameter:
        return grown(diameter)
    first, sizes = grown(_FIRST_GUESS), []
    for t in list(strokes)[:_MEASURED_FRAMES]:
        foreground = first.maps(movie, range(t, t + 1)).predicted[0][0]
        sizes += np.bincount(components(foreground, movie.shape, 0.5, 1, np.inf).ravel())[1:].tolist()
    if not sizes:
        raise InputError("The forest finds no cell in the painted frames. Paint more, with 2 on cells.")
    if max(sizes) > np.prod(movie.shape) / 2:
        raise InputError(
            "One object covers most of a painted frame. Paint background with 1 and cells with 2. "
            "If that is so, give data.cell_diameter."
        )
    # Specks are many but have few pixels, and clumps are few but have many: the root is a middle way.
    typical = np.quantile(sizes, 0.5, weights=np.sqrt(sizes), method="inverted_cdf")
    return grown(
        max(float(ball_diameter(typical * np.prod(movie.spacing), len(movie.shape))), _LEAST_DIAMETER)
    )


def _check_answers(table: pd.DataFrame) -> None:
    if table["count"].nunique() > 1 and not (table["count"] == 1).any():
        raise InputError("No example has count=1, so the forest could never say so. Mark single cells too.")
    for column in ("count", "divides"):
        if table[column].nunique() == 1:
            log.warning("All examples have the same %s, so a rule stands in. Mark other answers too.", column)


def marked_examples(tracker: Conservation, movie: Movie, table: pd.DataFrame) -> list[Examples]:
    """A point marks the detection that it lies in, or else the nearest within a cell diameter."""
    _check_answers(table)
    marked, found, missed = table["frame"].to_numpy(int), [], []
    # A division is seen in the frames before and after it.
    around = marked[table["divides"].notna(), None] + [-1, 1]
    needed = np.intersect1d(np.append(marked, around), range(len(movie.frames)))
    for run in np.split(needed, np.flatnonzero(np.diff(needed) > 1) + 1):
        frames, rows = range(run[0], run[-1] + 1), table[np.isin(marked, run)]
        detected = tracker.detect(tracker.model.detector.maps(movie, frames), movie, frames)
        t, points = (
            rows["frame"].to_numpy(int) - frames.start,
            rows[list("zyx"[-len(movie.shape) :])].to_numpy(),
        )
        pixels = np.ravel_multi_index((t, *np.rint(points).astype(int).T), (len(run), *movie.shape), "clip")
        inside, detections = detected.objects.runs.at(pixels) - 1, detected.detections
        tree = KDTree(np.column_stack([2 * detections.frame, detections.position / detected.diameter]))
        places = np.column_stack([2 * t, points * movie.spacing / detected.diameter])
        detection = np.where(inside >= 0, inside, tree.query(places, distance_upper_bound=1)[1])
        answers = np.full((2, len(detections) + 1), UNKNOWN)
        for answer, given in zip(answers, rows[["count", "divides"]].to_numpy().T, strict=True):
            # A mark on a false object that is gone by now must not pass to the cell beside it.
            applies = ~np.isnan(given) & ((inside >= 0) | (rows["count"] != 0).to_numpy())
            answer[detection[applies]] = given[applies]
        missed += (rows.index[detection == len(detections)] + 1).tolist()
        found.append(Examples(detected, *answers[:, :-1]))
    if len(missed) == len(table):
        raise InputError("No example lies on a detection. Give y and x in pixels, and count frames from 0.")
    if missed:
        log.warning("No detection lies at %d examples, the first in row %d.", len(missed), min(missed))
    return found
