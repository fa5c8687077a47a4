"""Everyday image files: PNG, JPEG, BMP and GIF."""

import warnings
from pathlib import Path

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.io.axes import SAMPLES

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def read_picture(path: Path) -> tuple[np.ndarray, str]:
    """The pixels as a viewer shows them, and their axes. Opacity is dropped, and grey has no colour axis."""
    import imageio.v3 as imageio
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            pages = np.stack(list(imageio.imiter(path, plugin="pillow")))
    except MemoryError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    except Exception as error:  # Each codec has its own kind of error.
        if isinstance(bomb := error.__cause__ or error, Image.DecompressionBombError):
            raise InputError(f"{path} is too large. {bomb} If it is not damaged, save it as TIFF.") from error
        raise InputError(f"{path} is not a whole image file. Copy it again, or export it as TIFF.") from error
    axes = "TYX"
    if pages.ndim == 4:
        colours = pages[..., : 3 if pages.shape[-1] > 2 else 1]
        grey = all(np.array_equal(colours[..., 0], colour) for colour in np.moveaxis(colours, -1, 0)[1:])
        pages, axes = (colours[..., 0], axes) if grey else (colours, axes + SAMPLES)
    return (pages[0], axes[1:]) if len(pages) == 1 else (pages, axes)
