"""The table of tracks.csv: a row per object and frame."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jointtrack.core.groups import expand
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.detect.pieces import COUNT, TOTAL, Pieces
from jointtrack.joint.confidence import PROBABILITIES


def object_table(
    objects: Pieces,
    piece: np.ndarray,
    lineage: Lineage,
    ndim: int,
    movie: Movie | None,
    columns: Mapping[str, np.ndarray],
    pixel_size: Sequence[float] | None = None,
    frame_interval: float | None = None,
) -> pd.DataFrame:
    """Measure every object, and add a row for each frame of a gap. Rows are sorted by track, then frame.

    Args:
        objects: The pixels.
        piece: That of each node.
        lineage: The objects and their links.
        ndim: Of a frame.
        movie: The source of `mean_intensity`, if there is one.
        columns: Per node: `p_object`, `p_link`, `p_division` and `input_label`. A missing one stays empty.
        pixel_size: Per spatial axis, in µm, if known.
        frame_interval: In s, if known.
    """
    size, centre = objects.moments[piece, COUNT].astype(np.int64), objects.centroid[piece, -ndim:]
    track = lineage.track_ids()
    node, back = _rows(lineage, np.argsort(track, kind="stable"))
    gap = back > 0
    frame = lineage.frame[node].astype(np.int64) - back
    before = lineage.predecessor[node]
    share = back / np.where(gap, lineage.frame[node] - lineage.frame[before], 1)
    position = centre[node] + share[:, None] * (centre[before] - centre[node])

    def seen(values: np.ndarray, dtype: str = "float64") -> pd.Series:
        return pd.Series(np.asarray(values)[node], dtype=dtype).mask(gap)

    unknown = np.full(len(lineage), np.nan)
    extent = "area" if ndim == 2 else "volume"
    table = pd.DataFrame(
        {
            "track_id": track[node],
            "frame": frame,
            **dict(zip("zyx"[-ndim:], position.T, strict=True)),
            "parent_id": lineage.parent_ids()[node],
            "lineage_id": lineage.lineage_ids()[node],
            "label": np.where(gap, 0, lineage.label[node]).astype(np.int64),
            "input_label": seen(columns.get("input_label", unknown), "Int64"),
            "interpolated": gap,
            **{name: seen(columns.get(name, unknown)) for name in PROBABILITIES},
            f"{extent}_px": seen(size, "Int64"),
        }
    )
    if pixel_size is not None:
        table[f"{extent}_um{ndim}"] = seen(size * math.prod(pixel_size))
    if frame_interval is not None:
        table["time_s"] = frame * float(frame_interval)
    if movie is not None:
        table["mean_intensity"] = seen(objects.levels(movie.frames)[piece, TOTAL] / size)
    return table


def _rows(lineage: Lineage, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its node (the one that ends its gap), and how many frames before that node it lies."""
    count = np.where(lineage.predecessor >= 0, lineage.frame - lineage.frame[lineage.predecessor], 1)
    place, row = expand(count[order])
    return order[place], count[order[place]] - 1 - row
