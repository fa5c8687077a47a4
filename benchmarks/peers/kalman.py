"""byotrack's Kalman linker, set up after its authors' entry to the Cell Linking Benchmark."""

from time import perf_counter
from typing import Any

import byotrack
import numpy as np
import torch
from byotrack.api.tracks import update_detections_from_tracks
from byotrack.implementation.linker.frame_by_frame.kalman_linker import KalmanLinker, KalmanLinkerParameters

from .shared import Given, Linked, lineage_of_tracks, with_ctc_labels, with_defaults

GRID: dict[str, list] = {
    "reach": [1.5, 1.0, 2.0, 3.0],  # The longest link, in diameters.
    "split_factor": [1.25, 1.0, 1.75, 2.5],  # The reach of a division, over that of a link.
    "gap": [1, 0, 2, 4],  # The most frames in a row in which a cell may be missed.
    "fill": [0.5, 0.0, 1.0, 1.5],  # The radius of the disk drawn for a missed cell, in diameters.
    "noise": [0.17, 0.5, 1.0],  # The error of a position, over the spread of a step.
}


def link(given: Given, **settings: Any) -> Linked:
    """Link the masks.

    `seconds` runs from a list of `SegmentationDetections` to a list of `Track`. It includes the centres and
    areas, which byotrack measures on demand. It leaves out making the detections (a cast to int32 and
    consecutive labels) and the export to masks, in which missed cells are drawn.
    """
    chosen = with_defaults(GRID, settings)
    step_spread = 1.5 * given.diameter  # As in that entry. Only its ratio to the noise matters.
    linker = KalmanLinker(
        KalmanLinkerParameters(
            association_threshold=chosen.reach * given.diameter,
            detection_std=chosen.noise * step_spread,
            process_std=step_spread,
            kalman_order=0,
            n_valid=1,  # Any more drops the cells of short tracks.
            n_gap=chosen.gap,
            cost="euclidean",
            split_factor=chosen.split_factor,
            track_building="filtered",  # Smoothing is slower, and only moves the disks of missed cells.
        )
    )
    detections = [
        byotrack.SegmentationDetections(torch.from_numpy(mask.astype(np.int32)), position_method="mean")
        for mask in given.masks
    ]

    start = perf_counter()
    tracks = linker.run(None, detections)
    seconds = perf_counter() - start

    exported = update_detections_from_tracks(
        detections, tracks, radius=chosen.fill * given.diameter, draw_false_negatives=chosen.fill > 0
    )
    masks = np.stack([frame.labeled_segmentation.numpy() for frame in exported])
    mothers = {track.identifier + 1: track.parent_id + 1 for track in tracks if track.parent_id >= 0}
    return with_ctc_labels(masks, lineage_of_tracks(masks, mothers), seconds)
