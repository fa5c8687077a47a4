"""TIFF stacks, and folders with an image file per frame."""

import logging
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from jointtrack.core.errors import InputError
from jointtrack.io.axes import SAMPLES, UNKNOWN
from jointtrack.io.calibration import Calibration, read_calibration
from jointtrack.io.picture import PICTURES, is_picture, read_picture

# tifffile only logs these, and returns fewer frames or black ones.
DAMAGE = re.compile(
    r"page offset|offset to first|corrupted|is missing \d+|failed to (read|reshape)|not match"
)


@dataclass(frozen=True)
class Stored:
    """Pixels as a source holds them, with a letter per axis and the width of its frame numbers."""

    array: np.ndarray
    axes: str
    calibration: Calibration = field(default_factory=Calibration)
    digits: int | None = None


def read_tiff(path: Path) -> Stored:
    """Read a stack, or a folder of frames. Pictures beside TIFF files are taken for previews."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a TIFF stack or a folder of frames.")
    if not path.is_dir():
        return _read_stack(path)
    files = list_tiffs(path) or list_images(path, PICTURES)
    if not files:
        raise InputError(f"{path} holds no .tif or .png files. Give the folder that holds the frames.")
    return _read_stack(files[0]) if len(files) == 1 else _read_frames(files)


def list_tiffs(folder: Path) -> list[Path]:
    return list_images(folder, (".tif", ".tiff"))


def list_images(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files of these types in a folder, t2 before t10, without hidden ones."""
    try:
        files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Give a readable folder.") from error
    visible = (file for file in files if not file.name.startswith("."))
    return sorted(visible, key=lambda file: ([int(number) for number in _numbers(file)], file.name))


def read_image(path: Path) -> np.ndarray:
    """The pixels of one file."""
    if is_picture(path):
        return read_picture(path)[0]
    with _opened(path) as file:
        return file.asarray()


def stack_images(files: Sequence[Path]) -> np.ndarray:
    """The pixels of files of equal shape, along a new first axis."""
    first = read_image(files[0])
    stack = np.empty((len(files), *first.shape), first.dtype)
    for index, file in enumerate(files):
        image = read_image(file) if index else first
        if image.shape != first.shape:
            raise InputError(
                f"{file} has shape {image.shape}, but {files[0].name} has {first.shape}. "
                "Give frames of one shape, and move other images out of the folder."
            )
        stack = stack.astype(np.result_type(stack, image), copy=False)
        stack[index] = image
    return stack


def write_image(
    path: Path, image: np.ndarray, pixel_size: Sequence[float] | None = None, interval: float | None = None
) -> None:
    """Write one frame with fast Deflate compression, which libtiff reads. Calibration goes in as OME."""
    metadata: dict[str, Any] = {"axes": "ZYX"[-image.ndim :]}
    if pixel_size:
        metadata |= {f"PhysicalSize{a}": size for a, size in zip(metadata["axes"], pixel_size, strict=True)}
    if interval:
        metadata["TimeIncrement"] = interval
    calibrated = len(metadata) > 1
    if calibrated:
        # The default is a new identifier each time, and the same data must give the same bytes.
        metadata["UUID"] = str(uuid.uuid5(uuid.NAMESPACE_OID, path.name))
    tifffile.imwrite(
        path,
        image,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        maxworkers=1,
        metadata=metadata,
        ome=calibrated,
    )


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    damage = []

    def note(record: logging.LogRecord) -> bool:
        if DAMAGE.search(record.getMessage()):
            damage.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    # The application's logging set-up may have silenced the logger, and the filter with it.
    level, disabled = logger.level, logger.disabled
    logger.setLevel(logging.WARNING)
    logger.disabled = False
    logger.addFilter(note)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    except Exception as error:  # Each codec has its own kind of error.
        damage.append(str(error))
    finally:
        logger.removeFilter(note)
        logger.setLevel(level)
        logger.disabled = disabled
    if damage:
        cause = " ".join(re.sub(r"<tifffile[^>]*>", "", damage[0]).split())
        raise InputError(f"{path} is not a whole TIFF file ({cause}). Copy it again, or export it as TIFF.")


def _axes(series: tifffile.TiffPageSeries) -> str:
    return re.sub("[^TZCSYX]", UNKNOWN, series.axes)


def _read_stack(path: Path) -> Stored:
    if is_picture(path):
        return Stored(*read_picture(path))
    with _opened(path) as file:
        series = file.series
        axes = _axes(series[0])
        if len(series) == 1:
            array = series[0].asarray()
            if "T" not in axes and file.is_imagej and not file.is_ome:
                axes = axes.replace("Z", "T")  # A plain ImageJ stack calls its frames slices.
            elif axes == SAMPLES + "YX":
                axes = "TYX"  # tifffile saves 3 or 4 frames as the planes of a colour image.
        else:
            shapes = sorted({part.shape for part in series})
            if len(shapes) > 1 or "T" in axes or (file.is_ome and axes != "YX"):
                raise InputError(
                    f"{path} holds {len(series)} separate series, of shapes {shapes[:3]}. "
                    "Save each movie to a file of its own."
                )
            # Frames that were appended one by one are a series each.
            array, axes = np.stack([part.asarray() for part in series]), "T" + axes
        return Stored(array, axes, read_calibration(file))


def _read_frames(files: list[Path]) -> Stored:
    digits = _check_numbering(files)
    if is_picture(files[0]):
        axes, calibration = read_picture(files[0])[1], Calibration()
    else:
        with _opened(files[0]) as file:
            axes, calibration = _axes(file.series[0]), read_calibration(file)
    if "T" in axes:
        raise InputError(
            f"{files[0]} is a movie of its own, not a frame. Give that file instead of its folder."
        )
    return Stored(stack_images(files), "T" + axes, calibration, digits)


def _numbers(file: Path) -> list[str]:
    return re.findall(r"\d+", file.stem)


def _check_numbering(files: list[Path]) -> int:
    """Make sure that the files are one evenly numbered series, and return the width of its numbers."""
    folder = files[0].parent
    patterns = {tuple(re.split(r"\d+", file.stem)): file.name for file in reversed(files)}
    fields = zip(*map(_numbers, files), strict=False)
    counter = next((values for values in fields if len(set(map(int, values))) == len(files)), None)
    if len(patterns) > 1 or counter is None:
        examples = sorted(patterns.values()) if len(patterns) > 1 else [file.name for file in files]
        raise InputError(
            f"{folder} mixes several series, such as channels or positions ({', '.join(examples[:3])}). "
            "Put each series in a folder of its own, with one running number in its names."
        )
    steps = np.diff([int(number) for number in counter])
    holes = np.flatnonzero(steps != steps.min())
    if len(holes):
        raise InputError(
            f"{folder} lacks a frame between {files[holes[0]].name} and {files[holes[0] + 1].name}. "
            "Restore it, or renumber the files."
        )
    return min(map(len, counter))
