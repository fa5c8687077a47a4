"""Candidates from a segmentation that the user gives."""

import numpy as np
import torch
from scipy import sparse

from jointtrack.core.geometry import ball_diameter
from jointtrack.core.movie import Movie
from jointtrack.core.threads import map_threads
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.detect.images import Brightness, brightness_levels
from jointtrack.detect.maps import Maps
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.detect.runs import Runs
from jointtrack.sampling.kernel import Launcher


def _brightness(movie: Movie, device: torch.device) -> np.ndarray:
    normalised = Brightness(movie.frames, typical=movie.typical)
    levels = np.empty(movie.frames.shape, np.uint8)

    def store(t: int) -> None:
        levels[t] = brightness_levels(normalised.frame(t, movie.shape, device)).cpu()

    map_threads(store, range(len(levels)))
    return levels


def given_candidates(masks: Movie, movie: Movie | None, launcher: Launcher) -> tuple[Candidates, np.ndarray]:
    """A candidate for each object, in frame order, and its label in the masks."""
    runs, labels = Runs.of(masks.frames, launcher).numbered_by_place()
    pieces = Pieces(runs, launcher)
    judged = pieces
    if masks.typical is not None and masks.typical.any():
        judged = Pieces(Runs.of(masks.typical, launcher).numbered()[0], launcher)
    typical = np.median(judged.moments[1:, COUNT]) if len(judged) > 1 else 1
    unit = float(ball_diameter(typical * np.prod(masks.spacing), len(masks.shape)))
    brightness = None if movie is None else _brightness(movie, launcher.device)
    candidates = Candidates(Maps(None, None, brightness, masks.spacing, truncation=0), pieces, unit)
    alone = sparse.eye_array(len(pieces), dtype=bool, format="csr")[1:]
    candidates.add(alone, Origin.FIRST_CHOICE)
    return candidates, labels
