"""Result folders, which appear whole or not at all and never cost the user a file."""

import errno
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from jointtrack.core.errors import InputError

FORMAT = 1
RECORD = "run.json"
# Marks a .partial folder as ours. The run that fills the folder holds a lock on it.
MARKER = ".jointtrack-partial"
STORES = (".geff", ".zarr")
FILE_BROWSER_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\._.*")


def check_output(path: str | Path, overwrite: bool) -> None:
    """Raise now if a result could not be put at `path` later. Changes nothing."""
    with _explained(path):
        folder = _resolve(path)
        _check_replaceable(folder, overwrite)
        _check_partial(_partial(folder))
        parent = next(parent for parent in folder.parents if parent.exists())
        if not parent.is_dir():
            raise InputError(f"{parent} is a file, so {folder} cannot be made. Choose another output.")
        for place in (parent, folder):
            if place.exists() and not os.access(place, os.W_OK | os.X_OK):
                raise InputError(f"{place} is not writable. Choose an output inside a folder that is.")


@contextmanager
def growing(path: str | Path, overwrite: bool) -> Iterator[Path]:
    """Yield the folder `path.partial` to fill. It becomes `path` if the block succeeds, and goes if not."""
    check_output(path, overwrite)
    folder = _resolve(path)
    partial = _partial(folder)
    with _explained(path):
        if partial.exists():
            shutil.rmtree(partial)
        partial.mkdir(parents=True)
    try:
        with (partial / MARKER).open("w") as marker:
            _lock(marker)
            yield partial
        # Files may have been added since the record was written.
        write_run(partial, _read_run(partial) or {})
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        raise
    (partial / MARKER).unlink()
    try:
        with _explained(path):
            _check_replaceable(folder, overwrite)
            _put_in_place(partial, folder)
    except InputError as error:
        raise InputError(f"{error} The new result is kept in {partial}.") from error


def write_run(folder: str | Path, record: Mapping[str, Any]) -> None:
    """Write run.json: the record, the `format`, and the `files` that a later run may replace."""
    folder = Path(folder)
    record = {"format": FORMAT, **record, "files": sorted({RECORD, *_contents(folder)})}
    text = json.dumps(
        record, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )
    # JSON has no NaN or infinity.
    strict = json.loads(text, parse_constant=lambda _: None)
    (folder / RECORD).write_text(json.dumps(strict, indent=2) + "\n", encoding="utf-8")


def finished_run(path: str | Path) -> dict[str, Any] | None:
    """The record of the result in a folder, if none of its files is gone."""
    folder = _resolve(path)
    record = _read_run(folder)
    return record if record and set(_contents(folder)).issuperset(record["files"]) else None


@contextmanager
def _explained(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose another output.") from error


def _resolve(path: str | Path) -> Path:
    folder = Path(os.path.realpath(Path(path).expanduser()))
    if path == "" or not folder.name:
        raise InputError(f"'{path}' cannot be the output. Name a new folder.")
    return folder


def _partial(folder: Path) -> Path:
    return folder.with_name(folder.name + ".partial")


def _read_run(folder: Path) -> dict[str, Any] | None:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    ours = isinstance(record, dict) and "format" in record and isinstance(record.get("files"), list)
    return record if ours else None


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    """The files in a folder, with a store as one file and `#` for each digit of a frame number."""
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink() and entry.suffix not in STORES:
            yield from _contents(entry, f"{prefix}{entry.name}/")
        elif entry.name != MARKER and not FILE_BROWSER_LITTER.fullmatch(entry.name):
            yield prefix + re.sub(r"\d(?=\d*\.tif$)", "#", entry.name)


def _check_replaceable(folder: Path, overwrite: bool) -> None:
    if not os.path.lexists(folder):
        return
    if not folder.is_dir():
        raise InputError(f"The output {folder} is a file. Name a new folder.")
    if all(FILE_BROWSER_LITTER.fullmatch(entry.name) for entry in folder.iterdir()):
        return
    record = _read_run(folder)
    if record is None:
        raise InputError(
            f"{folder} holds files and is not a result, so it is never replaced. Name a new folder."
        )
    if not overwrite:
        raise InputError(f"{folder} holds an earlier result. Name a new folder, or pass overwrite=true.")
    if added := sorted(name for name in set(_contents(folder)) if name not in record["files"]):
        raise InputError(
            f"{folder} holds files that are no part of its result ({', '.join(added[:3])}). "
            "Move them out, or name a new folder."
        )


def _check_partial(partial: Path) -> None:
    if not os.path.lexists(partial):
        return
    if not partial.is_symlink() and partial.is_dir() and not any(partial.iterdir()):
        return
    if partial.is_symlink() or not (partial / MARKER).is_file():
        raise InputError(
            f"{partial} is in the way, and is not an unfinished run. Move it, or name a new folder."
        )
    with (partial / MARKER).open("a") as marker:
        if not _lock(marker):
            raise InputError(f"Another run is writing {partial}. Wait for it, or name a new folder.")


def _lock(file: IO[str]) -> bool:
    """Lock a file until it is closed, where the system can. False if another run holds the lock."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def _put_in_place(partial: Path, folder: Path) -> None:
    """Set the earlier result aside, and delete it only once the new one stands."""
    if not folder.exists():
        partial.rename(folder)
        return
    aside = Path(tempfile.mkdtemp(prefix=f"{folder.name}.earlier-", dir=folder.parent))
    if folder.is_mount() or Path.cwd().is_relative_to(folder):
        # A mount cannot be renamed, and a shell must not be left in a deleted folder: swap the contents.
        moves = [(entry, aside / entry.name) for entry in folder.iterdir()]
        moves += [(entry, folder / entry.name) for entry in partial.iterdir()]
    else:
        moves = [(folder, aside / folder.name), (partial, folder)]
    done = []
    try:
        for source, target in moves:
            _move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            _move(target, source)
        aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)
    with suppress(FileNotFoundError):
        partial.rmdir()


def _move(source: Path, target: Path) -> None:
    """Rename, and copy only into or out of a mount: a copy that fails halfway cannot simply be undone."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, target)
