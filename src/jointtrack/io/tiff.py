"""TIFF files, and the single images of a folder."""

import logging
import math
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from jointtrack.core.errors import InputError
from jointtrack.core.frames import LazyArray
from jointtrack.core.progress import progress
from jointtrack.io.axes import SAMPLES, UNKNOWN
from jointtrack.io.calibration import Calibration, from_imagej, from_ome
from jointtrack.io.picture import is_picture, read_picture
from jointtrack.io.source import Positions, Stored, check_memory, check_size, named_positions

TIFFS = (".tif", ".tiff")
_TILE = "R"  # tifffile's letter for an axis of stage positions
# tifffile only logs these, and returns fewer frames or black ones.
DAMAGE = re.compile(
    r"page offset|offset to first|corrupted|is missing \d+|not match"
    r"|failed to (read|reshape)(?! display settings| comments)"  # Micro-Manager's, which bear on no pixel
)


def open_tiff(path: Path) -> Positions:
    """A series is a position, unless it is one of frames that were appended one by one."""
    with _opened(path) as file:
        images, series = _ome_images(file), file.series
        axes = _axes(series[0])
        if len(series) > 1 and "T" not in axes and (not images or axes == "YX"):
            if len(shapes := sorted({part.shape for part in series})) > 1:
                raise InputError(f"{path} holds images of shapes {shapes[:3]}. Give frames of one shape.")
            array = LazyArray((len(series), *series[0].shape), series[0].dtype, partial(_read_series, path))
            found = [replace(_header(path, file, images, 0), array=array, axes="T" + axes)]
        elif len(series) == 1 and (tiles := _tiles(file)):
            whole = _header(path, file, images, 0)
            found = [_tile(whole, path, pages) for pages in tiles.values()]
            return named_positions(list(tiles), [partial(replace, stored) for stored in found])
        else:
            found = [_as_movie(_header(path, file, images, k), file) for k in range(len(series))]
        names = [part.name for part in series[: len(found)]]
    return named_positions(names, [partial(replace, stored) for stored in found])


def open_image(path: Path) -> Stored:
    """A picture or a TIFF file's first series, with the axes that the file gives it."""
    if is_picture(path):
        return Stored(*read_picture(path), files=[path])
    with _opened(path) as file:
        return _header(path, file, _ome_images(file), 0)


def list_tiffs(folder: Path) -> list[Path]:
    return list_images(folder, TIFFS)


def list_images(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files of these types in a folder, t2 before t10, without hidden ones."""
    try:
        files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Give a readable folder.") from error
    visible = (file for file in files if not file.name.startswith("."))
    return sorted(visible, key=lambda file: ([int(n) for n in re.findall(r"\d+", file.stem)], file.name))


def read_image(path: Path) -> np.ndarray:
    """The pixels of one file."""
    if is_picture(path):
        return read_picture(path)[0]
    with _opened(path) as file:
        check_memory(file.pages.first.shape, file.pages.first.dtype, path)
        return file.asarray()


def stack_images(files: Sequence[Path | None], like: Path | None = None) -> np.ndarray:
    """The pixels of files shaped `like` one of them, along a new first axis. None gives a black frame."""
    like = like or next(file for file in files if file)
    model = read_image(like)
    stack = np.zeros((len(files), *model.shape), model.dtype)
    for index, file in enumerate(progress(files, "files")):
        if file is None:
            continue
        image = model if file == like else read_image(file)
        if is_picture(file) and (*image.shape, 3) == model.shape:
            image = np.stack([image] * 3, axis=-1)  # A dark frame of a colour movie is grey.
        if image.shape != model.shape:
            raise InputError(
                f"{file} has shape {image.shape}, but {like.name} has {model.shape}. "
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
    """An axis of angles or lifetimes keeps its letter, so that it is never guessed to be time or z."""
    axes = series.axes.replace("I", UNKNOWN)
    return re.sub("[MP]", _TILE, axes) if series.kind == "lsm" else axes


def _tiles(file: tifffile.TiffFile) -> dict[str, np.ndarray]:
    """For each stage position that lies along an axis, its pages' numbers, with the axes that remain."""
    series = file.series[0]
    outer = series.shape[: series.ndim - series.keyframe.ndim]
    axes = _axes(series)[: len(outer)]
    along = [k for k, letter in enumerate(axes) if letter == _TILE]
    if not along or "T" not in axes or math.prod(outer) != len(series):
        return {}
    pages = np.moveaxis(np.arange(len(series)).reshape(outer), along, range(len(along)))
    tiles = {str(k): tile for k, tile in enumerate(pages.reshape(-1, *pages.shape[len(along) :]))}
    if series.kind != "mmstack":
        return tiles
    # Micro-Manager may write a file for each position, and tifffile then finds all through any one.
    own = [k for k, page in enumerate(series) if page is not None and page.parent is file]
    return {name: tile for name, tile in tiles.items() if np.isin(tile, own).any()}


def _tile(whole: Stored, path: Path, pages: np.ndarray) -> Stored:
    shape = tuple(n for letter, n in zip(whole.axes, whole.array.shape, strict=True) if letter != _TILE)

    def load(part: range) -> np.ndarray:
        with _opened(path) as file:
            return file.asarray(key=pages[part].ravel().tolist(), series=0).reshape(len(part), *shape[1:])

    return replace(whole, array=LazyArray(shape, whole.array.dtype, load), axes=whole.axes.replace(_TILE, ""))


def _ome_images(file: tifffile.TiffFile) -> list[ElementTree.Element]:
    """Sizes are checked here, since tifffile lists every plane that the metadata claims."""
    images = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels") if file.ome_metadata else []
    sizes = [[int(pixels.get(f"Size{axis}", 1)) for axis in "TCZYX"] for pixels in images]
    listed = [data for pixels in images for data in pixels.findall("{*}TiffData")]
    planes = max(
        sum(math.prod(size[:3]) for size in sizes),
        sum(int(data.get("PlaneCount", data.get("NumPlanes", 0))) for data in listed),
    )
    check_size(planes, max((math.prod(size[3:]) for size in sizes), default=0), file.filehandle.path)
    return images


def _header(path: Path, file: tifffile.TiffFile, images: list[ElementTree.Element], number: int) -> Stored:
    """Resolution tags alone are ignored: most programs fill them with a printer's default."""
    series, calibration, channels = file.series[number], Calibration(), []
    if number < len(images):
        calibration = from_ome(images[number])
        channels = [channel.get("Name") for channel in images[number].findall("{*}Channel")]
    elif file.imagej_metadata:
        calibration = from_imagej(file.imagej_metadata, file.pages.first.resolution)
    array = LazyArray(series.shape, series.dtype, partial(_read_part, path, number))
    return Stored(array, _axes(series), calibration, channels=channels, files=[path])


def _as_movie(stored: Stored, file: tifffile.TiffFile) -> Stored:
    if "T" not in stored.axes and file.is_imagej and not file.is_ome:
        return replace(stored, axes=stored.axes.replace("Z", "T"))  # ImageJ calls a stack's frames slices.
    # tifffile saves 3 or 4 frames as the planes of a colour image.
    return replace(stored, axes="TYX") if stored.axes == SAMPLES + "YX" else stored


def _read_part(path: Path, number: int, part: range) -> np.ndarray:
    with _opened(path) as file:
        series = file.series[number]
        length, *rest = series.shape
        pages, odd = divmod(len(series), length)
        if len(part) < length and series.dataoffset is not None:  # past 4 GB, ImageJ lists only one page
            stored = np.memmap(path, file.byteorder + series.dtype.char, "r", series.dataoffset, series.shape)
            return np.asarray(stored[part], series.dtype)
        if len(part) == length or odd:
            return series.asarray()[part.start : part.stop : part.step]
        keys = [index * pages + page for index in part for page in range(pages)]
        return file.asarray(key=keys, series=series).reshape(len(part), *rest)


def _read_series(path: Path, part: range) -> np.ndarray:
    with _opened(path) as file:
        return np.stack([file.series[number].asarray() for number in part])
