"""The lineage as TrackMate's XML, which Fiji opens with 'Load a TrackMate file'."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd

from jointtrack.core.geometry import ball_diameter
from jointtrack.io.geff import object_graph

_VERSION = "7.11.1"  # of TrackMate, whose layout this is
_SPOT_RADIUS = 2  # px, for objects that have no size
# Each feature's name for people, dimension, and whether it is a whole number.
_FEATURES = {
    "Spot": {
        "QUALITY": ("Chance of being one real object", "QUALITY", False),
        **{f"POSITION_{axis}": (axis, "POSITION", False) for axis in "XYZ"},
        "POSITION_T": ("T", "TIME", False),
        "FRAME": ("Frame", "NONE", True),
        "RADIUS": ("Radius", "LENGTH", False),
        "VISIBILITY": ("Visibility", "NONE", True),
        "JOINTTRACK_ID": ("track_id", "NONE", True),
    },
    "Edge": {
        "SPOT_SOURCE_ID": ("Source spot ID", "NONE", True),
        "SPOT_TARGET_ID": ("Target spot ID", "NONE", True),
        "LINK_COST": ("Chance of being wrong", "COST", False),
    },
    "Track": {"TRACK_INDEX": ("Track index", "NONE", True), "TRACK_ID": ("Track ID", "NONE", True)},
}


def write_trackmate(
    path: Path,
    table: pd.DataFrame,
    pixel_size: Sequence[float] | None = None,
    frame_interval: float | None = None,
    unit: str = "pixel",
    image: Path | None = None,
    shape: Sequence[int] | None = None,
) -> None:
    """A spot's ID is its row in the table, and a TrackMate track is a whole lineage.

    Args:
        unit: Of the table's positions, where no `pixel_size` turns them into µm.
        image: The movie's file, if Fiji can open it.
        shape: The movie's: (time, [z], y, x). By default, what the objects span.
    """
    objects, edges = object_graph(table)
    axes = [axis for axis in "zyx" if axis in objects]
    sizes, interval = pixel_size or (1.0,) * len(axes), frame_interval or 1.0
    spots = _spots(objects, dict(zip(axes, sizes, strict=True)), interval)
    ids, later = objects.index.to_numpy(), objects.iloc[edges[:, 1]]
    links = {"SPOT_SOURCE_ID": ids[edges[:, 0]], "SPOT_TARGET_ID": ids[edges[:, 1]]}
    links["LINK_COST"] = 1 - later["p_link"].fillna(1).to_numpy(float)
    frames = _grouped("Spot", spots, objects["frame"].to_numpy())
    tracks = _grouped("Edge", links, later["lineage_id"].to_numpy())
    extent = shape or (objects[["frame", *axes]].max().fillna(0) + 1).astype(int).tolist()
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<TrackMate version="{_VERSION}">',
        f"<Model spatialunits={quoteattr('micron' if pixel_size else unit)} "
        f'timeunits="{"sec" if frame_interval else "frame"}">',
        *_declarations(),
        f'<AllSpots nspots="{len(objects)}">',
        *(f'<SpotsInFrame frame="{frame}">\n{body}</SpotsInFrame>' for frame, body in frames.items()),
        "</AllSpots>\n<AllTracks>",
        *(
            f'<Track name="Lineage {lineage}" TRACK_ID="{lineage}" TRACK_INDEX="{index}">\n{body}</Track>'
            for index, (lineage, body) in enumerate(tracks.items())
        ),
        "</AllTracks>\n<FilteredTracks>",
        *(f'<TrackID TRACK_ID="{lineage}"/>' for lineage in tracks),
        "</FilteredTracks>\n</Model>",
        *_settings(image, extent, sizes, interval),
        '<GUIState state="ConfigureViews"/>\n</TrackMate>\n',
    ]
    with path.open("w", encoding="utf-8") as file:
        print(*lines, sep="\n", end="", file=file)


def _spots(objects: pd.DataFrame, sizes: Mapping[str, float], interval: float) -> dict[str, np.ndarray]:
    frame, extent = objects["frame"].to_numpy(), objects.get("area_px", objects.get("volume_px"))
    if extent is None:
        radius = np.full(len(objects), _SPOT_RADIUS * sizes["x"])
    else:
        radius = ball_diameter(extent.to_numpy(float) * np.prod(list(sizes.values())), len(sizes)) / 2
    position = {"z": np.zeros(len(objects))} | {a: objects[a].to_numpy() * size for a, size in sizes.items()}
    return {
        "ID": objects.index.to_numpy(),
        "QUALITY": objects["p_object"].fillna(1).to_numpy(float),
        **{f"POSITION_{axis.upper()}": position[axis] for axis in "xyz"},
        "POSITION_T": frame * interval,
        "FRAME": frame,
        "RADIUS": radius,
        "VISIBILITY": np.ones(len(objects), int),
        "JOINTTRACK_ID": objects["track_id"].to_numpy(),
    }


def _grouped(tag: str, columns: Mapping[str, np.ndarray], keys: np.ndarray) -> dict[int, str]:
    """For each key, an element per row. ElementTree takes several times as long."""
    formats = (f'{name}="{"%.8g" if values.dtype.kind == "f" else "%d"}"' for name, values in columns.items())
    line, order = f"<{tag} {' '.join(formats)}/>\n", np.argsort(keys, kind="stable")
    lines = list(
        map(line.__mod__, zip(*(values[order].tolist() for values in columns.values()), strict=True))
    )
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return {
        key: "".join(lines[i : i + n]) for key, i, n in zip(distinct.tolist(), starts, counts, strict=True)
    }


def _declarations() -> Iterator[str]:
    yield "<FeatureDeclarations>"
    for kind, features in _FEATURES.items():
        yield f"<{kind}Features>"
        for key, (name, dimension, whole) in features.items():
            yield (
                f'<Feature feature="{key}" name="{name}" shortname="{name}" dimension="{dimension}" '
                f'isint="{str(whole).lower()}"/>'
            )
        yield f"</{kind}Features>"
    yield "</FeatureDeclarations>"


def _settings(image: Path | None, shape: Sequence[int], sizes: Sequence[float], interval: float) -> list[str]:
    """Fiji's loader needs these elements. Without the image, it shows the tracks on black."""
    (depth, height, width), (z, y, x) = (1, *shape[1:])[-3:], (1.0, *sizes)[-3:]
    name, folder = (
        quoteattr(re.sub("[\x00-\x1f\ud800-\udfff]", "?", text))  # XML cannot hold these
        for text in ((image.name, str(image.absolute().parent)) if image else ("", ""))
    )
    return [
        f'<Settings>\n<ImageData filename={name} folder={folder} width="{width}" height="{height}" '
        f'nslices="{depth}" nframes="{shape[0]}" pixelwidth="{x}" pixelheight="{y}" voxeldepth="{z}" '
        f'timeinterval="{interval}"/>',
        '<InitialSpotFilter feature="QUALITY" value="0.0" isabove="true"/>',
        "<SpotFilterCollection/>\n<TrackFilterCollection/>\n</Settings>",
    ]
