"""OME-Zarr 0.4 and 0.5: images, their labels, plates and bioformats2raw's collections. Also bare arrays."""

from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.io.axes import UNKNOWN
from jointtrack.io.calibration import MICROMETRES, SECONDS, Calibration, convert
from jointtrack.io.source import Positions, Stored, named_positions
from jointtrack.io.stores import opened_store, readable

_LETTERS = {"time": "T", "channel": "C", **{name: name.upper() for name in "tczyx"}}


def open_zarr(path: Path, labels: bool) -> Positions:
    """With `labels`, an image that has a label image stands for that."""
    with opened_store(path) as root:
        if hasattr(root, "shape"):
            return {"": lambda: Stored(readable(root, path), UNKNOWN * root.ndim, files=[path])}
        images = _images(root)
    if not images:
        raise InputError(f"{path} holds no OME-Zarr image. Give an image, a plate or one array inside it.")
    return named_positions(
        list(images), [partial(_open, path, image.path, labels) for image in images.values()]
    )


def _metadata(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", group.attrs.asdict())


def _images(group: Any) -> dict[str, Any]:
    """The groups that hold images, by the name of their position."""
    metadata = _metadata(group)
    if "multiscales" in metadata or "labels" in metadata:
        return {"": group}
    if "plate" in metadata:
        wells = {well["path"]: _images(group[well["path"]]) for well in metadata["plate"]["wells"]}
        return {
            well.replace("/", "") + (f"_{field}" if len(fields) > 1 else ""): image
            for well, fields in wells.items()
            for field, image in fields.items()
        }
    if "well" in metadata:
        return {image["path"]: group[image["path"]] for image in metadata["well"]["images"]}
    if "bioformats2raw.layout" in metadata:
        listed = _metadata(group["OME"]).get("series") if "OME" in group else None
        return {path: group[path] for path in listed or takewhile(group.__contains__, map(str, count()))}
    return {}


def _open(path: Path, inner: str, labels: bool) -> Stored:
    with opened_store(path) as root:
        return _header(path, root[inner] if inner else root, labels)


def _header(root: Path, group: Any, labels: bool) -> Stored:
    if labels and "labels" in group:
        group = group["labels"]
    if names := _metadata(group).get("labels"):
        if len(names) > 1:
            raise InputError(
                f"{root / group.path} holds the label images {', '.join(names)}. "
                f"Give one, as in masks={root / group.path / names[0]}."
            )
        group = group[names[0]]
    metadata = _metadata(group)
    image = metadata["multiscales"][0]
    finest = image["datasets"][0]
    array = readable(group[finest["path"]], root)
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    letters = "".join(
        _LETTERS.get(a.get("type", "")) or _LETTERS.get(a["name"].lower(), UNKNOWN) for a in axes
    )
    steps = [*finest.get("coordinateTransformations", []), *image.get("coordinateTransformations", [])]
    scale = np.prod([np.ones(len(axes)), *(step["scale"] for step in steps if "scale" in step)], axis=0)
    sizes = {
        letter: (size, axis.get("unit")) for letter, size, axis in zip(letters, scale, axes, strict=True)
    }
    channels = [channel.get("label") for channel in metadata.get("omero", {}).get("channels", [])]
    return Stored(array, letters, _calibration(sizes), channels=channels, files=[root / array.path])


def _calibration(sizes: dict[str, tuple[float, str | None]]) -> Calibration:
    """The format demands a scale, so writers that know none put 1: µm, and ms or s."""
    (step, unit), *space = (sizes.get(letter, (None, None)) for letter in "TZYX")
    z, y, x = (convert(size, name, MICROMETRES) for size, name in space)
    interval = None if step == 1 and unit in ("millisecond", "second") else convert(step, unit, SECONDS)
    return (
        Calibration(interval=interval) if y == x == 1 and z in (1, None) else Calibration(z, y, x, interval)
    )
