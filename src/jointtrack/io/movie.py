"""Movies and label images, from files or arrays."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.axes import UNKNOWN, arrange
from jointtrack.io.calibration import Calibration
from jointtrack.io.tiff import Stored, read_tiff

# What thresholding tools write for "foreground".
BINARY_VALUES = (1, 255, 65535)
TABLES = (".csv", ".tsv", ".txt", ".xls")  # the last is what ImageJ calls its text


def read_movie(
    source: Any,
    axes: str | None = None,
    channel: int | None = None,
    pixel_size: float | Sequence[float] | None = None,
    frame_interval: float | None = None,
) -> Movie:
    """Read one channel of a movie.

    Args:
        source: The path of an image file or folder, a `Movie`, or a NumPy, torch, zarr or dask array.
        axes: A letter of TZCYX per axis, where the source's own are missing or wrong.
        channel: Counted from 0; needed if there are several.
        pixel_size: In µm: one number for y and x, or one per spatial axis. Overrides the metadata.
        frame_interval: In s. Overrides the metadata.
    """
    name = _name(source)
    stored = _load(source)
    if isinstance(source, Movie):
        axes = stored.axes
    elif axes is not None and stored.digits is not None and "T" not in str(axes).upper():
        axes = f"T{axes}"  # The files of a folder are its frames.
    pixels, channel = arrange(stored.array, stored.axes, axes, channel, name)
    channels = {f"c{number}": _as_numbers(frames, name) for number, frames in enumerate(pixels)}
    frames = channels[f"c{channel}"]
    interval = stored.calibration.interval
    if frame_interval is not None:
        (interval,) = _positive(frame_interval, "frame_interval", (1,), "one positive number, in s")
    return Movie(
        frames,
        _pixel_size(pixel_size, stored.calibration, frames.ndim - 1),
        interval,
        max(3, stored.digits or 0, len(str(len(frames) - 1))),
        source.name if isinstance(source, Movie) else movie_name(source),
        source.channels if isinstance(source, Movie) else channels if len(channels) > 1 else {},
    )


def read_masks(source: Any, axes: str | None = None) -> Movie:
    """Read label images as uint16, or uint32 if they need it. Binary ones get a label per connected part."""
    masks = read_movie(source, axes)
    labels = masks.frames
    lowest, highest = 0 if labels.dtype.kind == "u" else labels.min(), labels.max()
    fractional = labels.dtype.kind == "f" and any((frame % 1).any() for frame in labels)
    if fractional or lowest < 0 or int(highest) >= 2**32:
        raise InputError(
            f"{_name(source)} holds {'fractional ' if fractional else ''}values from {lowest} to {highest}, "
            "not labels. Give masks with 0 for background and a positive 32-bit whole number per object."
        )
    if highest in BINARY_VALUES and all(((frame == 0) | (frame == highest)).all() for frame in labels):
        from scipy import ndimage

        labels = np.stack([ndimage.label(frame)[0] for frame in labels])
        highest = labels.max()
    labels = labels.astype(np.uint16 if int(highest) < 2**16 else np.uint32, copy=False)
    return replace(masks, frames=labels, channels={})


def movie_name(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        return ""
    return re.sub(r"(\.ome)?\.(tiff?|csv|tsv)$", "", Path(source).absolute().name, flags=re.IGNORECASE)


def _name(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the array"


def _load(source: Any) -> Stored:
    if hasattr(source, "columns") or Path(_name(source)).suffix.lower() in TABLES:
        raise InputError(f"{_name(source)} is a table, not a movie. Link its points with tracker=particles.")
    if isinstance(source, str | os.PathLike):
        return read_tiff(Path(source).expanduser())
    if isinstance(source, Movie):
        z, y, x = (None, None, None, *(source.pixel_size or ()))[-3:]
        axes = "TZYX" if len(source.shape) == 3 else "TYX"
        return Stored(source.frames, axes, Calibration(z, y, x, source.frame_interval), source.digits)
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        source = (source.float() if "bfloat" in str(source.dtype) else source).numpy()
    try:
        array = np.asarray(source)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"This {type(source).__name__} is not an array of equal frames. Give a path or a NumPy array."
        ) from error
    return Stored(array, UNKNOWN * array.ndim)


def _as_numbers(frames: np.ndarray, name: str) -> np.ndarray:
    """Contiguous finite values of a type that SciPy takes."""
    if frames.dtype.kind not in "buif":
        raise InputError(f"{name} holds values of type {frames.dtype}. Give integers or real numbers.")
    if frames.dtype.kind == "f":
        for index, frame in enumerate(frames):
            if bad := np.count_nonzero(~np.isfinite(frame)):
                raise InputError(
                    f"Frame {index} of {name} has {bad} pixels that are NaN or infinite. "
                    "Replace them, for example with the background value."
                )
    native = frames.dtype.newbyteorder("=")
    return np.ascontiguousarray(frames, {"bool": np.uint8, "float16": np.float32}.get(native.name, native))


def _pixel_size(given: Any, found: Calibration, ndim: int) -> tuple[float, ...] | None:
    sizes = (found.z, found.y, found.x)[-ndim:]
    if given is not None:
        cure = f"one positive number in µm, or {ndim} in (z,) y, x order"
        values = _positive(given, "pixel_size", (1, ndim), cure)
        sizes = values if len(values) == ndim else (found.z, values[0], values[0])[-ndim:]
        if None in sizes:
            raise InputError(
                f"pixel_size={given} leaves the z step of a 3D movie open. Give pixel_size=[z,y,x] in µm."
            )
    known = tuple(size for size in sizes if size is not None)
    return known if len(known) == ndim else None


def _positive(given: Any, option: str, counts: tuple[int, ...], cure: str) -> tuple[float, ...]:
    try:
        values = np.asarray(given, dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) not in counts or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{option}={given} cannot be used. Give {cure}.")
    return tuple(values.tolist())
