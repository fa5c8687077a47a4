"""The table of tracks.csv: a row per object and frame."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie

PROBABILITIES = ("p_object", "p_link", "p_division")


def object_table(
    masks: np.ndarray,
    lineage: Lineage,
    movie: Movie | None,
    columns: Mapping[str, np.ndarray],
    pixel_size: Sequence[float] | None = None,
    frame_interval: float | None = None,
) -> pd.DataFrame:
    """Measure every object, and add a row for each frame of a gap. Rows are sorted by track, then frame.

    Args:
        masks: Shape (time, [z], y, x), holding `lineage.label`.
        lineage: The objects and their links.
        movie: The source of `mean_intensity`, if there is one.
        columns: Per node: `p_object`, `p_link`, `p_division`, and `input_label` if the user gave masks.
        pixel_size: Per spatial axis, in µm, if known.
        frame_interval: In s, if known.
    """
    ndim = masks.ndim - 1
    size, centre, intensity = _measure(masks, lineage, movie)
    node, back = _rows(lineage)
    gap = back > 0
    frame = lineage.frame[node].astype(np.int64) - back
    before = lineage.predecessor[node]
    share = back / np.where(gap, lineage.frame[node] - lineage.frame[before], 1)
    position = centre[node] + share[:, None] * (centre[before] - centre[node])

    def seen(values: np.ndarray, dtype: str = "float64") -> pd.Series:
        return pd.Series(np.asarray(values)[node], dtype=dtype).mask(gap)

    extent = "area" if ndim == 2 else "volume"
    table = pd.DataFrame(
        {
            "track_id": lineage.track_ids()[node],
            "frame": frame,
            **dict(zip("zyx"[-ndim:], position.T, strict=True)),
            "parent_id": lineage.parent_ids()[node],
            "lineage_id": lineage.lineage_ids()[node],
            "label": np.where(gap, 0, lineage.label[node]).astype(np.int64),
            "input_label": seen(columns.get("input_label", np.full(len(lineage), np.nan)), "Int64"),
            "interpolated": gap,
            **{name: seen(columns[name]) for name in PROBABILITIES},
            f"{extent}_px": seen(size, "Int64"),
        }
    )
    if pixel_size is not None:
        table[f"{extent}_um{ndim}"] = seen(size * math.prod(pixel_size))
    if frame_interval is not None:
        table["time_s"] = frame * float(frame_interval)
    if movie is not None:
        table["mean_intensity"] = seen(intensity)
    return table.sort_values(["track_id", "frame"], ignore_index=True)


def _rows(lineage: Lineage) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its node (the one that ends its gap), and how many frames before that node it lies."""
    count = np.where(lineage.predecessor >= 0, lineage.frame - lineage.frame[lineage.predecessor], 1)
    node = np.repeat(np.arange(len(lineage)), count)
    return node, np.cumsum(count)[node] - 1 - np.arange(len(node))


def _measure(
    masks: np.ndarray, lineage: Lineage, movie: Movie | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixel count, centroid and mean intensity of each node."""
    sums = np.zeros((len(lineage), masks.ndim + 1))
    bounds = np.searchsorted(lineage.frame, np.arange(len(masks) + 1))
    for frame, mask in enumerate(masks):
        nodes = slice(bounds[frame], bounds[frame + 1])
        pixels = np.nonzero(mask)
        labels, owner = np.unique(mask[pixels], return_inverse=True)
        if not np.isin(lineage.label[nodes], labels).all():
            raise ValueError(f"Frame {frame} of the masks lacks a label of the lineage.")
        brightness = movie.frames[frame][pixels] if movie is not None else np.zeros(len(owner))
        totals = np.stack([np.bincount(owner, weights) for weights in (None, *pixels, brightness)], axis=1)
        sums[nodes] = totals[np.searchsorted(labels, lineage.label[nodes])]
    size = sums[:, 0]
    return size.astype(np.int64), sums[:, 1:-1] / size[:, None], sums[:, -1] / size
