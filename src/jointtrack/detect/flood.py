"""Flooding a height map from its minima, lowest pixel first (section 5.4.1).

Of two equal pixels the earlier counts as lower, and neighbours share a face. Just before a flood rises to a
new highest pixel it is a whole connected part of what lies below that pixel. Candidates are taken at such
moments, so any two of them are nested or disjoint.
"""

from typing import Any

import numpy as np

from jointtrack.sampling.kernel import Kernel, Launcher, jitable

# A pixel, and its flood's size once it is in. If a candidate ends with it, `streak` is how many times in a
# row the flood has risen, counting the next pixel, and `stability` is set; otherwise both are 0.
STEP = np.dtype(
    [("flood", "i4"), ("pixel", "i4"), ("size", "i4"), ("streak", "i4"), ("stability", "f4")], align=True
)
# A flood numbers the pixels that it has reached: those under water and those on its shore. The rows of its
# scratch hold, by that number, the pixel and its slot in the hash table; the shore as a heap of numbers; and
# by step, the number flooded, the streak, and how many had been reached.
_PIXEL, _SLOT, _HEAP, _ORDER, _STREAK, _REACHED = range(6)
_SCRATCH = 2**21  # columns, over all floods that run at once


@jitable
def _is_lower(heights: Any, one: int, other: int) -> bool:
    return heights[one] < heights[other] or (heights[one] == heights[other] and one < other)


@jitable
def _reach(heights: Any, scratch: Any, table: Any, pixel: int, reached: int, flooded: int) -> int:
    """Put a pixel on the shore if it is new. Returns how many are then reached."""
    slot = (pixel * 2654435761 >> 12) & (len(table) - 1)
    while table[slot]:
        if table[slot] == pixel + 1:
            return reached
        slot = (slot + 1) & (len(table) - 1)
    table[slot], scratch[_PIXEL, reached], scratch[_SLOT, reached] = pixel + 1, pixel, slot
    at = reached - flooded
    while at > 0 and _is_lower(heights, pixel, scratch[_PIXEL, scratch[_HEAP, (at - 1) // 2]]):
        scratch[_HEAP, at] = scratch[_HEAP, (at - 1) // 2]
        at = (at - 1) // 2
    scratch[_HEAP, at] = reached
    return reached + 1


@jitable
def _drop_lowest(heights: Any, scratch: Any, left: int) -> None:
    """Take the top off the heap, so that `left` entries remain."""
    heap, pixel = scratch[_HEAP], scratch[_PIXEL]
    moved, at = heap[left], 0
    while 2 * at + 1 < left:
        child = 2 * at + 1
        if child + 1 < left and _is_lower(heights, pixel[heap[child + 1]], pixel[heap[child]]):
            child += 1
        if _is_lower(heights, pixel[moved], pixel[heap[child]]):
            break
        heap[at], at = heap[child], child
    heap[at] = moved


@jitable
def _flood(heights: Any, shape: Any, seed: int, rule: Any, scratch: Any, table: Any) -> int:
    """Returns the size of the last candidate. The flood goes on for as long as their stability needs."""
    (depth, rows, columns), (wanted, smallest, largest, yields) = shape, rule
    reached, top, is_open = _reach(heights, scratch, table, seed, 0, 0), seed, True
    flooded = streak = last = needed = 0
    while flooded < reached and (is_open or flooded < needed):
        number = scratch[_HEAP, 0]
        pixel: Any = np.int64(scratch[_PIXEL, number])
        if is_open and _is_lower(heights, top, pixel):
            top, streak = pixel, streak + 1
            if streak % wanted == 0 and flooded >= smallest:
                scratch[_STREAK, flooded - 1], scratch[_REACHED, flooded - 1] = streak, reached
                last, needed = flooded, reached
        else:
            streak = 0
        if flooded >= largest or (yields and _is_lower(heights, pixel, seed)):
            is_open = False
        scratch[_ORDER, flooded], scratch[_STREAK, flooded] = number, 0
        flooded += 1
        _drop_lowest(heights, scratch, reached - flooded)
        for stride, length in ((1, columns), (columns, rows), (rows * columns, depth)):
            along = pixel // stride % length
            if along > 0:
                reached = _reach(heights, scratch, table, pixel - stride, reached, flooded)
            if along + 1 < length:
                reached = _reach(heights, scratch, table, pixel + stride, reached, flooded)
    for entry in range(reached):
        table[scratch[_SLOT, entry]] = 0
    return last


@jitable
def _stability(scratch: Any, size: int) -> float:
    """1 − n_f / n_b: of a shore of n_b pixels, n_f go under in the next n_b steps."""
    reached, drowned = scratch[_REACHED, size - 1], 0
    for step in range(size, reached):
        if scratch[_ORDER, step] < reached:
            drowned += 1
    return 1 - drowned / (reached - size)


@Kernel
def flood_seeds(
    worker: int,
    heights: Any,
    shape: Any,
    seeds: Any,
    rule: Any,
    scratches: Any,
    tables: Any,
    cursor: Any,
    steps: Any,
) -> None:
    """The `STEP` records of a worker's share of the seeds."""
    scratch, workers = scratches[worker], len(scratches)
    for flood in range(worker * len(seeds) // workers, (worker + 1) * len(seeds) // workers):
        last = _flood(heights, shape, seeds[flood], rule, scratch, tables[worker])
        for at in range(last if len(steps) else 0):
            step = steps[cursor[worker] + at]
            step.flood, step.pixel, step.size = flood, scratch[_PIXEL, scratch[_ORDER, at]], at + 1
            step.streak = scratch[_STREAK, at]
            if step.streak:
                step.stability = _stability(scratch, at + 1)
        cursor[worker] += last


def minima(heights: np.ndarray) -> np.ndarray:
    """The flat indices of the pixels that are lower than all their neighbours."""
    is_lowest = np.ones(heights.shape, bool)
    for axis in range(heights.ndim):
        along, mask = np.moveaxis(heights, axis, 0), np.moveaxis(is_lowest, axis, 0)
        rises = along[1:] >= along[:-1]
        mask[:-1] &= rises
        mask[1:] &= ~rises
    return np.flatnonzero(is_lowest)


def flood(
    heights: np.ndarray,
    seeds: np.ndarray,
    streak: int,
    sizes: tuple[int, int],
    launcher: Launcher,
    yields: bool = True,
) -> np.ndarray:
    """`STEP` records of each seed's flood through a frame, in order, as far as its last candidate.

    Args:
        streak: λ_ws. A candidate ends each time that the flood has risen so many times in a row.
        sizes: The fewest and the most pixels of a candidate.
        yields: Stop a flood that spills into a deeper basin, whose own flood gives the same candidates from
            there on. Right only if every minimum is a seed.
    """
    spread = 2 * heights.ndim - 1  # a connected set of n pixels reaches at most n `spread` + 2
    room = min((sizes[1] * spread + 2) * spread + 2, heights.size)
    workers, put = max(min(len(seeds), _SCRATCH // room), 1), launcher.put
    scratches = put(np.zeros((workers, 6, room), np.int32))
    tables = put(np.zeros((workers, 2 ** room.bit_length()), np.int32))
    frame = put(heights.astype(np.float32, copy=False).ravel()), (1, *heights.shape)[-3:]
    rule = (int(streak), int(sizes[0]), int(sizes[1]), int(yields))
    return launcher.collect(
        flood_seeds, workers, STEP, *frame, put(seeds.astype(np.int64)), rule, scratches, tables
    )
