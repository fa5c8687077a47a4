"""Arrays: in memory, in NumPy's files, and in HDF5 as ilastik exports them."""

import json
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import LazyArray
from jointtrack.core.movie import Movie
from jointtrack.io.axes import UNKNOWN
from jointtrack.io.calibration import Calibration
from jointtrack.io.source import Stored

HDF5 = (".h5", ".hdf5")
CELLPOSE_PICKLE = "_seg.npy"


def open_array(source: Any) -> Stored:
    """A zarr or dask array stays lazy."""
    if isinstance(source, Movie):
        z, y, x = (None, None, None, *(source.pixel_size or ()))[-3:]
        axes = "TZYX" if len(source.shape) == 3 else "TYX"
        return Stored(source.frames, axes, Calibration(z, y, x, source.frame_interval), source.digits)
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        source = (source.float() if "bfloat" in str(source.dtype) else source).numpy()
    try:
        is_lazy = isinstance(source, LazyArray) or getattr(source, "chunks", None)
        array = source if is_lazy else np.asarray(source)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"This {type(source).__name__} is not an array of equal frames. Give a path or a NumPy array."
        ) from error
    return Stored(array, UNKNOWN * len(array.shape))


def cellpose_refusal(path: Path) -> InputError:
    return InputError(
        f"{path} is a pickle, which can run code, so it is not opened. In Cellpose, use 'Save masks as "
        "PNG/tif' or --save_tif, and give the _cp_masks files."
    )


def open_npy(path: Path) -> Stored:
    if path.name.endswith(CELLPOSE_PICKLE):
        raise cellpose_refusal(path)
    mapped = partial(np.lib.format.open_memmap, path, "r")  # never unpickles; a map holds on to what it read
    array = LazyArray(mapped().shape, mapped().dtype, lambda part: np.asarray(mapped()[part]))
    return Stored(array, UNKNOWN * array.ndim, files=[path])


def open_hdf5(path: Path) -> Stored:
    if not find_spec("h5py"):
        raise InputError(
            f"{path} is read through h5py. Install h5py, or export 'multipage tiff' from ilastik."
        )
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        images = [name for name in names if len(getattr(file[name], "shape", None) or ()) > 1]
        if len(images) != 1:
            raise InputError(f"{path} holds the images {images[:3]}. Give a file with exactly one.")
        data = file[images[0]]
        tags = json.loads(data.attrs.get("axistags", "{}")).get("axes", [])
        axes = "".join(tag["key"].upper() for tag in tags) or UNKNOWN * data.ndim
        return Stored(
            LazyArray(data.shape, data.dtype, partial(_read_hdf5, path, images[0])), axes, files=[path]
        )


def _read_hdf5(path: Path, name: str, part: range) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:
        return file[name][part.start : part.stop : part.step]
