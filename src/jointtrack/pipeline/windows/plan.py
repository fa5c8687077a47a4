"""Which frames are tracked together."""

import math
from itertools import pairwise

import numpy as np

from jointtrack.core.frames import MOST_HELD, is_long

_PIXELS = 0.65 * MOST_HELD  # in a window; the last one's maps and the typical frames are held too
_OVERLAP = 16  # frames


def plan(shape: tuple[int, ...], length: int | None, max_gap: int) -> list[range]:
    """Equal windows of at most `length` frames, or longer ones if a gap would not fit in their overlap."""
    frames = shape[0]
    length = length or (int(_PIXELS / math.prod(shape[1:])) if is_long(shape) else frames)
    overlap = max(min(length // 3, _OVERLAP), 4 * (max_gap + 1))
    length = max(length, 3 * overlap)
    if frames <= length:
        return [range(frames)]
    count = math.ceil((frames - overlap) / (length - overlap))
    starts = np.linspace(0, frames - overlap, count + 1).round().astype(int).tolist()
    return [range(start, following + overlap) for start, following in pairwise(starts)]
