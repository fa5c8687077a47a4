"""What the network says about each pixel of a movie."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

LAYERS = ("foreground", "distance", "brightness")
LOGIT_RANGE = 8.0
LOGIT_STEP = 2 * LOGIT_RANGE / 255


def level_of(probability: float) -> float:
    """The stored foreground value that stands for a probability."""
    return float((np.log(probability / (1 - probability)) + LOGIT_RANGE) / LOGIT_STEP)


@dataclass(frozen=True)
class Maps:
    """Three uint8 movies on the working grid, each of shape (time, [z], y, x), or None if unknown.

    Attributes:
        foreground: The logit, from -LOGIT_RANGE to LOGIT_RANGE. Logits keep faint evidence for feedback.
        distance: The distance to the cell's boundary; 255 is `truncation`.
        brightness: The compressed image; 128 is the frame's median.
        spacing: The length of a working pixel along each axis, in the movie's pixels along x.
        truncation: In the same unit.
    """

    foreground: np.ndarray | None
    distance: np.ndarray | None
    brightness: np.ndarray | None
    spacing: tuple[float, ...]
    truncation: float

    @classmethod
    def joined(cls, parts: list["Maps"]) -> "Maps":
        """A copy of one movie after another."""
        return parts[0].each(lambda name: np.concatenate([getattr(part, name) for part in parts]))

    def each(self, layer: Callable[[str], Any]) -> "Maps":
        """With another layer for each of the `names`."""
        return replace(self, **{name: layer(name) for name in self.names})

    def frames(self, start: int, stop: int) -> "Maps":
        return self.each(lambda name: getattr(self, name)[start:stop])

    @property
    def names(self) -> list[str]:
        """Of the layers that there are."""
        return [name for name in LAYERS if getattr(self, name) is not None]

    @property
    def layers(self) -> list[np.ndarray]:
        return [getattr(self, name) for name in self.names]

    @property
    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """The foreground and the distance."""
        if self.foreground is None or self.distance is None:
            raise ValueError("These maps do not come from a detector.")
        return self.foreground, self.distance
