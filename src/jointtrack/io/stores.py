"""Zarr stores that come from others."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import LazyArray
from jointtrack.io.source import check_memory, check_size, reading


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


@contextmanager
def opened_store(path: Path) -> Iterator[Any]:
    """Its root. Open its arrays within the block: Zarr 2 lets any of them name pickle as its codec."""
    import zarr
    from numcodecs.registry import codec_registry

    class Refusal:
        @staticmethod
        def from_config(_: Any) -> NoReturn:
            raise InputError(f"{path} holds a pickle, which can run code. Save it with another codec.")

    pickle, codec_registry["pickle"] = codec_registry["pickle"], Refusal
    try:
        with reading(path, "Copy it again"):
            yield zarr.open(path, mode="r")
    finally:
        codec_registry["pickle"] = pickle


def whole(array: Any, name: object) -> np.ndarray:
    check_memory(array.shape, array.dtype, name)
    return np.asarray(array)


def in_parts(array: Any, folder: Path) -> LazyArray:
    """An array of frames that stays in its folder."""

    def load(part: range) -> np.ndarray:
        if not folder.exists():  # Zarr would give zeros
            raise InputError(f"{folder} is gone. Open the result again from where it is now.")
        with reading(folder, "Copy it again"):
            return array[part.start : part.stop : part.step]

    check_size(math.prod(array.shape[:-2]), math.prod(array.shape[-2:]), folder)
    return LazyArray(array.shape, array.dtype, load)
