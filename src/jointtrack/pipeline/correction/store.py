"""The folder state/: plain data in state.json, and arrays of numbers in a Zarr store beside it."""

import json
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import Frames, LazyArray, is_long
from jointtrack.detect.runs import RUN, Runs
from jointtrack.io.stores import in_parts, whole

FORMAT = 1
_PLAIN, _ARRAYS = "state.json", "arrays.zarr"
_CHUNK = 2**24  # bytes

Arrays = dict[str, Frames]


def packed_runs(name: str, runs: Runs) -> Arrays:
    """Steps from run to run, and lengths, compress better than places."""
    row, start, stop, label = (runs.table[field] for field in ("row", "start", "stop", "label"))
    columns = [lambda: np.diff(row, prepend=np.int32(0)), lambda: start, lambda: stop - start, lambda: label]
    packed = LazyArray((4, len(row)), row.dtype, lambda part: np.stack([columns[k]() for k in part]))
    return {name: packed, f"{name}_shape": np.array(runs.shape)}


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


def _chunks(values: Frames, rows: int) -> Iterator[tuple[slice, np.ndarray]]:
    for start in range(0, values.shape[0], rows):
        part = slice(start, start + rows)
        yield part, np.ascontiguousarray(values[part])


def as_json(plain: dict[str, Any]) -> str:
    return json.dumps(plain, default=lambda value: value.tolist())


def _checksum(plain: dict[str, Any]) -> int:
    """Of what JSON keeps of the data. Only the movie's place may be edited."""
    kept = json.loads(as_json({key: plain[key] for key in plain.keys() - {"movie", "checksum"}}))
    return zlib.crc32(json.dumps(kept, sort_keys=True).encode())


def write_state(folder: Path, plain: dict[str, Any], arrays: Arrays, briefly: bool = False) -> None:
    """What is kept only `briefly` is compressed faster and less."""
    import zarr
    from zarr.codecs import BloscCodec

    group, codec = (
        zarr.create_group(folder / _ARRAYS),
        BloscCodec(cname="lz4" if briefly else "zstd", clevel=1, shuffle="shuffle"),
    )
    checksums = dict.fromkeys(arrays, 0)
    for name, values in arrays.items():
        row = tuple(max(n, 1) for n in values.shape[1:])
        rows = int(np.clip(_CHUNK // (math.prod(row) * values.dtype.itemsize), 1, max(len(values), 1)))
        stored = group.create_array(
            name,
            shape=values.shape,
            dtype=values.dtype,
            chunks=(rows, *row),
            compressors=codec,
            config={"write_empty_chunks": True},  # looking for empty chunks takes longer than writing them
        )
        for part, chunk in _chunks(values, rows):
            stored[part], checksums[name] = chunk, zlib.crc32(chunk.data, checksums[name])
    record = {"format": FORMAT, **plain, "checksums": checksums}
    (folder / _PLAIN).write_text(as_json(record | {"checksum": _checksum(record)}), encoding="utf-8")


def _verified(stored: Any, checksum: int, is_own: bool, folder: Path) -> Frames:
    if is_own:
        return (in_parts if stored.ndim > 2 else whole)(stored, folder)
    stays = stored.ndim > 2 and is_long(stored.shape)
    values, found = (in_parts if stays else whole)(stored, folder), 0
    for _, chunk in _chunks(values, stored.chunks[0]):
        found = zlib.crc32(chunk.data, found)
    if found != checksum:
        raise ValueError("An array has changed.")
    return values


@contextmanager
def opened_state(folder: Path, is_own: bool = False) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """An error in using it means that it is damaged. Long maps stay on disk.

    If it `is_own`, this run has written or checked it: all maps stay on disk, and no sum is checked.
    """
    import zarr

    try:
        plain = json.loads((folder / _PLAIN).read_text(encoding="utf-8"))
        if plain["format"] > FORMAT:
            raise InputError(f"{folder} has format {plain['format']}. Upgrade jointtrack to open it.")
        if plain.get("checksum") not in (None, _checksum(plain)):
            raise InputError(f"{folder / _PLAIN} has been changed. Put it back, or track the movie again.")
        group = zarr.open_group(folder / _ARRAYS, mode="r", zarr_format=3)  # format 2 allows pickles
        sums = plain["checksums"]
        yield plain, {name: _verified(group[name], sums[name], is_own, folder) for name in sums}
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{folder} is damaged or incomplete. Copy it again, or track the movie again."
        ) from error
