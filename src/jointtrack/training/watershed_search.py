"""The watershed's options, by exhaustive search on a few outlined frames (section 5.4.1).

The thesis searches λ_ws alone, for the fewest candidates that find every annotated cell. Here the smoothing
and whether cells are dark are searched with it. No flood finds some real cells, so a setting has to find
nearly as many as the best one does.
"""

import itertools
import logging
from dataclasses import dataclass, replace

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import nearest_resize
from jointtrack.detect.flood import flood, minima
from jointtrack.detect.watershed import Flooding, WatershedDetector, thinned, typical_pixels
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.sequences import Annotated

log = logging.getLogger(__name__)

_FRAMES = 4
_SMOOTHINGS = (0.02, 0.035, 0.055, 0.08, 0.12)  # cell diameters
_LONGEST_STREAK = 0.5  # of a typical cell's pixels
_STREAKS = 64  # are tried at most, evenly spaced
_SMALLEST, _LARGEST = 0.7, 1.3  # of the outlined cells' 5% and 95% quantiles of size
# A cell is found by a candidate with a Jaccard index over a half, and within this of its best in any setting.
_NEARLY_BEST = 0.1
_NEARLY_ALL = 0.97


@dataclass(frozen=True)
class _Frame:
    """On the working grid. `cells` counts from 1."""

    brightness: np.ndarray
    cells: np.ndarray
    spacing: tuple[float, ...]


def _frames(detector: WatershedDetector, sequences: list[Annotated]) -> list[_Frame]:
    frames = []
    for sequence in sequences:
        shape, spacing = detector.settings.grid(sequence.movie)
        chosen = sequence.surveyed_frames(-(-_FRAMES // len(sequences)))
        for t, image in zip(
            chosen, detector.brightness(sequence.movie, chosen) if chosen else [], strict=True
        ):
            labels = nearest_resize(sequence.outlines(t), shape)
            if labels.min() >= 0 and labels.any():  # a slice cannot be compared with a whole flood
                frames.append(_Frame(image, np.searchsorted(np.union1d(labels, [0]), labels), spacing))
    if not frames:
        raise InputError("The watershed learns from whole outlined cells, and has none. Outline a few.")
    return frames


def _jaccard(steps: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step: the cell in which its flood began, or 0, and their Jaccard index so far."""
    start, label = np.arange(len(steps)) - steps["size"] + 1, cells.ravel()[steps["pixel"]]
    cell = label[start]
    inside = np.cumsum(label == cell)
    common = inside - inside[start] + 1
    return cell, common / (steps["size"] + np.bincount(cells.ravel())[cell] - common)


def _try(
    frame: _Frame, flooding: Flooding, diameter: float, streaks: list[int], launcher: Launcher
) -> tuple[np.ndarray, np.ndarray]:
    """For each streak: the number of candidates, and each cell's best Jaccard index."""
    heights = flooding.heights(frame.brightness, frame.spacing, diameter)
    # Every longer streak's candidates are among those of a streak of 1.
    steps = flood(
        heights, minima(heights), 1, flooding.sizes(typical_pixels(frame.spacing, diameter)), launcher
    )
    (cell, jaccard), rises = _jaccard(steps, frame.cells), np.flatnonzero(steps["streak"])
    counts, best = np.zeros(len(streaks), int), np.zeros((len(streaks), frame.cells.max() + 1))
    for row, streak in enumerate(streaks):
        ends = thinned(steps, rises[steps["streak"][rises] % streak == 0])
        counts[row] = len(ends)
        np.maximum.at(best[row], cell[ends], jaccard[ends])
    return counts, best[:, 1:]


def cheapest_setting(counts: np.ndarray, jaccard: np.ndarray) -> int:
    """Given each setting's number of candidates, and its best Jaccard index for each cell."""
    found = ((jaccard > 0.5) & (jaccard >= jaccard.max(axis=0) - _NEARLY_BEST)).sum(axis=1)
    if not found.any():
        raise InputError("No flood finds an outlined cell. Use a detector with a network: detector=unet.")
    if 2 * found.max() < jaccard.shape[1]:
        log.warning(
            f"Floods find only {found.max()} of {jaccard.shape[1]} outlined cells. Try detector=unet."
        )
    return int(np.where(found >= _NEARLY_ALL * found.max(), counts, np.inf).argmin())


def search_flooding(detector: WatershedDetector, sequences: list[Annotated], launcher: Launcher) -> Flooding:
    frames, diameter = _frames(detector, sequences), detector.settings.cell_diameter
    typical = [typical_pixels(frame.spacing, diameter) for frame in frames]
    sizes = [np.bincount(frame.cells.ravel())[1:] / n for frame, n in zip(frames, typical, strict=True)]
    small, large = np.quantile(np.concatenate(sizes), [0.05, 0.95]).tolist()
    longest = max(_LONGEST_STREAK * typical[0], 1)
    streaks = np.unique(np.linspace(1, longest, _STREAKS).astype(int)).tolist()
    settings, counts, jaccard = [], [], []
    for dark, smoothing in itertools.product((True, False), _SMOOTHINGS):
        flooding = Flooding(dark, smoothing, _SMALLEST * small, _LARGEST * large, streak=1)
        trials = [_try(frame, flooding, diameter, streaks, launcher) for frame in frames]
        settings += [replace(flooding, streak=streak) for streak in streaks]
        counts.append(np.sum([count for count, _ in trials], axis=0))
        jaccard.append(np.hstack([best for _, best in trials]))
    return settings[cheapest_setting(np.concatenate(counts), np.concatenate(jaccard))]
