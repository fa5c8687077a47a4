"""The table of tracks.csv: a row per object and frame."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jointtrack.analysis.measures import elongation, generations, motion
from jointtrack.analysis.units import Units
from jointtrack.core.groups import expand
from jointtrack.core.lineage import Lineage
from jointtrack.detect.pieces import COUNT, PRODUCTS, Pieces
from jointtrack.joint.confidence import PROBABILITIES


def object_table(
    objects: Pieces,
    piece: np.ndarray,
    lineage: Lineage,
    ndim: int,
    intensities: Mapping[str, np.ndarray],
    columns: Mapping[str, np.ndarray],
    pixel_size: tuple[float, ...] | None = None,
    frame_interval: float | None = None,
) -> pd.DataFrame:
    """Measure every object, and add a row for each frame of a gap. Rows are sorted by track, then frame.

    Args:
        objects: The pixels.
        piece: That of each node.
        lineage: The objects and their links.
        ndim: Of a frame.
        intensities: From `mean_intensities`.
        columns: Per node: `p_object`, `p_link`, `p_division` and `input_label`. A missing one stays empty.
        pixel_size: Per spatial axis, in µm, if known.
        frame_interval: In s, if known.
    """
    units = Units.of_cells(ndim, pixel_size, frame_interval)
    size, centre = objects.moments[piece, COUNT], objects.centroid[piece, -ndim:]
    tracks = lineage.track_ids()
    node, back = _rows(lineage, np.argsort(tracks, kind="stable"))
    track, parent, gap = tracks[node], lineage.parent_ids()[node], back > 0
    frame = lineage.frame[node].astype(np.int64) - back
    before = lineage.predecessor[node]
    share = back / np.where(gap, lineage.frame[node] - lineage.frame[before], 1)
    position = centre[node] + share[:, None] * (centre[before] - centre[node])

    def seen(values: np.ndarray) -> np.ndarray:
        return np.where(gap, np.nan, np.asarray(values, float)[node])

    def whole(values: np.ndarray) -> pd.arrays.IntegerArray:
        return pd.arrays.IntegerArray(np.nan_to_num(values).astype(np.int64), np.isnan(values))

    unknown = np.full(len(lineage), np.nan)
    extents = units.extent(seen(size))
    return pd.DataFrame(
        {
            "track_id": track,
            "frame": frame,
            **dict(zip(units.axes, position.T, strict=True)),
            "parent_id": parent,
            "lineage_id": lineage.lineage_ids()[node],
            "label": np.where(gap, 0, lineage.label[node]).astype(np.int64),
            "input_label": whole(seen(columns.get("input_label", unknown))),
            "interpolated": gap,
            **{name: seen(columns.get(name, unknown)) for name in PROBABILITIES},
            **{name: whole(values) if name.endswith("_px") else values for name, values in extents.items()},
            **units.time(frame),
            **{name: seen(values) for name, values in intensities.items()},
            "elongation": seen(elongation(_covariance(objects, piece, units))),
            **motion(track, position, gap, units),
            "generation": generations(track, parent),
        }
    )


def _covariance(objects: Pieces, piece: np.ndarray, units: Units) -> np.ndarray:
    axes, moments = slice(-len(units.spacing), None), objects.moments.take(piece, axis=0)
    mean = objects.centroid[piece, axes]
    products = moments[:, PRODUCTS].reshape(-1, 3, 3)[:, axes, axes] / moments[:, COUNT, None, None]
    return (products - mean[:, :, None] * mean[:, None]) * np.outer(units.spacing, units.spacing)


def _rows(lineage: Lineage, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its node (the one that ends its gap), and how many frames before that node it lies."""
    count = np.where(lineage.predecessor >= 0, lineage.frame - lineage.frame[lineage.predecessor], 1)
    place, row = expand(count[order])
    return order[place], count[order[place]] - 1 - row
