"""Zarr stores that come from others."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.io.source import check_memory, reading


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
