"""Still images, which need share neither a size nor a numbering, and the masks that go with them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.io.axes import SAMPLES
from jointtrack.io.formats import open_position
from jointtrack.io.movie import read_movie
from jointtrack.io.picture import PICTURES
from jointtrack.io.tiff import TIFFS, list_images

_SUFFIXES = (*TIFFS, *PICTURES)


def list_stills(folder: Path) -> list[Path]:
    """The image files in a folder, in the order of frames."""
    if files := list_images(folder, _SUFFIXES):
        return files
    raise InputError(f"{folder} holds no TIFF, PNG or JPEG files. Give the folder that holds the images.")


def unique_names(files: Sequence[Path]) -> list[str]:
    """The files' stems, or their whole names if two would share one, on any file system."""
    stems = [file.stem for file in files]
    return stems if len({stem.casefold() for stem in stems}) == len(files) else [file.name for file in files]


def annotated_stills(root: Path) -> dict[str, tuple[Path, list[Path]]]:
    """For each name, its file in `images/`, and that in `masks/` or one from each folder in `masks/`.

    An image may have more endings than its mask, as `a.IMG.png` has for `a.gif`.
    """
    if not ((root / "images").is_dir() and (root / "masks").is_dir()):
        raise InputError(f"{root} has no folders images/ and masks/. Give the folder that holds both.")
    top = root / "masks"
    parts = sorted(part for part in top.iterdir() if part.is_dir() and not part.name.startswith("."))
    parts = parts if parts and not list_images(top, _SUFFIXES) else [top]
    masks = {part: {file.stem: file for file in list_stills(part)} for part in parts}
    known = set().union(*masks.values())
    pairs: dict[str, tuple[Path, list[Path]]] = {}
    for image in list_stills(root / "images"):
        name = image.stem
        while name not in known and "." in name:
            name = name.rpartition(".")[0]
        if lacking := [part for part, files in masks.items() if name not in files]:
            raise InputError(
                f"{lacking[0]} has no mask for {image.name}. Add one of that name, or move it out."
            )
        if name in pairs:
            raise InputError(f"{image} and {pairs[name][0].name} share the mask {name}. Rename one of them.")
        pairs[name] = image, [files[name] for files in masks.values()]
    return dict(sorted(pairs.items()))


def read_still(file: Path, channel: int | None = None) -> np.ndarray:
    frames = read_movie(file, channel=channel).frames
    if frames.ndim != 3 or len(frames) != 1:
        raise InputError(f"{file} holds frames of shape {frames.shape}. Give one 2D image in each file.")
    return frames[0]


def read_regions(file: Path) -> np.ndarray:
    """A mask's grey values. If it is painted in colours, each is a number, and black is 0."""
    if file.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError(f"{file} is a JPEG, whose compression changes labels. Save masks as PNG or TIFF.")
    stored = open_position(file)[1]
    if stored.axes != "YX" + SAMPLES or stored.array.dtype != np.uint8 or stored.array.shape[2] < 3:
        return stored.array[:] if stored.axes == "YX" else read_still(file)
    red, green, blue = np.moveaxis(stored.array[:][..., :3].astype(np.int32), 2, 0)
    return blue + 2**8 * (green ^ blue) + 2**16 * (red ^ blue)  # grey keeps its value


def write_png(path: Path, pixels: np.ndarray) -> None:
    import imageio.v3 as imageio

    path.parent.mkdir(exist_ok=True)
    imageio.imwrite(path, pixels, plugin="pillow", extension=".png", compress_level=1)


def write_labels_png(path: Path, labels: np.ndarray, count: int) -> None:
    """With `count` labels spread evenly from black to white, so that any viewer shows them."""
    write_png(path, np.linspace(0, 255, count).round().astype(np.uint8)[labels])
