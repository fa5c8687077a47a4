"""Settling which pixels of the working grid belong to the chosen cells."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jointtrack.detect.runs import Runs
from jointtrack.sampling.kernel import Kernel, Launcher, jitable

INSIDE = 128  # the margin from which on a pixel is inside its cell
_CHUNK = 2**22  # pixels that are in memory at once


@jitable
def _margin(level: int, limit: int) -> int:
    return min(max(level - limit + INSIDE, 0), 255)


@Kernel
def grow(
    t: int,
    runs: Any,
    starts: Any,
    foreground: Any,
    limits: Any,
    layers: int,
    queues: Any,
    grown: Any,
    margins: Any,
) -> None:
    """Spread a frame's cells breadth first. The layer of pixels at which a cell stops gets its label too."""
    levels, queue, labels, margin = foreground[t], queues[t], grown[t], margins[t]
    depth, rows, columns = levels.shape
    start = stop = 0
    for at in range(starts[t], starts[t + 1]):
        run = runs[at]
        z, y = run.row // rows % depth, run.row % rows
        for x in range(run.start, run.stop):
            labels[z, y, x], margin[z, y, x] = run.label, _margin(levels[z, y, x], limits[run.label])
            if margin[z, y, x] >= INSIDE:
                queue[stop, 0], queue[stop, 1], queue[stop, 2], stop = z, y, x, stop + 1
    for layer in range(layers + 1):
        highest, end = 255 if layer < layers else INSIDE - 1, stop
        for at in range(start, end):
            z, y, x = queue[at, 0], queue[at, 1], queue[at, 2]
            label = labels[z, y, x]
            for dz, dy, dx in ((0, 0, -1), (0, 0, 1), (0, -1, 0), (0, 1, 0), (-1, 0, 0), (1, 0, 0)):
                k, j, i = z + dz, y + dy, x + dx
                if 0 <= k < depth and 0 <= j < rows and 0 <= i < columns and not labels[k, j, i]:
                    labels[k, j, i] = label
                    margin[k, j, i] = min(_margin(levels[k, j, i], limits[label]), highest)
                    if margin[k, j, i] >= INSIDE:
                        queue[stop, 0], queue[stop, 1], queue[stop, 2], stop = k, j, i, stop + 1
        start = end


def settle(
    chosen: Runs, foreground: np.ndarray, limits: np.ndarray, layers: int, launcher: Launcher
) -> Iterator[tuple[Runs, Any]]:
    """For one stretch of frames after another: the cells' territories, and on the device each pixel's margin.

    A pixel is inside if its level reaches the limit of its cell, which may grow by `layers` pixels.
    """
    put, pixels = launcher.put, math.prod(chosen.shape[1:])
    length, rule = math.ceil(_CHUNK / pixels), (put(np.ceil(limits).astype(np.int64)), layers)
    queues = put(np.empty((length, pixels, 3), np.int32))
    for start in range(0, chosen.shape[0], length):
        part = chosen.frames(start, min(start + length, chosen.shape[0]))
        given = put(part.table), put(part.frame_starts), put(foreground[start : start + length])
        grown, margins = (put(np.zeros(part.shape, kind)) for kind in (np.int32, np.uint8))
        launcher.run(grow, part.shape[0], *given, *rule, queues, grown, margins)
        yield Runs.of_sent(grown, launcher), margins
