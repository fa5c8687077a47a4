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
from jointtrack.io.stores import await_writes

FORMAT = 1
RECORD, MODEL = "run.json", "model.pt"
# Marks a .partial folder as ours. The run that fills the folder holds a lock on it.
MARKER = ".jointtrack-partial"
STORES = (".geff", ".zarr")
FILE_BROWSER_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\._.*")


def check_output(path: str | Path, overwrite: bool, for_model: bool = False) -> None:
    """Raise now if a result could not be put at `path` later. Changes nothing."""
    with writing(path):
        folder = _resolve(path)
        _check_replaceable(folder, overwrite, for_model)
        _check_partial(_partial(folder))
        parent = next(parent for parent in folder.parents if parent.exists())
        if not parent.is_dir():
            raise InputError(f"{parent} is a file, so {folder} cannot be made. Choose another output.")
        for place in (parent, folder):
            if place.exists() and not os.access(place, os.W_OK | os.X_OK):
                raise InputError(f"{place} is not writable. Choose an output inside a folder that is.")


@contextmanager
def growing(path: str | Path, overwrite: bool, for_model: bool = False) -> Iterator[Path]:
    """Yield the folder `path.partial` to fill. It becomes `path` if the block succeeds, and goes if not."""
    check_output(path, overwrite, for_model)
    folder = _resolve(path)
    partial = _partial(folder)
    with writing(path):
        if partial.exists():
            _discard(partial)
        partial.mkdir(parents=True)
    try:
        with writing(path), (partial / MARKER).open("w") as marker:
            _lock(marker)
            yield partial
            # Files may have been added since the record was written.
            write_run(partial, _read_run(partial) or {})
    except BaseException:
        await_writes()
        with suppress(OSError):
            _discard(partial)
        raise
    (partial / MARKER).unlink()
    try:
        with writing(path):
            _check_replaceable(folder, overwrite, for_model)
            _put_in_place(partial, folder)
    except InputError as error:
        raise InputError(f"{error} The new result is kept in {partial}.") from error


def write_file(path: str | Path, contents: bytes) -> None:
    """An earlier file stays as it is until the new one is whole."""
    file = _resolve(path)
    if file.exists() and not file.is_file():
        raise InputError(f"{path} is not a file. Give a file's name.")
    partial = file.with_name(f"{file.name}.partial-{os.getpid()}")
    with writing(path):
        try:
            partial.write_bytes(contents)
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)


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


def refuse_unfinished(path: Path) -> None:
    """What a killed run left, or a running one has written so far, is no input."""
    real = Path(os.path.realpath(path))
    for folder in (real, *real.parents):
        if folder.suffix == ".partial" and (folder / MARKER).exists():
            raise InputError(f"{folder} is an unfinished run. Wait for it, or repeat its command.")


def check_result(folder: Path) -> None:
    """Refuse a result that is unfinished, or newer than this release. Any other folder passes."""
    refuse_unfinished(folder)
    if (record := _read_run(folder)) and record["format"] > FORMAT:
        raise InputError(f"{folder} has format {record['format']}. Upgrade jointtrack to open it.")


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Name the path in an error, which that of a full disk does not."""
    try:
        yield
    except OSError as error:
        # NumPy reports a short write with no number.
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)
        cure = "Make room on its disk, or choose" if is_full else "Choose"
        cause = error.strerror or error
        raise InputError(f"{path} cannot be written: {cause}. {cure} another output.") from error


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
        is_ours = isinstance(record["format"], int) and all(isinstance(name, str) for name in record["files"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return record if is_ours else None


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    """The files in a folder, with a store as one file and `#` for each digit of a frame number."""
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink() and entry.suffix not in STORES:
            yield from _contents(entry, f"{prefix}{entry.name}/")
        elif entry.name != MARKER and not FILE_BROWSER_LITTER.fullmatch(entry.name):
            yield prefix + re.sub(r"\d(?=\d*\.tif$)", "#", entry.name)


def _check_replaceable(folder: Path, overwrite: bool, for_model: bool) -> None:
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
    if MODEL in record["files"] and not for_model:
        raise InputError(f"{folder} holds a trained model, which only training replaces. Name a new folder.")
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
        what = "holds a whole result" if finished_run(partial) else "is not an unfinished run"
        raise InputError(f"{partial} is in the way, and {what}. Move it, or name a new folder.")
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


def _discard(partial: Path) -> None:
    """The marker goes last, so that what a kill leaves is still known for unfinished."""
    for entry in [entry for entry in partial.iterdir() if entry.name != MARKER]:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    (partial / MARKER).unlink(missing_ok=True)
    partial.rmdir()


def _put_in_place(partial: Path, folder: Path) -> None:
    """Set the earlier result aside, and delete it only once the new one stands."""
    if not folder.exists():
        partial.rename(folder)
        return
    aside = Path(tempfile.mkdtemp(prefix=f"{folder.name}.earlier-", dir=folder.parent))
    if folder.is_mount() or Path.cwd().is_relative_to(folder):
        # A mount cannot be renamed, and a shell must not be left in a deleted folder: swap the contents.
        # Meanwhile it has no record.
        earlier = sorted(folder.iterdir(), key=lambda entry: entry.name != RECORD)
        new = sorted(partial.iterdir(), key=lambda entry: entry.name == RECORD)
        moves = [(entry, aside / entry.name) for entry in earlier]
        moves += [(entry, folder / entry.name) for entry in new]
    else:
        moves = [(folder, aside / folder.name), (partial, folder)]
    try:
        for source, target in moves:
            _move(source, target)
    except BaseException:
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                _move(target, source)
        aside.rmdir()
        raise
    with suppress(FileNotFoundError):
        partial.rmdir()
    with suppress(OSError):  # Once it is half deleted, the earlier result is an unfinished one.
        (aside / MARKER).touch()
        _discard(aside.rename(partial))


def _move(source: Path, target: Path) -> None:
    """Rename, and copy only into or out of a mount: a copy that fails halfway cannot simply be undone."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(source, target)
