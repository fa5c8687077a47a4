"""A result as napari layers."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie

LayerData = tuple[Any, dict[str, Any], str]


def layer_data(
    table: pd.DataFrame, source: Movie | None, movie: Movie | None, masks: np.ndarray | None
) -> list[LayerData]:
    """napari's (data, attributes, type) for each channel, the masks and the tracks, as far as there are any.

    Space is in µm where `source` or `movie` knows its pixel size. Time stays in frames, as tails count them.
    """
    axes = [axis for axis in "zyx" if axis in table]
    pixel_size = getattr(source or movie, "pixel_size", None)
    shared: dict[str, Any] = {"scale": (1.0, *(pixel_size or (1.0,) * len(axes)))}
    if pixel_size:
        shared["units"] = ("pixel", *("µm",) * len(axes))
    images = {} if movie is None else movie.channels or {movie.name or "movie": movie.frames}
    layers: list[LayerData] = [
        (frames, {"name": name, "blending": "additive", "rgb": False, **shared}, "image")
        for name, frames in images.items()
    ]
    if masks is not None:
        layers.append((masks, {"name": "masks", **shared}, "labels"))
    if len(table):  # napari refuses a layer without tracks
        daughters = table[table["parent_id"] > 0].drop_duplicates("track_id")
        graph = {
            child: [parent] for child, parent in daughters[["track_id", "parent_id"]].to_numpy().tolist()
        }
        features = table.drop(columns=["frame", *axes]).select_dtypes("number").astype(float).fillna(0)
        attributes = {"name": "tracks", "graph": graph, "features": features.reset_index(drop=True), **shared}
        layers.append((table[["track_id", "frame", *axes]].to_numpy(float), attributes, "tracks"))
    return layers


def show_layers(layers: list[LayerData], viewer: Any = None) -> Any:
    """Add the layers to this viewer, the current one or a new one, and return it."""
    if viewer is None:
        if not find_spec("napari"):
            raise InputError("napari is not installed. Install jointtrack's extra 'napari'.")
        import napari

        viewer = napari.current_viewer() or napari.Viewer()
    for data, attributes, kind in layers:
        getattr(viewer, f"add_{kind}")(data, **attributes)
    return viewer
