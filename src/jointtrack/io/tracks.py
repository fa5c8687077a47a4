"""Particle tracks, as a result or as truth."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.folder import check_result
from jointtrack.io.isbi import ISBI, read_isbi, write_isbi
from jointtrack.io.point_table import is_table, read_points
from jointtrack.io.sheet import write_sheet
from jointtrack.io.tiff import write_image

_TRACK_COLUMNS = ("track_id", "particle")


def read_tracks(source: Any, pixel_size: float | Sequence[float] | None = None) -> pd.DataFrame:
    """`track_id`, `frame`, [`z`], `y` and `x` in pixels, from a table, an XML file or a folder with isbi.xml.

    A table in units of length needs the `pixel_size`, in µm.
    """
    name = str(source) if isinstance(source, str | os.PathLike) else "The table"
    if is_table(source):
        tracks = _from_table(source, name, pixel_size)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        check_result(path)
        tracks = read_isbi(path / ISBI if path.is_dir() else path)
    else:
        raise InputError(f"The tracks are of type {type(source).__name__}. Give {ISBI} or a table.")
    if tracks.duplicated(["track_id", "frame"]).any() or not np.isfinite(tracks.to_numpy(float)).all():
        raise InputError(
            f"{name} has a track with two points in a frame, or one with no position. Correct it."
        )
    return tracks


def _from_table(source: Any, name: str, pixel_size: float | Sequence[float] | None) -> pd.DataFrame:
    table = read_points(source)
    named = {str(label).lower(): label for label in table.others}
    column = next((named[label] for label in _TRACK_COLUMNS if label in named), None)
    if column is None:
        raise InputError(f"{name} does not say which points form a track. Add a column track_id.")
    track = pd.factorize(table.others[column].replace("ø", None))[0]
    pixels = table.in_pixels(None if pixel_size is None else np.atleast_1d(pixel_size))
    position = dict(zip("zyx"[-pixels.shape[1] :], pixels.T, strict=True))
    return pd.DataFrame({"track_id": track, "frame": table.frame, **position})[track >= 0]


def write_particle_sequence(root: Path, name: str, movie: Movie, truth: pd.DataFrame) -> None:
    """Write the images to `root/name` and their truth to `root/name_GT`."""
    images, tracks = root / name, root / f"{name}_GT"
    images.mkdir(parents=True)
    tracks.mkdir()
    digits = max(movie.digits, len(str(len(movie.frames) - 1)))
    for frame, image in enumerate(movie.frames):
        write_image(images / f"t{frame:0{digits}}.tif", image, movie.pixel_size, movie.frame_interval)
    write_isbi(tracks / ISBI, truth)
    write_sheet(tracks / "tracks.csv", truth.round(4))
