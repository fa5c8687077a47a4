"""What every reader gives: the header of a recording now, and its pixels when they are asked for."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.io.calibration import Calibration

MOST_PLANES = 10**7
MOST_PLANE_PIXELS = 2**31
MOST_PIXELS = 2**40
_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')


@dataclass(frozen=True)
class Stored:
    """One position of a recording, as its source holds it.

    Attributes:
        array: Has a `shape` and a `dtype`, and gives pixels when its first axis is sliced.
        axes: A letter per axis.
        digits: The width of the frame numbers, if there is a file per frame.
        channels: Their names, if they have any.
        channels_in_names: Whether those come from the files' names, so that the user has them in view.
        files: The files and folders that the pixels come from.
        frame_files: That of each frame, or None for a missing one, if there is a file per frame.
        notes: What the user should hear when the pixels are read.
    """

    array: Any
    axes: str
    calibration: Calibration = field(default_factory=Calibration)
    digits: int | None = None
    channels: Sequence[str | None] = ()
    channels_in_names: bool = False
    files: Sequence[Path] = ()
    frame_files: Sequence[Path | None] = ()
    notes: Sequence[str] = ()


# For each position's name, a function that opens it. A source without positions has the one name "".
Positions = dict[str, Callable[[], Stored]]


def named_positions(names: Sequence[str | None], openers: Sequence[Callable[[], Stored]]) -> Positions:
    return dict(zip(distinct_names(names, "") if len(names) > 1 else [""], openers, strict=True))


def distinct_names(names: Sequence[str | None], prefix: str) -> list[str]:
    """Names from a file's metadata, fit to name files and columns. Numbered unless each has its own."""
    clean = [_NOT_IN_FILE_NAMES.sub("_", str(name or ""))[:80].strip(" .") for name in names]
    if all(clean) and len({name.casefold() for name in clean}) == len(clean):
        return clean
    return [f"{prefix}{number}" for number in range(len(names))]


def check_size(planes: int, plane_pixels: int, name: object) -> None:
    if planes > MOST_PLANES or plane_pixels > MOST_PLANE_PIXELS or planes * plane_pixels > MOST_PIXELS:
        raise InputError(
            f"{name} claims {planes:,} planes of {plane_pixels:,} pixels. The limits are {MOST_PLANES:,} "
            f"planes, {MOST_PLANE_PIXELS:,} pixels in each and {MOST_PIXELS:,} in all. If the file is not "
            "damaged, export a part of it."
        )


def check_memory(shape: Sequence[int], dtype: Any, name: object) -> None:
    needed = math.prod(shape) * np.dtype(dtype).itemsize
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    if needed > memory:
        raise InputError(
            f"{name} claims the shape {tuple(shape)}, which takes {needed / 2**30:,.0f} GB. The limit is "
            f"this computer's memory, {memory / 2**30:,.0f} GB. If the file is whole, export a part of it."
        )


@contextmanager
def reading(name: object, cure: str = "Copy it again, or export it as TIFF") -> Iterator[None]:
    """Put whatever a library raises over a damaged file in one line."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}. Check its permissions.") from error
    except Exception as error:  # Each codec has its own kind of error.
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"{name} cannot be read ({cause}). {cure}.") from error
