"""A movie and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Movie:
    """One channel of a time-lapse recording, or a stack of label images.

    Attributes:
        frames: Shape (time, [z], y, x).
        pixel_size: One value per spatial axis, in µm, if known.
        frame_interval: In s, if known.
        digits: Width of the frame number in Cell Tracking Challenge file names.
        name: Of its file or folder, if it has one.
        channels: Of a recording that has several: all of them by name, each shaped like `frames`.
    """

    frames: np.ndarray
    pixel_size: tuple[float, ...] | None = None
    frame_interval: float | None = None
    digits: int = 3
    name: str = ""
    channels: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one frame."""
        return self.frames.shape[1:]

    @property
    def spacing(self) -> tuple[float, ...]:
        """The length of a pixel along each axis, in units of its length along x."""
        sizes = self.pixel_size or (1.0,) * len(self.shape)
        return tuple(size / sizes[-1] for size in sizes)
