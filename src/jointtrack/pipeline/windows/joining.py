"""From the windows' solutions to one of the whole movie."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jointtrack.core.sample import Sample
from jointtrack.detect.pieces import Pieces
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.correction.joint import JointSolver
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.correction.store import opened_state, write_state
from jointtrack.pipeline.windows.seam import Seam
from jointtrack.sampling.kernel import HOST

_SAMPLES = "samples"


@dataclass(frozen=True)
class Solved:
    """A window's solution, with frames counted from its start."""

    cells: Cells
    solver: JointSolver
    samples: list[Sample]

    def save(self, folder: Path) -> None:
        State(self.cells, 0, self.solver).save(folder)
        columns = _stacked([vars(sample) for sample in self.samples])
        columns["covariance"] = columns["covariance"].reshape(-1, len(self.cells.shape) ** 2)
        write_state(folder / _SAMPLES, {"lengths": [len(sample.frame) for sample in self.samples]}, columns)

    @classmethod
    def load(cls, folder: Path) -> "Solved":
        """Its maps stay on disk."""
        with opened_state(folder, lazily=True) as stored:
            state = State.unpacked(*stored)
        with opened_state(folder / _SAMPLES) as (plain, columns):
            ndim, ends = len(state.cells.shape), np.cumsum(plain["lengths"])[:-1]
            columns["covariance"] = columns["covariance"].reshape(-1, ndim, ndim)
            parts = zip(*(np.split(values, ends) for values in columns.values()), strict=True)
            assert isinstance(state.solver, JointSolver)
            return cls(state.cells, state.solver, [Sample(*part) for part in parts])

    def frames(self, kept: range, start: int) -> "Solved":
        """These frames alone. In the samples they count from `start`."""
        cells, (solver, candidate) = self.cells, self.solver.frames(kept)
        is_kept = np.isin(cells.frame, kept)
        part = replace(
            cells,
            objects=Pieces(cells.objects.runs.frames(kept.start, kept.stop).numbered()[0], HOST),
            predecessor=cells.lineage.select(is_kept).predecessor,
            columns=_rows(cells.columns | {"candidate": candidate[cells.columns["candidate"]]}, is_kept),
            light=_rows(cells.light, is_kept),
        )
        samples = [Sample(**_rows(vars(sample), np.isin(sample.frame, kept))) for sample in self.samples]
        return Solved(part, solver, [replace(s, frame=s.frame + start - kept.start) for s in samples])


def _rows(columns: dict[str, np.ndarray], is_kept: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[is_kept] for name, values in columns.items()}


def _stacked(tables: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _shares(folders: dict[range, Path], max_gap: int) -> Iterator[tuple[Solved, np.ndarray]]:
    """Each window's own frames, and its links to the next as (sources, targets), counted from its end."""
    (window, folder), *rest = folders.items()
    solved, first = Solved.load(folder), 0
    for following, folder in rest:
        later = Solved.load(folder)
        seam = Seam(solved.cells, later.cells, following.start - window.start, max_gap)
        (source, target), stop = seam.links(), seam.shift + seam.frame
        links = source - (solved.cells.frame < stop).sum(), target - (later.cells.frame < seam.frame).sum()
        yield solved.frames(range(first, stop), window.start + first), np.stack(links)
        window, solved, first = following, later, seam.frame
    yield solved.frames(range(first, len(window)), window.start + first), np.zeros((2, 0), int)


def joined(folders: dict[range, Path], border: int, max_gap: int) -> Tracked:
    """Ids are given only now, so they know nothing of the windows."""
    shares, seams = zip(*_shares(folders, max_gap), strict=True)
    parts, solvers = [share.cells for share in shares], [share.solver for share in shares]
    counts = [len(part) for part in parts]

    def counted_on(numbers: np.ndarray, lengths: list[int]) -> np.ndarray:
        return np.where(numbers < 0, -1, numbers + np.repeat(np.cumsum([0, *lengths[:-1]]), counts))

    predecessor = counted_on(np.concatenate([part.predecessor for part in parts]), counts)
    for (source, target), end in zip(seams, np.cumsum(counts), strict=True):
        predecessor[target + end] = source + end
    columns = _stacked([part.columns for part in parts])
    columns["candidate"] = counted_on(columns["candidate"], [len(solver.own) for solver in solvers])
    columns |= dict.fromkeys(("track", "family", "label"), np.zeros(len(predecessor), np.int64))
    cells = replace(
        parts[0],
        objects=Pieces.joined([part.objects for part in parts]),
        predecessor=predecessor,
        columns=columns,
        light=_stacked([part.light for part in parts]),
    )
    alike = zip(*(share.samples for share in shares), strict=True)
    samples = [Sample(**_stacked([vars(part) for part in sample])) for sample in alike]
    tracked = State(cells, border, JointSolver.joined(solvers)).finished().tracked()
    return replace(tracked, samples=lambda: samples)
