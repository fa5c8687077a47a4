"""The folders of the Cell Tracking Challenge: images, truth and results."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import Frames, LazyArray, held_if_short, stretches
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.core.progress import progress
from jointtrack.core.truth import UNLABELLED, LazyFrames, Truth
from jointtrack.io.folder import check_result, refuse_unfinished
from jointtrack.io.stores import in_parts, opened_store
from jointtrack.io.tiff import list_tiffs, read_image, stack_images, write_image

LARGEST_LABEL = 2**16 - 1


def list_sequences(root: str | Path) -> list[str]:
    """The names, such as "01", of the sequences that have both images and tracking truth."""
    root = Path(root).expanduser()
    if not root.is_dir():
        raise InputError(
            f"{root} is not a folder. Give the folder that holds 01 and 01_GT, or a movie with its labels."
        )
    names = sorted(path.parent.name.removesuffix("_GT") for path in root.glob("*_GT/TRA"))
    return [name for name in names if (root / name).is_dir() and list_tiffs(root / name)]


def read_truth(path: str | Path) -> Truth:
    """Read `01_GT`, given as itself or as its `TRA` folder, and `01_ST` beside it. Images load lazily."""
    path = Path(path).expanduser().absolute()
    refuse_unfinished(path)
    tracking = path / "TRA" if (path / "TRA").is_dir() else path
    if not (tracking / "man_track.txt").is_file():
        raise InputError(f"{path} has no TRA/man_track.txt. Give a truth folder such as 01_GT.")
    files = _all_frames(tracking, "man_track")
    lineage = read_tracks(tracking / "man_track.txt", len(files))
    shape = read_image(files[0]).shape
    markers = LazyFrames(range(len(files)), partial(_read_markers, files, shape, np.unique(lineage.label)))
    folder = tracking.parent
    silver = folder.parent / f"{folder.name.removesuffix('_GT')}_ST"
    return Truth(lineage, markers, _outlines(folder / "SEG", files), _outlines(silver / "SEG", files))


def read_result(path: str | Path) -> tuple[Frames, Lineage]:
    """Read the masks and lineage of a result folder, of its `ctc` folder, or of any `01_RES`."""
    path = Path(path).expanduser()
    check_result(path)
    folder = path / "ctc" if (path / "ctc").is_dir() else path
    if not (folder / "res_track.txt").is_file():
        raise InputError(f"{path} has no res_track.txt. Give a result folder, one such as 01_RES, or a GEFF.")
    if (folder / "labels.zarr").is_dir():
        with opened_store(folder / "labels.zarr") as labels:
            masks = in_parts(labels, folder / "labels.zarr")
    else:
        files = _all_frames(folder, "mask")
        first = read_image(files[0])
        masks = LazyArray(
            (len(files), *first.shape),
            first.dtype,
            lambda part: stack_images([files[t] for t in part], files[0]),
        )
    return held_if_short(masks), read_tracks(folder / "res_track.txt", len(masks))


def write_result(folder: str | Path, masks: Frames, lineage: Lineage, digits: int = 3) -> None:
    """Write the masks and `res_track.txt`. The masks hold `lineage.label`, as `Lineage.ctc_rows` needs it."""
    write_masks(folder, masks, digits)
    np.savetxt(Path(folder) / "res_track.txt", lineage.ctc_rows(), fmt="%d")


def write_masks(folder: str | Path, masks: Frames, digits: int = 3) -> None:
    """Write `maskNNN.tif`, or `labels.zarr` if the labels do not fit in 16 bits."""
    if masks.dtype == np.uint16 or all(mask.max(initial=0) <= LARGEST_LABEL for mask in masks):
        _write_labels(Path(folder), "mask", enumerate(progress(masks, "masks")), _width(digits, len(masks)))
        return
    import zarr

    chunks = (1, *masks.shape[1:])
    store = zarr.create_array(Path(folder) / "labels.zarr", shape=masks.shape, chunks=chunks, dtype="uint32")
    for stretch in progress(stretches(masks.shape), "masks"):
        store[stretch] = masks[stretch]


def write_truth(folder: str | Path, truth: Truth, digits: int = 3) -> None:
    """Write a folder such as `01_GT`, and `01_ST` beside it if there are silver masks."""
    folder = Path(folder)
    digits = _width(digits, len(truth.markers))
    _write_labels(folder / "TRA", "man_track", truth.markers.items(), digits)
    np.savetxt(folder / "TRA" / "man_track.txt", truth.lineage.ctc_rows(), fmt="%d")
    _write_labels(folder / "SEG", "man_seg", truth.gold.items(), digits)
    if truth.silver:
        silver = folder.parent / f"{folder.name.removesuffix('_GT')}_ST"
        _write_labels(silver / "SEG", "man_seg", truth.silver.items(), digits)


def write_sequence(root: str | Path, name: str, movie: Movie, truth: Truth) -> None:
    """Write the images to `root/name` and their truth to `root/name_GT`."""
    folder = Path(root) / name
    folder.mkdir(parents=True, exist_ok=True)
    digits = _width(movie.digits, len(movie.frames))
    for frame, image in enumerate(movie.frames):
        write_image(folder / f"t{frame:0{digits}}.tif", image, movie.pixel_size, movie.frame_interval)
    write_truth(Path(root) / f"{name}_GT", truth, digits)


def _width(digits: int, frames: int) -> int:
    """The official tools sort files by name, so all numbers need the same width."""
    return max(digits, len(str(frames - 1)))


def _write_labels(folder: Path, prefix: str, images: Iterable[tuple[int, np.ndarray]], digits: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for frame, image in images:
        if image.max() > LARGEST_LABEL:
            raise InputError(f"Label {image.max()} does not fit a 16-bit mask. Write a shorter movie.")
        if image.min() != UNLABELLED:
            write_image(folder / f"{prefix}{frame:0{digits}}.tif", image.astype(np.uint16))
            continue
        for z in np.flatnonzero(image.min(axis=(1, 2)) != UNLABELLED):
            write_image(folder / f"{prefix}_{frame:0{digits}}_{z:03}.tif", image[z].astype(np.uint16))


def _numbered(folder: Path, pattern: str) -> dict[tuple[int, ...], Path]:
    """The TIFF files whose names match, by the numbers that the pattern captures."""
    files = list_tiffs(folder) if folder.is_dir() else []
    matches = ((re.fullmatch(pattern, file.stem), file) for file in files)
    return {tuple(map(int, match.groups())): file for match, file in matches if match}


def _all_frames(folder: Path, prefix: str) -> list[Path]:
    files = _numbered(folder, rf"{prefix}(\d+)")
    for frame in range(max(len(files), 1)):
        if (frame,) not in files:
            raise InputError(f"{folder} lacks {prefix}{frame:03}.tif. Give a file per frame, counted from 0.")
    return [files[frame,] for frame in range(len(files))]


def _read_markers(files: list[Path], shape: tuple[int, ...], listed: np.ndarray, frame: int) -> np.ndarray:
    """A track file that was cut short lacks the highest labels."""
    file, image = files[frame], read_image(files[frame])
    if image.shape != shape:
        raise InputError(f"{file} has shape {image.shape}, but {files[0].name} has {shape}. Correct it.")
    if (highest := image.max()) and highest not in listed:
        raise InputError(f"{file} has the label {highest}, which man_track.txt lacks. Copy that again.")
    return image


def _outlines(folder: Path, markers: list[Path]) -> LazyFrames:
    files = _numbered(folder, r"man_seg(\d+)") | _numbered(folder, r"man_seg_(\d+)_(\d+)")
    frames = {numbers[0] for numbers in files}
    if frames and max(frames) >= len(markers):
        raise InputError(
            f"{folder} outlines frame {max(frames)}, but the tracking truth has {len(markers)} frames. "
            "Remove the outlines of later frames."
        )
    return LazyFrames(frames, partial(_read_outlines, files, markers))


def _read_outlines(files: Mapping[tuple[int, ...], Path], markers: list[Path], frame: int) -> np.ndarray:
    if (frame,) in files:
        return read_image(files[frame,])
    volume = np.full(read_image(markers[frame]).shape, UNLABELLED, np.int32)
    for numbers, file in files.items():
        if numbers[0] == frame:
            image = read_image(file)
            if numbers[1] >= len(volume) or image.shape != volume.shape[1:]:
                raise InputError(
                    f"{file}, of shape {image.shape}, is no slice of a frame of shape {volume.shape}. "
                    "Correct its name or remove it."
                )
            volume[numbers[1]] = image
    return volume


def read_tracks(path: Path, frames: int) -> Lineage:
    try:
        lines = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        rows = np.array(lines, dtype=np.int64).reshape(len(lines), 4)
    except (OSError, OverflowError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as a track file. Give four whole numbers a line: label first last parent."
        ) from error
    rows = rows[np.argsort(rows[:, 0])]
    label, first, last, parent = rows.T
    parent_row = np.searchsorted(label, parent).clip(max=len(rows) - 1)
    faults = {
        "needs a positive label of its own": np.diff(label, prepend=0) <= 0,
        f"must run forwards within frames 0 to {frames - 1}": (first < 0) | (last < first) | (last >= frames),
        "needs a parent that is listed, or 0": (parent != 0) & (label[parent_row] != parent),
        "must start after its parent ends": (parent != 0) & (last[parent_row] >= first),
    }
    for rule, broken in faults.items():
        if broken.any():
            row = " ".join(map(str, rows[broken][0]))
            raise InputError(f"In {path}, the track '{row}' {rule}. Correct that line.")
    return Lineage.from_ctc_rows(rows)
