"""Movies, from files or arrays."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from threading import Lock
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.frames import Frames, LazyArray, is_long
from jointtrack.core.movie import Movie
from jointtrack.io.axes import SAMPLES, arrange, name_axes, one_scene
from jointtrack.io.calibration import Calibration
from jointtrack.io.formats import TABLES as TABLES
from jointtrack.io.formats import describe, open_position
from jointtrack.io.source import Stored, check_memory, check_size, distinct_names, reading

# What thresholding tools write for "foreground".
BINARY_VALUES = (1, 255, 65535)
ALL = slice(None)
_FILLED = "%s has pixels that are NaN or infinite. They are filled in from the others."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LazyMovie:
    """A movie of which only the header has been read.

    Attributes:
        letters: One for each axis of the stored array.
        origin: What to call the source in a message.
        shape: (time, [z], y, x).
    """

    stored: Stored
    letters: str
    origin: str
    name: str
    shape: tuple[int, ...]
    pixel_size: tuple[float, ...] | None
    frame_interval: float | None
    channel: int | str | None

    @classmethod
    def of(
        cls,
        source: Any,
        name: str,
        stored: Stored,
        axes: str | None,
        channel: int | str | None = None,
        pixel_size: Any = None,
        interval: float | None = None,
    ) -> "LazyMovie":
        origin, array = describe(source), stored.array
        if isinstance(source, Movie):
            axes, name = stored.axes, source.name
        elif axes is not None and stored.digits is not None and "T" not in str(axes).upper():
            axes = f"T{axes}"  # The files of a folder are its frames.
        letters = name_axes(array.shape, stored.axes, axes, channel is not None, origin)
        if array.dtype.kind not in "buif":
            raise InputError(f"{origin} holds values of type {array.dtype}. Give integers or real numbers.")
        size = {"T": 1, **dict(zip(letters, array.shape, strict=True))}
        check_size(math.prod(array.shape) // (size["Y"] * size["X"]), size["Y"] * size["X"], origin)
        shape = tuple(size[letter] for letter in "TZYX" if letter in size)
        if interval is not None:
            (interval,) = positive(interval, "frame_interval", (1,), "one positive number, in s")
        pixel_size = _pixel_size(pixel_size, stored.calibration, len(shape) - 1)
        interval = interval or stored.calibration.interval
        return cls(stored, letters, origin, name, shape, pixel_size, interval, channel)

    @cached_property
    def channel_names(self) -> list[str]:
        count = self.stored.array.shape[self.letters.index("C")] if "C" in self.letters else 1
        return distinct_names(
            self.stored.channels if len(self.stored.channels) == count else [""] * count, "c"
        )

    @property
    def _channel_numbers(self) -> list[int]:
        """From 0, unless the files' names number them: whoever sees w1 and w2 means the first by 1."""
        names = self.channel_names
        are_numbered = self.stored.channels_in_names and all(map(str.isdecimal, names))
        return list(map(int, names) if are_numbered else range(len(names)))

    @property
    def _channel_choice(self) -> str:
        return f"Pick one of channel={self._channel_numbers[0]} to channel={self._channel_numbers[-1]}"

    def tracked_channels(self) -> list[int]:
        """Those whose mean is the picture to track. Some frames are read to see if they are colours."""
        names, channel, is_colour = self.channel_names, self.channel, SAMPLES in self.stored.axes
        if channel is not None:
            known = {str(key): k for keys in (names, self._channel_numbers) for k, key in enumerate(keys)}
            if str(channel) not in known:
                raise InputError(
                    f"channel={channel} does not exist: {self.origin} has {len(names)} channel(s) "
                    f"({', '.join(names[:6])}). {self._channel_choice}, or name the axes with axes=."
                )
            return [known[str(channel)]]
        if len(names) == 1:
            return [0]
        some = slice(0, None, max((self.shape[0] - 1) // 2, 1))
        if len(names) in (3, 4) and (colours := one_scene(self.pixels(some), is_colour)):
            return colours
        # Unless it is told the axes, tifffile saves an ImageJ stack's frames as channels.
        as_frames = "TYX" if self.letters == "CYX" and not is_colour else ""
        raise InputError(
            f"{self.origin} has {len(names)} channels ({', '.join(names[:6])}; axes {self.letters}, shape "
            f"{self.stored.array.shape}). {self._channel_choice}, or correct the axes with axes={as_frames}."
        )

    def pixels(self, frames: slice = ALL) -> np.ndarray:
        """As stored, but with the axes (channel, time, [z], y, x)."""
        array = self.stored.array
        before, after = (frames, ALL) if self.letters[0] == "T" else (ALL, frames)
        check_memory((len(range(array.shape[0])[before]), *array.shape[1:]), array.dtype, self.origin)
        with reading(self.origin):
            return arrange(np.asarray(array[before]), self.letters)[:, after]

    @property
    def streams(self) -> bool:
        """Whether it is too long to hold, and stored frame by frame."""
        return is_long(self.shape) and self.letters[0] == "T"

    def read(self, lazily: bool = False) -> Movie:
        """With `lazily`, the frames of a movie that `streams` stay in their source."""
        tracked, warn = self.tracked_channels(), cache(partial(log.warning, _FILLED, self.origin))

        def pictures(frames: slice) -> list[np.ndarray]:
            pixels = self.pixels(frames)
            if self.channel is None:
                pixels = pixels[tracked[0]] if len(tracked) == 1 else pixels[tracked].mean(0, np.float32)
                return [_as_numbers(pixels, warn)]
            return [_as_numbers(channel, warn) for channel in pixels]

        channels = self.deferred(pictures) if lazily and self.streams else pictures(ALL)
        if len(channels) == 1:
            return self.holding(channels[0])
        named = dict(zip(self.channel_names, channels, strict=True))
        return replace(self.holding(channels[tracked[0]]), channels=named)

    def deferred(self, read: Callable[[slice], list[np.ndarray]]) -> list[Frames]:
        """The stacks of which `read` gives some frames at once. No format need be read by several threads."""
        latest, turn = lru_cache(1)(lambda part: read(slice(part.start, part.stop, part.step))), Lock()

        def load(number: int, part: range) -> np.ndarray:
            with turn:
                return latest(part)[number]

        first = latest(range(1))
        return [LazyArray(self.shape, stack.dtype, partial(load, k)) for k, stack in enumerate(first)]

    def holding(self, frames: Frames) -> Movie:
        for note in self.stored.notes:
            log.warning("%s", note)
        digits = max(3, self.stored.digits or 0, len(str(self.shape[0] - 1)))
        return Movie(frames, self.pixel_size, self.frame_interval, digits, self.name)


def open_movie(
    source: Any,
    axes: str | None = None,
    channel: int | str | None = None,
    pixel_size: float | Sequence[float] | None = None,
    frame_interval: float | None = None,
    position: str | int | None = None,
) -> LazyMovie:
    """Read a movie's header.

    Args:
        source: A file, a folder or a pattern of file names; a `Movie`; or a NumPy, torch, zarr or dask array.
        axes: A letter of TZCYX per axis, where the source's own are missing or wrong.
        channel: Its name, or its number from 0; needed if there are several.
        pixel_size: In µm: one number for y and x, or one per spatial axis. Overrides the metadata.
        frame_interval: In s. Overrides the metadata.
        position: Its name, or its number from 0; needed if there are several.
    """
    return LazyMovie.of(source, *open_position(source, position), axes, channel, pixel_size, frame_interval)


def read_movie(source: Any, *arguments: Any, lazily: bool = False, **options: Any) -> Movie:
    """The arguments are those of `open_movie` and `LazyMovie.read`."""
    movie = open_movie(source, *arguments, **options).read(lazily)
    return replace(movie, channels=source.channels) if isinstance(source, Movie) else movie


def read_training_movie(source: Any, data: Any) -> Movie:
    """With the options of a training config's section `data`, which errors then name as such."""
    try:
        return replace(read_movie(source, data.axes, data.channel, data.pixel_size), channels={})
    except InputError as error:
        raise InputError(re.sub(r"(?<!\S)(?=(axes|channel|pixel_size)=)", "data.", str(error))) from error


def _as_numbers(frames: np.ndarray, warn: Callable[[], None]) -> np.ndarray:
    """Contiguous finite values of a type that SciPy takes."""
    native = frames.dtype.newbyteorder("=")
    frames = np.ascontiguousarray(frames, {"bool": np.uint8, "float16": np.float32}.get(native.name, native))
    if frames.dtype.kind != "f" or all(np.isfinite(frame).all() for frame in frames):
        return frames
    warn()
    return np.stack([_filled(frame) for frame in frames])


def _filled(frame: np.ndarray) -> np.ndarray:
    """A dead pixel takes a neighbour's value, and the margin that registration leaves takes the median."""
    from scipy import ndimage

    unknown = ~np.isfinite(frame)
    if unknown.all() or not unknown.any():
        return np.where(unknown, 0, frame)
    distance, nearest = ndimage.distance_transform_edt(unknown, return_indices=True)
    return np.where(distance < 2, frame[tuple(nearest)], np.median(frame[~unknown]))


def _pixel_size(given: Any, found: Calibration, ndim: int) -> tuple[float, ...] | None:
    sizes = (found.z, found.y, found.x)[-ndim:]
    if given is not None:
        cure = f"one positive number in µm, or {ndim} in (z,) y, x order"
        values = positive(given, "pixel_size", (1, ndim), cure)
        sizes = values if len(values) == ndim else (found.z, values[0], values[0])[-ndim:]
        if None in sizes:
            raise InputError(
                f"pixel_size={given} leaves the z step of a 3D movie open. Give pixel_size=[z,y,x] in µm."
            )
    known = tuple(size for size in sizes if size is not None)
    return known if len(known) == ndim else None


def positive(given: Any, option: str, counts: tuple[int, ...], cure: str) -> tuple[float, ...]:
    try:
        values = np.asarray(given, dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if len(values) not in counts or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{option}={given} cannot be used. Give {cure}.")
    return tuple(values.tolist())
