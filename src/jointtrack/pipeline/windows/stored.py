"""A finished window on disk: a state/ of its own, and its samples."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jointtrack.core.backend import release_memory
from jointtrack.core.sample import Sample
from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.correction.joint import JointSolver
from jointtrack.pipeline.correction.scope import Scope
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.correction.store import Arrays, opened_state, write_state

_SAMPLES = "samples"


def rows(columns: Arrays, is_kept: np.ndarray) -> Arrays:
    return {name: values[is_kept] for name, values in columns.items()}


def stacked(tables: list[Arrays]) -> Arrays:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def write_window(folder: Path, state: State, samples: list[Sample], warnings: list[str]) -> None:
    state.save(folder, briefly=True)
    columns = stacked([vars(sample) for sample in samples])
    plain = {"lengths": [len(sample.frame) for sample in samples], "warnings": warnings}
    write_state(folder / _SAMPLES, plain, columns, briefly=True)


def read_window(folder: Path, is_own: bool = True) -> tuple[Cells, Any]:
    """Its cells and its solver. For `is_own`, see `opened_state`."""
    with opened_state(folder, is_own) as stored:
        state = State.unpacked(*stored)
    return state.cells, state.solver


def read_samples(folder: Path) -> list[Sample]:
    with opened_state(folder / _SAMPLES) as (plain, columns):
        ends = np.cumsum(plain["lengths"])[:-1]
        parts = zip(*(np.split(np.asarray(values), ends) for values in columns.values()), strict=True)
        return [Sample(*part) for part in parts]


def read_warnings(folder: Path) -> list[str]:
    """Those that the run had given by the end of this window."""
    with opened_state(folder / _SAMPLES) as (plain, _):
        return plain["warnings"]


@dataclass(frozen=True)
class Share:
    """The frames that the result takes from a window, which counts them from its own `start`."""

    folder: Path
    start: int
    frames: range

    def samples(self) -> list[Arrays]:
        own = [Sample(**rows(vars(s), np.isin(s.frame, self.frames))) for s in read_samples(self.folder)]
        return [vars(replace(sample, frame=sample.frame + self.start)) for sample in own]


@dataclass(frozen=True)
class StoredWindows:
    """Stands in for the solver of the whole movie, which is larger than the cells and seldom needed."""

    name: ClassVar[str] = JointSolver.name

    shares: tuple[Share, ...]

    def samples(self) -> list[Sample]:
        alike = zip(*(share.samples() for share in self.shares), strict=True)
        return [Sample(**stacked(list(parts))) for parts in alike]

    def _joined(self) -> JointSolver:
        parts = []
        for share in self.shares:
            parts.append(read_window(share.folder)[1].frames(share.frames))
            release_memory()
        return JointSolver.joined(parts)

    _held = cached_property(_joined)

    def evidence(self, t: int, shape: tuple[int, ...]) -> np.ndarray:
        return self._held.evidence(t, shape)

    def solve(self, scope: Scope) -> Cells:
        return self._held.solve(scope)

    def packed(self) -> tuple[dict[str, Any], Arrays]:
        return (self._held if "_held" in vars(self) else self._joined()).packed()
