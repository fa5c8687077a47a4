"""A movie and its calibration."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from jointtrack.core.frames import MOST_HELD, Frames, is_long, stretches
from jointtrack.core.progress import progress

_TYPICAL = 16  # frames


@dataclass(frozen=True)
class Movie:
    """One channel of a time-lapse recording, or a stack of label images.

    Attributes:
        frames: Shape (time, [z], y, x). Lazy only if it was asked for so, and is long.
        pixel_size: One value per spatial axis, in µm, if known.
        frame_interval: In s, if known.
        digits: Width of the frame number in Cell Tracking Challenge file names.
        name: Of its file or folder, if it has one.
        channels: Of a recording that has several: all of them by name, each shaped like `frames`.
        typical: In a window of a recording: frames from all over it, so that every window is judged alike.
    """

    frames: Frames
    pixel_size: tuple[float, ...] | None = None
    frame_interval: float | None = None
    digits: int = 3
    name: str = ""
    channels: Mapping[str, Frames] = field(default_factory=dict)
    typical: np.ndarray | None = None

    def surveyed(self) -> "Movie":
        """With its `typical` frames, which are all of a short one."""
        shape = self.frames.shape
        return replace(self, typical=self.frames[typical_frames(shape) if is_long(shape) else slice(None)])

    def parts(self) -> Iterator["Movie"]:
        """Windows that do not overlap; just one if the movie is short."""
        if not is_long(self.frames.shape):
            yield self
            return
        surveyed = self.surveyed()
        for part in progress(stretches(self.frames.shape, 1 / 2), "windows"):
            yield surveyed.window(range(part.start, part.stop))

    def held(self) -> "Movie":
        """All of it in memory, and judged as its windows would be."""
        return self.surveyed().window(range(len(self.frames))) if is_long(self.frames.shape) else self

    def window(self, frames: range) -> "Movie":
        """These frames, in memory."""
        part = slice(frames.start, frames.stop)
        channels = {name: channel[part] for name, channel in self.channels.items()}
        return replace(self, frames=self.frames[part], channels=channels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one frame."""
        return self.frames.shape[1:]

    @property
    def spacing(self) -> tuple[float, ...]:
        """The length of a pixel along each axis, in units of its length along x."""
        sizes = self.pixel_size or (1.0,) * len(self.shape)
        return tuple(size / sizes[-1] for size in sizes)


def typical_frames(shape: tuple[int, ...]) -> np.ndarray:
    """The numbers of the first frame, the last and some between."""
    count = np.clip(MOST_HELD // np.prod(shape[1:]), 3, _TYPICAL)
    return np.unique(np.linspace(0, shape[0] - 1, count).astype(int))
