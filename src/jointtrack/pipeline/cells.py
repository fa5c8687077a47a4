"""The steps from maps to labelled masks."""

from dataclasses import dataclass, replace

import numpy as np

from jointtrack.core.geometry import interior
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.detect.candidates import Candidates, Origin
from jointtrack.detect.detector import Detector
from jointtrack.detect.maps import Maps
from jointtrack.detect.outline import draw_masks
from jointtrack.detect.partition import partition
from jointtrack.joint.tracker import Solution
from jointtrack.sampling.kernel import Launcher


@dataclass(frozen=True)
class Tracked:
    """Masks that hold the lineage's labels, and columns with a value per node."""

    masks: np.ndarray
    lineage: Lineage
    columns: dict[str, np.ndarray]


def find_candidates(detector: Detector, maps: Maps, launcher: Launcher) -> Candidates:
    return partition(maps, detector.settings.threshold, detector.settings.cell_diameter, launcher)


def _seen(mask: np.ndarray, border: int) -> np.ndarray:
    """Of the labels in a frame, those with a pixel inside the border."""
    inside = mask[interior(mask.shape, border)]
    return np.unique(inside[inside > 0])


def segment_frames(detector: Detector, movie: Movie, border: int, launcher: Launcher) -> np.ndarray:
    """The detector's first choice of cells in each frame."""
    candidates = find_candidates(detector, detector.maps(movie), launcher)
    cells = np.flatnonzero(candidates.origin == Origin.FIRST_CHOICE)
    cells = cells[np.argsort(candidates.frame[cells], kind="stable")]
    masks = draw_masks(candidates, cells, movie.shape, detector.settings.outline)
    for mask in masks:
        mask *= np.isin(mask, _seen(mask, border))
    return masks


def label_tracks(masks: np.ndarray, solution: Solution, border: int) -> Tracked:
    """Leave out the cells within the border, and give the rest the label of their track.

    `masks` holds the solution's labels, which count from 1 in each frame.
    """
    bounds = np.searchsorted(solution.lineage.frame, np.arange(len(masks) + 1))
    keep = np.zeros(len(solution.lineage), bool)
    for start, mask in zip(bounds[:-1], masks, strict=True):
        keep[start + _seen(mask, border).astype(int) - 1] = True
    lineage = solution.lineage.select(keep)
    lineage = replace(lineage, label=lineage.ctc_labels())

    label = np.zeros(len(keep), np.min_scalar_type(lineage.label.max(initial=256)))
    label[keep] = lineage.label
    relabelled = np.empty(masks.shape, label.dtype)
    for t, mask in enumerate(masks):
        relabelled[t] = np.insert(label[bounds[t] : bounds[t + 1]], 0, 0)[mask]
    columns = {name: values[keep] for name, values in solution.columns.items()}
    columns["p_link"][lineage.predecessor < 0] = np.nan
    return Tracked(relabelled, lineage, columns)
