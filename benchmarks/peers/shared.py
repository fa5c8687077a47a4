"""What every peer is given, and what it gives back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from jointtrack.core.lineage import Lineage
from jointtrack.detect.maps import Maps


@dataclass(frozen=True)
class Given:
    """The detector's output for one movie, and a length from the training sequence.

    Attributes:
        masks: Shape (time, [z], y, x). Labels are unrelated between frames and need not be consecutive.
        maps: Of the same frames, on the working grid.
        diameter: Of a typical cell, in pixels.
    """

    masks: np.ndarray
    maps: Maps
    diameter: float


@dataclass(frozen=True)
class Linked:
    """A peer's result. `masks` holds the lineage's labels, which are its `ctc_labels()`."""

    masks: np.ndarray
    lineage: Lineage
    seconds: float


def with_defaults(grid: Mapping[str, list], settings: Mapping[str, Any]) -> SimpleNamespace:
    """The settings, with the grid's first value for each one that is left out."""
    if unknown := sorted(settings.keys() - grid.keys()):
        raise ValueError(f"There are no settings {unknown}. Choose from {list(grid)}.")
    return SimpleNamespace(**{name: settings.get(name, values[0]) for name, values in grid.items()})


def ball_size(diameter: float, ndim: int) -> float:
    """The area of a disk, or the volume of a ball."""
    return math.pi / (4 if ndim == 2 else 6) * diameter**ndim


def labels_in(mask: np.ndarray) -> np.ndarray:
    return np.unique(mask[mask > 0])


def lineage_of_tracks(masks: np.ndarray, mothers: Mapping[int, int]) -> Lineage:
    """The lineage of masks that are labelled by track. A track may skip frames, or never show."""
    frame, label, predecessor = [], [], []
    latest: dict[int, int] = {}
    for t, mask in enumerate(masks):
        present = labels_in(mask).tolist()
        for track in present:
            while track not in latest and track in mothers:
                track = mothers[track]
            predecessor.append(latest.get(track, -1))
        latest.update({track: len(label) + i for i, track in enumerate(present)})
        frame += [t] * len(present)
        label += present
    return Lineage(*(np.array(column, np.int64) for column in (frame, label, predecessor)))


def with_ctc_labels(masks: np.ndarray, lineage: Lineage, seconds: float) -> Linked:
    """Renumber masks that hold `lineage.label`, as the challenge's format asks."""
    new = lineage.ctc_labels()
    relabelled = np.empty(masks.shape, np.min_scalar_type(new.max(initial=256)))
    for t, mask in enumerate(masks):
        here = lineage.frame == t
        lookup = np.zeros(int(mask.max()) + 1, relabelled.dtype)
        lookup[lineage.label[here]] = new[here]
        relabelled[t] = lookup[mask]
    return Linked(relabelled, replace(lineage, label=new), seconds)
