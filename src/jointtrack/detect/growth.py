"""Settling which pixels of the working grid belong to the chosen cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointtrack.detect.runs import Runs
from jointtrack.sampling.kernel import Kernel, Launcher, jitable

INSIDE = 128  # the margin from which on a pixel is inside its cell
_CHUNK = 2**23  # pixels that are in memory at once, besides those of the frames around them

# Another cell of the same track: its label, and the way there from the cell that it votes on.
VOTER = np.dtype([("label", "i4"), ("t", "i4"), ("z", "i4"), ("y", "i4"), ("x", "i4")], align=True)


@dataclass(frozen=True)
class Outlining:
    """A pixel is inside if its foreground level, plus `vote` times the voters' mean of ±1, reaches the limit.

    Attributes:
        limits: For each label.
        voters: Shape (labels, voters). Those with label 0 abstain.
        layers: How many pixels a cell may grow by.
    """

    limits: np.ndarray
    voters: np.ndarray
    vote: float
    layers: int


@jitable
def _margin(level: float, voters: Any, vote: float, chosen: Any, t: int, z: int, y: int, x: int) -> int:
    _, depth, rows, columns = chosen.shape
    votes = cast = 0
    for n in range(len(voters) if abs(level) < 3 * vote else 0):
        voter = voters[n]
        k, j, i = z + voter.z, y + voter.y, x + voter.x
        if voter.label > 0 and 0 <= k < depth and 0 <= j < rows and 0 <= i < columns:
            votes, cast = votes + (1 if chosen[t + voter.t, k, j, i] == voter.label else -1), cast + 1
    return int(min(max(INSIDE + 0.5 + level + vote * votes / max(cast, 1), 0.0), 255.0))


@Kernel
def grow(
    index: int,
    first: int,
    runs: Any,
    starts: Any,
    chosen: Any,
    foreground: Any,
    limits: Any,
    voters: Any,
    vote: float,
    layers: int,
    queues: Any,
    grown: Any,
    margins: Any,
) -> None:
    """Spread a frame's cells breadth first. The layer of pixels at which a cell stops gets its label too."""
    t, (_, depth, rows, columns) = first + index, chosen.shape
    queue, labels, margin, stop = queues[index], grown[index], margins[index], 0
    for at in range(starts[t], starts[t + 1]):
        run = runs[at]
        z, y, label = run.row // rows % depth, run.row % rows, run.label
        for x in range(run.start, run.stop):
            level = foreground[t, z, y, x] - limits[label]
            labels[z, y, x], margin[z, y, x] = label, _margin(level, voters[label], vote, chosen, t, z, y, x)
            if margin[z, y, x] >= INSIDE:
                queue[stop, 0], queue[stop, 1], stop = z * rows + y, x, stop + 1
    start = 0
    for layer in range(layers + 1):
        end = stop
        for at in range(start, end):
            z = queue[at, 0] // rows if depth > 1 else 0
            y, x = queue[at, 0] - z * rows, np.int64(queue[at, 1])
            label = labels[z, y, x]
            for k, j, i in (
                (z, y, x - 1),
                (z, y, x + 1),
                (z, y - 1, x),
                (z, y + 1, x),
                (z - 1, y, x),
                (z + 1, y, x),
            ):
                if not (0 <= k < depth and 0 <= j < rows and 0 <= i < columns) or labels[k, j, i]:
                    continue
                found = _margin(
                    foreground[t, k, j, i] - limits[label], voters[label], vote, chosen, t, k, j, i
                )
                labels[k, j, i], margin[k, j, i] = label, found if layer < layers else min(found, INSIDE - 1)
                if margin[k, j, i] >= INSIDE:
                    queue[stop, 0], queue[stop, 1], stop = k * rows + j, i, stop + 1
        start = end


def settle(
    chosen: Runs, foreground: np.ndarray, rule: Outlining, launcher: Launcher
) -> Iterator[tuple[Runs, np.ndarray]]:
    """For one stretch of frames after another: the cells' territories, and each pixel's margin."""
    put, frames, pixels = launcher.put, chosen.shape[0], math.prod(chosen.shape[1:])
    around, length = np.abs(rule.voters["t"]).max(initial=0), math.ceil(_CHUNK / pixels)
    tables = put(rule.limits.astype(np.float64)), put(rule.voters), float(rule.vote), rule.layers
    for start in range(0, frames, length):
        low, count = max(start - around, 0), min(length, frames - start)
        part = chosen.frames(low, min(start + count + around, frames))
        painted = put(part.paint(np.arange(len(rule.limits), dtype=np.int32), launcher))
        given = put(part.table), put(part.frame_starts), painted, put(foreground[low : low + part.shape[0]])
        grown, margins = (put(np.zeros((count, *chosen.shape[1:]), kind)) for kind in (np.int32, np.uint8))
        queues = put(np.empty((count, pixels, 2), np.int32))
        launcher.run(grow, count, int(start - low), *given, *tables, queues, grown, margins)
        yield Runs.of(launcher.get(grown), launcher), launcher.get(margins)
