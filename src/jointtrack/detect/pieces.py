"""Pieces: disjoint sets of pixels, each within one frame, and what can be added up over them."""

from functools import cached_property
from typing import Any

import numpy as np

from jointtrack.detect.runs import Runs, as_rows
from jointtrack.sampling.kernel import Kernel, Launcher, jitable

# A piece's box, and the ends of the chain of its runs. Vectors are (z, y, x).
PIECE = np.dtype(
    [("frame", "i4"), ("first", "i4"), ("last", "i4"), ("low", "i4", 3), ("high", "i4", 3)], align=True
)
COUNT, POSITION, PRODUCTS = 0, slice(1, 4), slice(4, 13)  # the columns of `moments`
TOTAL, SQUARES, PEAK = range(3)  # the columns of `levels`

# A stretch along which two pieces touch. Its pass is the highest point of the lower side.
CONTACT = np.dtype(
    [("one", "i4"), ("other", "i4"), ("faces", "f4"), ("distance", "f4"), ("saddle", "f4")], align=True
)


@jitable
def height(foreground: Any, distance: Any) -> Any:
    """What blobs are partitioned on. The foreground gives a slope where the distance is flat."""
    return 1.0 * distance + 0.125 * foreground


@Kernel
def gather(
    frame: int, runs: Any, starts: Any, depth: int, rows: int, pieces: Any, following: Any, moments: Any
) -> None:
    """Chain up the runs of each of a frame's pieces, and add up their moments."""
    for at in range(starts[frame], starts[frame + 1]):
        run = runs[at]
        piece, sums = pieces[run.label], moments[run.label]
        z, y = run.row // rows - frame * depth, run.row % rows
        low, high = (z, y, np.int64(run.start)), (z + 1, y + 1, np.int64(run.stop))
        is_first = sums[0] == 0
        if is_first:
            piece.frame, piece.first = frame, at
        else:
            following[piece.last] = at
        piece.last = at
        count, mean = float(run.stop - run.start), (float(z), float(y), (run.start + run.stop - 1) / 2)
        sums[0] += count
        sums[12] += count * (count * count - 1) / 12
        for a in range(3):
            piece.low[a] = low[a] if is_first else min(piece.low[a], low[a])
            piece.high[a] = max(piece.high[a], high[a])
            sums[1 + a] += count * mean[a]
            for b in range(3):
                sums[4 + 3 * a + b] += count * mean[a] * mean[b]


@Kernel
def add_levels(index: int, firsts: Any, runs: Any, following: Any, image: Any, levels: Any) -> None:
    at, total, squares, peak = firsts[index], 0.0, 0.0, 0.0
    while at >= 0:
        line = image[runs[at].row][runs[at].start : runs[at].stop]
        for x in range(len(line)):
            level = float(line[x])
            total, squares, peak = total + level, squares + level * level, level if level > peak else peak
        at = following[at]
    levels[index, TOTAL], levels[index, SQUARES], levels[index, PEAK] = total, squares, peak


@jitable
def _touch(one: Any, other: Any, foreground: Any, distance: Any, contact: Any) -> None:
    shift = 1 if one.row == other.row else 0
    contact.one, contact.other = one.label, other.label
    for x in range(max(one.start, other.start - shift), min(one.stop, other.stop)):
        here, there = distance[one.row, x], distance[other.row, x + shift]
        lower = min(height(foreground[one.row, x], here), height(foreground[other.row, x + shift], there))
        contact.faces += 1
        contact.distance += 0.5 * here + 0.5 * there
        contact.saddle = max(contact.saddle, lower)


@Kernel
def find_contacts(
    row: int,
    runs: Any,
    starts: Any,
    depth: int,
    rows: int,
    foreground: Any,
    distance: Any,
    cursor: Any,
    contacts: Any,
) -> None:
    """Those of a row's runs with the next along x, y and z."""
    for step in (0, 1 if row % rows + 1 < rows else -1, rows if row // rows % depth + 1 < depth else -1):
        if step < 0:
            continue
        here, there, reach = starts[row], starts[row + step] + (step == 0), 1 if step == 0 else 0
        while here < starts[row + 1] and there < starts[row + step + 1]:
            one, other = runs[here], runs[there]
            if one.label != other.label and max(one.start, other.start - reach) < min(one.stop, other.stop):
                if len(contacts):
                    _touch(one, other, foreground, distance, contacts[cursor[row]])
                cursor[row] += 1
            if step == 0:
                here, there = here + 1, there + 1
            elif one.stop < other.stop:
                here += 1
            else:
                there += 1


class Pieces:
    """The labels of some runs, which count through the movie. Piece 0 is the background, and empty.

    Attributes:
        table: A `PIECE` record for each.
        moments: Sums of 1, of (z, y, x) and of their products over its pixels.
        on_device: The table, the runs, and for each run the next of its piece, where kernels can reach them.
    """

    def __init__(self, runs: Runs, launcher: Launcher) -> None:
        self.runs, self.launcher, put = runs, launcher, launcher.put
        table = np.zeros(runs.table["label"].max(initial=0) + 1, PIECE)
        table["first"] = -1
        self.on_device = put(table), put(runs.table), put(np.full(len(runs.table), -1, np.int32))
        pieces, on_device, following = self.on_device
        moments, starts = put(np.zeros((len(table), 13))), put(runs.frame_starts)
        launcher.run(gather, runs.shape[0], on_device, starts, *runs.shape[1:3], pieces, following, moments)
        self.table, self.moments = launcher.get(pieces), launcher.get(moments)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def frame(self) -> np.ndarray:
        return np.ascontiguousarray(self.table["frame"])

    @cached_property
    def centroid(self) -> np.ndarray:
        return self.moments[:, POSITION] / self.moments[:, COUNT, None].clip(min=1)

    def levels(self, movie: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """The sum, sum of squares and peak of a movie's values in each piece; zero for those not `among`."""
        put = self.launcher.put
        firsts, levels = put(np.where(among, self.table["first"], -1)), put(np.zeros((len(self), 3)))
        self.launcher.run(add_levels, len(self), firsts, *self.on_device[1:], put(as_rows(movie)), levels)
        return self.launcher.get(levels)

    def contacts(self, foreground: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """`CONTACT` records; a pair of pieces may have many."""
        put, runs = self.launcher.put, self.runs
        layout = (self.on_device[1], put(runs.row_starts), *runs.shape[1:3])
        maps = (put(as_rows(foreground)), put(as_rows(distance)))
        return self.launcher.collect(find_contacts, len(runs.row_starts) - 1, CONTACT, *layout, *maps)
