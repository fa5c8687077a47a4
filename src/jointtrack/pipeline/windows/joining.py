"""From the windows' solutions to one of the whole movie."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jointtrack.core.backend import release_memory
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.correction.joint import JointSolver
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.windows.seam import Seam
from jointtrack.pipeline.windows.stored import Share, StoredWindows, read_window, rows, stacked
from jointtrack.sampling.kernel import HOST


@dataclass(frozen=True)
class _Part:
    """A window's share of the cells.

    Attributes:
        candidates: How many the solver has in those frames.
        onward: Shape (2, links): sources and targets in the next part, counted from the end of this one.
    """

    share: Share
    cells: Cells
    candidates: int
    onward: np.ndarray

    @classmethod
    def of(cls, share: Share, cells: Cells, solver: JointSolver, onward: np.ndarray) -> "_Part":
        is_kept, offered = np.isin(cells.frame, share.frames), solver.is_among(share.frames)
        runs = cells.objects.runs.frames(share.frames.start, share.frames.stop)
        candidate = (np.cumsum(offered) - 1)[cells.columns["candidate"]]
        own = replace(
            cells,
            objects=Pieces(runs.numbered()[0], HOST),
            predecessor=cells.lineage.select(is_kept).predecessor,
            columns=rows(cells.columns | {"candidate": candidate}, is_kept),
            light=rows(cells.light, is_kept),
        )
        return cls(share, own, int(offered.sum()), onward)


def _parts(folders: dict[range, Path], max_gap: int) -> Iterator[_Part]:
    (window, folder), *rest = folders.items()
    (cells, solver), first = read_window(folder), 0
    for following, place in rest:
        later, its_solver = read_window(place)
        seam = Seam(cells, later, following.start - window.start, max_gap)
        (source, target), stop = seam.links(), seam.shift + seam.frame
        onward = source - (cells.frame < stop).sum(), target - (later.frame < seam.frame).sum()
        yield _Part.of(Share(folder, window.start, range(first, stop)), cells, solver, np.stack(onward))
        window, folder, cells, solver, first = following, place, later, its_solver, seam.frame
        release_memory()
    yield _Part.of(
        Share(folder, window.start, range(first, len(window))), cells, solver, np.zeros((2, 0), int)
    )


def _counted_on(parts: list[np.ndarray], lengths: list[int]) -> np.ndarray:
    """From indices into each part, or -1, to indices into them all."""
    starts = np.cumsum([0, *lengths[:-1]])
    return np.concatenate([np.where(k < 0, -1, k + start) for k, start in zip(parts, starts, strict=True)])


def joined(folders: dict[range, Path], border: int, max_gap: int) -> Tracked:
    """Ids are given only now, so they know nothing of the windows."""
    parts = list(_parts(folders, max_gap))
    cells, stored = [part.cells for part in parts], StoredWindows(tuple(part.share for part in parts))
    counts, columns = [len(own) for own in cells], stacked([own.columns for own in cells])
    predecessor = _counted_on([own.predecessor for own in cells], counts)
    for part, end in zip(parts, np.cumsum(counts), strict=True):
        predecessor[part.onward[1] + end] = part.onward[0] + end
    candidates = [part.candidates for part in parts]
    columns["candidate"] = _counted_on([own.columns["candidate"] for own in cells], candidates)
    columns |= dict.fromkeys(("track", "family", "label"), np.zeros(len(predecessor), np.int64))
    objects = Pieces(Runs.counted_on([own.objects.runs for own in cells]), HOST)
    light = stacked([own.light for own in cells])
    whole = replace(cells[0], objects=objects, predecessor=predecessor, columns=columns, light=light)
    return replace(State(whole, border, stored).finished().tracked(), samples=stored.samples)
