"""Ultrack: a hierarchy of candidates from the maps, chosen among by the free integer solver CBC."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np
import ultrack
from scipy import ndimage
from skimage.segmentation import expand_labels
from skimage.transform import resize
from zarr.storage import MemoryStore

from jointtrack.detect.maps import level_of

from .shared import Given, Linked, ball_size, lineage_of_tracks, with_ctc_labels, with_defaults

GRID: dict[str, list] = {
    "threshold": [0.15, 0.3, 0.08, 0.05, 0.025],  # Of the foreground probability.
    "min_frontier": [0.5, 0.3, 0.7],  # Neighbours with a weaker contour between them are one candidate.
    "min_diameter": [0.45, 0.3, 0.6],  # Of a candidate, in diameters.
    "end_cost": [0.001, 0.1],  # For a track to appear, disappear or divide.
}
REACH = 1.5  # The longest link, in diameters.
MAX_DIAMETER = 3.0  # In diameters.
SMOOTHING = 0.05  # In diameters. The hierarchy is arbitrary where the truncated distance is flat.
# CBC's time and memory grow faster than the program does, so it solves a window of frames at a time.
WINDOW_FRAMES = 20
WINDOW_OVERLAP = 3
WINDOW_SECONDS = 120
SOLUTION_GAP = 0.01  # Ultrack's default of 0.001 takes much longer, for a few percent fewer errors.
DATABASE = "file:0?mode=memory&cache=shared"  # Ultrack's name for its database in memory.


def link(given: Given, **settings: Any) -> Linked:
    """Segment and link the maps on their working grid. Of `given.masks`, only the shape is used.

    `seconds` runs from the foreground and contour arrays to the solution in Ultrack's database: its
    `segment`, `link` and `solve`. It leaves out making those arrays, and the export to tracks and masks.
    """
    chosen = with_defaults(GRID, settings)
    maps = given.maps
    level = level_of(chosen.threshold)
    foreground = maps.foreground >= level
    sigma = [0, *(SMOOTHING * given.diameter / length for length in maps.spacing)]
    contours = ndimage.gaussian_filter(1 - maps.distance / np.float32(255), sigma)

    # A database in memory is the fastest, but it vanishes whenever Ultrack has no connection open to it.
    with TemporaryDirectory() as folder, closing(sqlite3.connect(DATABASE, uri=True)):
        config = _configure(given, chosen, Path(folder))
        start = perf_counter()
        try:
            ultrack.track(
                config, foreground=foreground, contours=contours, scale=maps.spacing, overwrite="all"
            )
        except ValueError as error:
            if "NO_SOLUTION_FOUND" not in str(error):
                raise
            raise TimeoutError(f"CBC found no solution for a window in {WINDOW_SECONDS} s.") from error
        seconds = perf_counter() - start
        tracks, mothers = ultrack.to_tracks_layer(config)
        coarse = ultrack.tracks_to_zarr(config, tracks, MemoryStore(), chunks=(1, *foreground.shape[1:]))

    shape = given.masks.shape[1:]
    masks = np.stack([_enlarge(coarse[t], logit, level, shape) for t, logit in enumerate(maps.foreground)])
    return with_ctc_labels(masks, lineage_of_tracks(masks, mothers), seconds)


def _configure(given: Given, chosen: SimpleNamespace, folder: Path) -> ultrack.MainConfig:
    spacing = given.maps.spacing

    def pixels(diameters: float) -> int:
        return math.ceil(ball_size(diameters * given.diameter, len(spacing)) / math.prod(spacing))

    min_area = pixels(chosen.min_diameter)
    return ultrack.MainConfig(
        data={"working_dir": folder, "database": "memory"},
        segmentation={
            "min_area": min_area,
            # Specks below min_area over this factor are dropped. Ultrack fails on any of under 8 pixels.
            "min_area_factor": min(4.0, min_area / 8.5),
            "max_area": pixels(MAX_DIAMETER),
            "min_frontier": chosen.min_frontier,
        },
        linking={"max_distance": REACH * given.diameter},
        tracking={
            "solver_name": "CBC",
            "n_threads": 1,
            "appear_weight": -chosen.end_cost,
            "disappear_weight": -chosen.end_cost,
            "division_weight": -chosen.end_cost,
            "window_size": WINDOW_FRAMES if len(given.masks) > WINDOW_FRAMES else None,
            "overlap_size": WINDOW_OVERLAP,
            "time_limit": WINDOW_SECONDS,
            "solution_gap": SOLUTION_GAP,
        },
    )


def _enlarge(labels: np.ndarray, logit: np.ndarray, level: float, shape: tuple[int, ...]) -> np.ndarray:
    """Outlines follow the interpolated foreground, so that a coarse grid costs Ultrack little in SEG."""
    if labels.shape == shape:
        return labels
    inside = resize(logit.astype(np.float32), shape, order=1, mode="edge", anti_aliasing=False) >= level
    return resize(expand_labels(labels), shape, order=0, mode="edge", anti_aliasing=False) * inside
