"""From chosen candidates to masks at the movie's resolution. Outlines are settled after the cells are."""

import math
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from jointtrack.detect.candidates import Candidates, incidence
from jointtrack.detect.growth import INSIDE, settle
from jointtrack.detect.maps import LOGIT_STEP, level_of
from jointtrack.detect.runs import RUN, Runs, as_volumes
from jointtrack.sampling.kernel import Kernel, jitable

_SURE = 0.87  # the foreground probability of a typical pixel in a cell that is beyond doubt
_SMALL = -0.4  # the log size, in typical cells, below which a cell is small
# The logits by which a limit falls: per logit of doubt, and per e-fold of size that a cell lacks.
_FOR_DOUBT, _BELOW_USUAL, _BELOW_TRACK = 0.6, 1.5, 3.3
_USUAL_WIDTH = 15  # working pixels across a cell for which _BELOW_TRACK holds
_MOST_GROWTH = 0.3  # cell diameters

# Where a pixel of the movie lies along an axis of the maps: the nearest, and the two to interpolate between.
SAMPLE = np.dtype([("nearest", "i4"), ("low", "i4"), ("high", "i4"), ("share", "f8")], align=True)


def _samples(coarse: int, fine: int) -> np.ndarray:
    place = ((np.arange(fine) + 0.5) * coarse / fine - 0.5).clip(0, coarse - 1)
    fields = [(2 * np.arange(fine) + 1) * coarse // (2 * fine), np.floor(place), np.ceil(place), place % 1]
    return np.rec.fromarrays(fields, dtype=SAMPLE).view(np.ndarray)


@jitable
def _along(line: Any, x: Any) -> float:
    return line[x.low] * (1 - x.share) + line[x.high] * x.share


@jitable
def _within(plane: Any, y: Any, x: Any) -> float:
    return _along(plane[y.low], x) * (1 - y.share) + _along(plane[y.high], x) * y.share


@Kernel
def trace(
    row: int,
    coarse: Any,
    starts: Any,
    margins: Any,
    slices: Any,
    rows: Any,
    columns: Any,
    cursor: Any,
    runs: Any,
) -> None:
    """The runs of a row of the movie: the parts of the nearest coarse runs whose margin is inside."""
    t, z, y = row // (len(slices) * len(rows)), slices[row // len(rows) % len(slices)], rows[row % len(rows)]
    _, depth, height, width = margins.shape
    source, label, stop = (t * depth + z.nearest) * height + y.nearest, 0, 0
    for at in range(starts[source], starts[source + 1]):
        run = coarse[at]
        for x in range(
            run.start * len(columns) // width, min(run.stop * len(columns) // width + 1, len(columns))
        ):
            if not run.start <= columns[x].nearest < run.stop:
                continue
            level = _within(margins[t, z.low], y, columns[x])
            if z.share > 0:
                level += z.share * (_within(margins[t, z.high], y, columns[x]) - level)
            if level < INSIDE - 0.5:
                continue
            if x != stop or run.label != label:
                if len(runs):
                    new = runs[cursor[row]]
                    new.row, new.start, new.label = row, x, run.label
                cursor[row] += 1
            label, stop = run.label, x + 1
            if len(runs):
                runs[cursor[row] - 1].stop = stop


def fill_holes(runs: Runs) -> Runs:
    """Give each patch of background that only one cell surrounds, and no edge of the frame, to that cell."""
    left, right = runs.table[:-1], runs.table[1:]
    gap = np.flatnonzero((left["row"] == right["row"]) & (left["label"] == right["label"]))
    gaps = left[gap]
    gaps["start"], gaps["stop"] = left["stop"][gap], right["start"][gap]
    row, pixels = Runs(gaps, runs.shape).pixels(np.arange(len(gaps)))
    label, leaks, joins = gaps["label"][row], np.zeros(len(pixels), bool), [np.zeros((2, 0), int)]
    for axis, along in enumerate(np.unravel_index(pixels, runs.shape)):
        for step in (-1, 1) if axis and runs.shape[axis] > 1 else ():
            beside = pixels + step * np.prod(runs.shape[axis + 1 :], dtype=int)
            other = np.searchsorted(pixels, beside).clip(max=len(pixels) - 1)
            is_open = (pixels[other] == beside) & (label[other] == label)
            leaks |= (along + step) % (runs.shape[axis] + 1) == runs.shape[axis]
            leaks |= ~is_open & (runs.at(beside) != label)
            joins.append(np.stack([np.flatnonzero(is_open), other[is_open]]))
    one, other = np.concatenate(joins, axis=1)
    patch = connected_components(incidence(one, other, (len(pixels), len(pixels))))[1]
    is_hole = np.bincount(patch, leaks)[patch] == 0
    return runs.overwritten(pixels[is_hole], label[is_hole]) if is_hole.any() else runs


def _limits(
    candidates: Candidates, chosen: np.ndarray, around: np.ndarray, outline: float, leeway: float
) -> np.ndarray:
    """A map also doubts that there is a cell. Once there is one, a doubtful or small cell has more pixels."""
    level = candidates.sums["foreground"][chosen] / candidates.count[chosen]
    size = candidates.ndim * np.log(candidates.diameter[chosen] / candidates.unit)
    lack = np.where(around >= 0, size[around] - size[:, None], 0).clip(0, 1).sum(axis=1)
    # The more pixels a cell has, the less of a dip in its size is noise.
    lack *= min(candidates.unit / candidates.spacing[-1] / _USUAL_WIDTH, 3) / max(around.shape[1], 1)
    doubt = (level_of(_SURE) - level).clip(min=0) * LOGIT_STEP
    lower = (
        _FOR_DOUBT * doubt + _BELOW_USUAL * (_SMALL - size).clip(0, 2) + _BELOW_TRACK * lack * (1 + 2 * doubt)
    )
    return np.minimum(level_of(outline) - leeway * lower / LOGIT_STEP, level - 1 / LOGIT_STEP)


def draw_cells(
    candidates: Candidates,
    chosen: np.ndarray,
    around: np.ndarray,
    shape: tuple[int, ...],
    outline: float,
    leeway: float,
) -> Runs:
    """Frames of a shape, in which the chosen candidates count from 1.

    Args:
        around: For each, the places in `chosen` of some others in its track, or -1.
        outline, leeway: See `DetectorSettings`.
    """
    launcher, shape = candidates.launcher, (1, *shape)[-3:]
    number = np.zeros(len(candidates) + 1, np.int32)
    number[chosen] = np.arange(1, len(chosen) + 1)
    coarse = candidates.pieces.runs.relabelled(number[candidates.owners(chosen)])
    limits = np.append(0, _limits(candidates, chosen, around, outline, leeway))
    layers = math.ceil(leeway * _MOST_GROWTH * candidates.unit / candidates.spacing[-1])
    axes, parts = [launcher.put(axis) for axis in map(_samples, candidates.shape[1:], shape)], []
    for grown, margins in settle(coarse, as_volumes(candidates.maps.predicted[0]), limits, layers, launcher):
        tables = map(launcher.put, (grown.table, grown.row_starts))
        runs = launcher.collect(trace, len(margins) * shape[0] * shape[1], RUN, *tables, margins, *axes)
        parts.append(Runs(runs, (len(margins), *shape)))
    return fill_holes(Runs.joined(parts))
