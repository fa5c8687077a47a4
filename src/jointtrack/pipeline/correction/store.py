"""The folder state/: plain data in state.json, and arrays of numbers in a Zarr store beside it."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.detect.runs import RUN, Runs
from jointtrack.io.stores import whole

FORMAT = 1
_PLAIN, _ARRAYS = "state.json", "arrays.zarr"
_CHUNK = 2**24  # bytes

Arrays = dict[str, np.ndarray]


def packed_runs(name: str, runs: Runs) -> Arrays:
    """Steps from run to run, and lengths, compress better than places."""
    table = runs.table
    columns = np.diff(table["row"], prepend=0), table["start"], table["stop"] - table["start"], table["label"]
    return {name: np.stack(columns, dtype=np.int32), f"{name}_shape": np.array(runs.shape)}


def unpacked_runs(name: str, arrays: Arrays) -> Runs:
    """Kernels check no bounds, so this does."""
    (step, start, length, label), shape = (
        arrays[name].astype(np.int64),
        tuple(arrays[f"{name}_shape"].tolist()),
    )
    is_valid = (step >= 0) & (start >= 0) & (length > 0) & (start + length <= shape[3]) & (label > 0)
    if not is_valid.all() or step.sum() >= np.prod(shape[:3]) or label.max(initial=0) > len(label):
        raise ValueError(f"The runs of {name} leave the movie.")
    table = np.rec.fromarrays([step.cumsum(), start, start + length, label], dtype=RUN)
    return Runs(table.view(RUN, np.ndarray), shape)


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)


def write_state(folder: Path, plain: dict[str, Any], arrays: Arrays) -> None:
    import zarr
    from zarr.codecs import BloscCodec

    group, codec = (
        zarr.create_group(folder / _ARRAYS),
        BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
    )
    checksums = {}
    for name, values in arrays.items():
        rows = max(min(_CHUNK // max(values[:1].nbytes, 1), len(values)), 1)
        chunks = (rows, *(max(n, 1) for n in values.shape[1:]))
        # Looking for empty chunks takes longer than writing them.
        group.create_array(
            name, data=values, chunks=chunks, compressors=codec, config={"write_empty_chunks": True}
        )
        checksums[name] = _checksum(values)
    record = {"format": FORMAT, **plain, "checksums": checksums}
    (folder / _PLAIN).write_text(json.dumps(record, default=lambda value: value.tolist()), encoding="utf-8")


@contextmanager
def opened_state(folder: Path) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """An error in building from what it holds means that it is damaged."""
    import zarr

    try:
        plain = json.loads((folder / _PLAIN).read_text(encoding="utf-8"))
        if plain["format"] > FORMAT:
            raise InputError(f"{folder} has format {plain['format']}. Upgrade jointtrack to open it.")
        group = zarr.open_group(folder / _ARRAYS, mode="r", zarr_format=3)  # format 2 allows pickles
        arrays = {name: whole(group[name], folder) for name in plain["checksums"]}
        if any(_checksum(arrays[name]) != checksum for name, checksum in plain["checksums"].items()):
            raise ValueError("An array has changed.")
        yield plain, arrays
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{folder} is damaged or incomplete. Copy it again, or track the movie again."
        ) from error
