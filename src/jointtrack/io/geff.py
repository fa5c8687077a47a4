"""The lineage graph in the Graph Exchange File Format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def write_geff(
    path: str | Path,
    table: pd.DataFrame,
    unit: str = "pixel",
    pixel_size: Sequence[float] | None = None,
    frame_interval: float | None = None,
) -> None:
    """Write a node per object of a tracks table, with its columns as properties. An edge spans each gap.

    A node's id is the number of its row in the table, from 0. The calibration becomes the axes' `scale`.
    """
    from geff import GeffMetadata
    from geff.core_io import write_arrays
    from geff_spec import Axis

    def axis(name: str, kind: Any, unit: str, scale: float | None, scaled_unit: str) -> Axis:
        return Axis(name=name, type=kind, unit=unit, scale=scale, scaled_unit=scaled_unit if scale else None)

    objects, edges = object_graph(table)
    names = [name for name in "zyx" if name in objects]
    sizes = dict(zip(names, pixel_size or (), strict=False))
    space = [axis(name, "space", unit, sizes.get(name), "micrometer") for name in names]
    metadata = GeffMetadata(
        directed=True,
        axes=[axis("frame", "time", "frame", frame_interval, "second"), *space],
        node_props_metadata={},
        edge_props_metadata={},
        track_node_props={"tracklet": "track_id", "lineage": "lineage_id"},
    )
    ids = objects.index.to_numpy(np.uint64)
    properties = {str(name): _property(column) for name, column in objects.items()}
    write_arrays(Path(path), ids, properties, ids[edges], {}, metadata)


def object_graph(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows that are not interpolated, indexed by their number, and their links as pairs of positions."""
    table = table.reset_index(drop=True)
    objects = table[~table["interpolated"]].drop(columns="interpolated").sort_values(["track_id", "frame"])
    return objects, _edges(objects)


def _edges(objects: pd.DataFrame) -> np.ndarray:
    """Pairs of positions in a table that is sorted by track and frame."""
    track, parent = objects["track_id"].to_numpy(), objects["parent_id"].to_numpy()
    continues = np.diff(track, prepend=0) == 0
    mothers_last = np.searchsorted(track, parent, side="right") - 1
    source = np.where(continues, np.arange(len(track)) - 1, mothers_last)
    target = np.flatnonzero(continues | np.isin(parent, track))
    return np.stack([source[target], target], axis=1)


def _property(column: pd.Series) -> Any:
    missing = column.isna().to_numpy()
    values = column.fillna(0).to_numpy(getattr(column.dtype, "numpy_dtype", None))
    return {"values": values, "missing": missing if missing.any() else None}
