"""Which reader a source needs, the positions that it holds, and their names."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from jointtrack.core.errors import InputError
from jointtrack.io.arrays import CELLPOSE_PICKLE, HDF5, cellpose_refusal, open_array, open_hdf5, open_npy
from jointtrack.io.folder import refuse_unfinished
from jointtrack.io.ome_zarr import open_zarr
from jointtrack.io.picture import PICTURES
from jointtrack.io.series import is_pattern, open_pattern, open_series, pattern_name
from jointtrack.io.source import Positions, Stored, reading
from jointtrack.io.stores import is_zarr
from jointtrack.io.tiff import TIFFS, list_images, open_image, open_tiff
from jointtrack.io.vendor import VENDORS, open_vendor

TABLES = (".csv", ".tsv", ".txt", ".xls")  # the last is what ImageJ calls its text
_SINGLE = {".npy": open_npy, **dict.fromkeys(HDF5, open_hdf5), **dict.fromkeys(PICTURES, open_image)}
_ENDINGS = "|".join(map(re.escape, (*TIFFS, *VENDORS, *TABLES, *_SINGLE, ".zarr")))


def positions(source: Any, labels: bool = False) -> Positions:
    """With `labels`, a source that holds both an image and its masks stands for the masks."""
    if is_table(source):
        raise InputError(
            f"{describe(source)} is a table, not a movie. Link its points with tracker=particles."
        )
    if not isinstance(source, str | os.PathLike):
        return {"": partial(open_array, source)}
    path = Path(source).expanduser()
    with reading(path):
        refuse_unfinished(path)
        if is_pattern(path):
            return open_pattern(path, _open_file)
        if not path.exists():
            raise InputError(f"{path} does not exist. Give an image file or a folder of frames.")
        if path.is_dir():
            return open_zarr(path, labels) if is_zarr(path) else _open_folder(path)
        if (suffix := path.suffix.lower()) in _SINGLE:
            return {"": partial(_SINGLE[suffix], path)}
        if suffix in (".zip", ".roi"):
            raise InputError(f"{path} is an archive or holds outlines. Unpack it, or export a label image.")
        return open_vendor(path) if suffix in VENDORS else open_tiff(path)


def open_position(source: Any, position: str | int | None = None, labels: bool = False) -> tuple[str, Stored]:
    """The movie's name and its header. Masks without positions serve whichever is asked for."""
    found = positions(source, labels)
    chosen = "" if labels and "" in found else choose_position(list(found), position, source)
    with reading(describe(source)):
        return movie_name(source, chosen), found[chosen]()


def choose_position(names: list[str], position: str | int | None, source: Any) -> str:
    """By name, or by number from 0 where the names are no numbers themselves."""
    if position is None and len(names) == 1:
        return names[0]
    numbered = {int(name): name for name in names if name.isdecimal()} or dict(enumerate(names))
    if str(position) in names:
        return str(position)
    if str(position).isdecimal() and int(str(position)) in numbered:
        return numbered[int(str(position))]
    if names == [""]:
        raise InputError(f"{describe(source)} holds just one movie. Leave out position={position}.")
    listed = ", ".join(names[:6]) + (", …" if len(names) > 6 else "")
    wrong = "" if position is None else f", but not {position}"
    raise InputError(
        f"{describe(source)} holds {len(names)} position(s) ({listed}){wrong}. Pick one, as in "
        f"position={names[0]}; 'jointtrack track' does each."
    )


def is_table(source: Any) -> bool:
    return hasattr(source, "columns") or Path(describe(source)).suffix.lower() in TABLES


def describe(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the array"


def movie_name(source: Any, position: str = "") -> str:
    if not isinstance(source, str | os.PathLike):
        return ""
    path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100, a link keeps its own name
    if is_pattern(path):
        return position or pattern_name(path)
    name = re.sub(rf"(?<=[^.])(\.ome)?({_ENDINGS})$", "", path.name, flags=re.IGNORECASE)
    return f"{name}_{position}" if position else name


def _open_file(path: Path) -> Stored:
    return open_position(path)[1]


def _open_folder(folder: Path) -> Positions:
    """Pictures beside TIFF files are taken for previews."""
    files = list_images(folder, TIFFS) or list_images(folder, PICTURES)
    if len(files) == 1:
        return positions(files[0])
    if files:
        return {"": partial(open_series, files, _open_file)}
    if pickled := next(folder.glob(f"*{CELLPOSE_PICKLE}"), None):
        raise cellpose_refusal(pickled)
    raise InputError(f"{folder} holds no .tif or .png files. Give the folder that holds the frames.")
