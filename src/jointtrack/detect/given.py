"""Candidates from a segmentation that the user gives."""

import numpy as np
import torch

from jointtrack.core.geometry import ball_diameter
from jointtrack.core.movie import Movie
from jointtrack.detect.candidates import Candidates, Origin, incidence
from jointtrack.detect.images import Brightness, brightness_levels
from jointtrack.detect.maps import Maps
from jointtrack.sampling.kernel import Launcher


def given_candidates(masks: Movie, movie: Movie | None, launcher: Launcher) -> tuple[Candidates, np.ndarray]:
    """A candidate for each object, in frame order, and its label in the masks."""
    labels, values = np.zeros(masks.frames.shape, np.int32), []
    sizes, numbered = [], 1
    for mask, pieces in zip(masks.frames, labels, strict=True):
        inside = mask > 0
        present, index, size = np.unique(mask[inside], return_inverse=True, return_counts=True)
        pieces[inside] = index + numbered
        numbered += len(present)
        values.append(present)
        sizes.append(size)
    typical = np.median(np.concatenate(sizes)) if numbered > 1 else 1
    unit = float(ball_diameter(typical * np.prod(masks.spacing), len(masks.shape)))

    blank, brightness = np.zeros(labels.shape, np.uint8), np.zeros(labels.shape, np.uint8)
    if movie is not None:
        normalised = Brightness(movie.frames)
        for t in range(len(labels)):
            brightness[t] = brightness_levels(normalised.frame(t, movie.shape, torch.device("cpu"))).numpy()
    # There is no network's distance to compare with, so the truncation is as short as can be.
    candidates = Candidates(
        Maps(blank, blank, brightness, masks.spacing, truncation=1.0), labels, unit, launcher
    )
    objects = np.arange(numbered - 1)
    candidates.add(incidence(objects, objects + 1, (len(objects), numbered)), Origin.FIRST_CHOICE)
    return candidates, np.concatenate(values)
