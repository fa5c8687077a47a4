"""The basins of a height map: where steepest ascent leads from each foreground pixel."""

import math
from typing import Any

import numpy as np

from jointtrack.detect.pieces import height
from jointtrack.detect.runs import Runs, as_volumes
from jointtrack.sampling.kernel import Kernel, Launcher

_CHUNK = 2**23  # pixels whose way uphill is in memory at once
_PER_LENGTH = (0.0, 6.0, 3.0, 2.0)  # in proportion to one over a step's squared length


@Kernel
def step_uphill(row: int, foreground: Any, distance: Any, threshold: float, uphill: Any) -> None:
    """Point each foreground pixel of a row at its steepest higher neighbour, or itself, counting from 1."""
    _, depth, rows, columns = uphill.shape
    t, z, y = row // (depth * rows), row // rows % depth, row % rows
    line = foreground[t, z, y]
    for x in range(len(line)):
        if line[x] < threshold:
            continue
        level, steepest, best = height(foreground[t, z, y, x], distance[t, z, y, x]), 0.0, (z, y, x)
        for k in range(max(z - 1, 0), min(z + 2, depth)):
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for di in (-1, 0, 1):
                    i = min(max(x + di, 0), columns - 1)
                    at = np.uint64(t), np.uint64(k), np.uint64(j), np.uint64(i)
                    rise = (height(foreground[at], distance[at]) - level) * (foreground[at] >= threshold)
                    slope = rise * abs(rise) * _PER_LENGTH[abs(k - z) + abs(j - y) + abs(i - x)]
                    best, steepest = ((k, j, i), slope) if slope > steepest else (best, steepest)
        uphill[t, z, y, x] = (best[0] * rows + best[1]) * columns + best[2] + 1


@Kernel
def climb(row: int, uphill: Any, rows: int) -> None:
    """Replace each step uphill by the peak that it leads to. Other threads only ever shorten the way."""
    frame, columns = uphill[row // rows], uphill.shape[1] // rows
    for pixel in range(row % rows * columns, (row % rows + 1) * columns):
        while frame[pixel] > 0 and frame[frame[pixel] - 1] != frame[pixel]:
            frame[pixel] = frame[frame[pixel] - 1]


def basins(
    foreground: np.ndarray, distance: np.ndarray, threshold: float, launcher: Launcher
) -> tuple[Runs, np.ndarray]:
    """The basins, numbered from 1 through the movie, and the flat index of each one's peak in its frame."""
    foreground, distance, parts = as_volumes(foreground), as_volumes(distance), []
    frames, rows = math.ceil(_CHUNK / foreground[0].size), foreground[0, ..., 0].size
    for start in range(0, len(foreground), frames):
        chunk = [image[start : start + frames] for image in (foreground, distance)]
        peaks, count = launcher.put(np.zeros(chunk[0].shape, np.int32)), len(chunk[0])
        launcher.run(step_uphill, count * rows, *map(launcher.put, chunk), threshold, peaks)
        launcher.run(climb, count * rows, peaks.reshape(count, -1), rows)
        parts.append(Runs.of_sent(peaks, launcher))
    runs, peaks = Runs.joined(parts).numbered()
    return runs, peaks - 1
