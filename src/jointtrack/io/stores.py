"""Zarr stores: reading those that come from others, and waiting for our own."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import LazyArray
from jointtrack.io.source import check_memory, check_size, reading

MOST_CHUNKS = 2**18  # of a frame; each takes a file operation, even if it is absent
_PATIENCE = 60  # s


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


def readable(array: Any, name: object) -> Any:
    """The array, unless its chunks are impossibly large or many."""
    check_memory(array.chunks, array.dtype, name)
    if (count := math.prod(array.cdata_shape[array.ndim > 2 :])) > MOST_CHUNKS:
        raise InputError(
            f"{name} claims {count:,} chunks to a frame. The limit is {MOST_CHUNKS:,}. Use larger ones."
        )
    return array


def whole(array: Any, name: object) -> np.ndarray:
    check_memory(array.shape, array.dtype, name)
    return np.asarray(readable(array, name))


def in_parts(array: Any, folder: Path) -> LazyArray:
    """An array of frames that stays in its folder."""

    def load(part: range) -> np.ndarray:
        if not folder.exists():  # Zarr would give zeros
            raise InputError(f"{folder} is gone. Open the result again from where it is now.")
        with reading(folder, "Copy it again"):
            return array[part.start : part.stop : part.step]

    check_size(math.prod(array.shape[:-2]), math.prod(array.shape[-2:]), folder)
    return LazyArray(readable(array, folder).shape, array.dtype, load)


def await_writes() -> None:
    """Zarr writes in a thread of its own, which goes on after its caller has been interrupted."""
    if "zarr" not in sys.modules:
        return
    import asyncio

    from zarr.core.sync import sync

    async def others() -> None:
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks, timeout=_PATIENCE)

    sync(others())
