"""Annotations of one movie."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jointtrack.core.lineage import Lineage

UNLABELLED = -1


class LazyFrames(Mapping[int, np.ndarray]):
    """Label images by frame number, loaded anew at each access so that a long movie costs no memory."""

    def __init__(self, numbers: Iterable[int], load: Callable[[int], np.ndarray]) -> None:
        self._numbers = dict.fromkeys(sorted(numbers))
        self._load = load

    def __getitem__(self, frame: int) -> np.ndarray:
        if frame not in self._numbers:
            raise KeyError(frame)
        return self._load(frame)

    def __contains__(self, frame: object) -> bool:
        return frame in self._numbers

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


@dataclass(frozen=True)
class Truth:
    """What the Cell Tracking Challenge provides. Each mapping takes a frame number to a label image.

    Attributes:
        lineage: Its labels are those of `markers`.
        markers: A mark on every cell, in every frame. A mark need not show the cell's shape.
        gold: Exact outlines, in some frames and of some cells. Slices that nobody outlined are `UNLABELLED`.
        silver: Computed outlines of nearly all cells; may be empty.
    """

    lineage: Lineage
    markers: Mapping[int, np.ndarray]
    gold: Mapping[int, np.ndarray]
    silver: Mapping[int, np.ndarray]

    def window(self, frames: range) -> "Truth":
        """The truth of a run of consecutive frames, renumbered from 0. No image is read."""
        if frames.step != 1:
            raise ValueError(f"A window is a run of consecutive frames, not {frames}.")
        lineage = self.lineage.select(
            (self.lineage.frame >= frames.start) & (self.lineage.frame < frames.stop)
        )
        return Truth(
            replace(lineage, frame=lineage.frame - frames.start),
            _window(self.markers, frames),
            _window(self.gold, frames),
            _window(self.silver, frames),
        )


def _window(images: Mapping[int, np.ndarray], frames: range) -> LazyFrames:
    numbers = (frame - frames.start for frame in frames if frame in images)
    # Unlike a lambda, a partial can be sent to a spawned worker.
    return LazyFrames(numbers, partial(_shifted, images, frames.start))


def _shifted(images: Mapping[int, np.ndarray], offset: int, frame: int) -> np.ndarray:
    return images[frame + offset]
