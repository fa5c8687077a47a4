"""What the network says about each pixel of a movie."""

from dataclasses import dataclass

import numpy as np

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

    @property
    def layers(self) -> list[np.ndarray]:
        """Those that there are."""
        return [layer for layer in (self.foreground, self.distance, self.brightness) if layer is not None]

    @property
    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """The foreground and the distance."""
        if self.foreground is None or self.distance is None:
            raise ValueError("These maps do not come from a detector.")
        return self.foreground, self.distance
