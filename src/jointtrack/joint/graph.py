"""The tables of the model, which grow as the detector makes new candidates."""

from collections.abc import Iterator

import numpy as np

from jointtrack.core.threads import map_threads
from jointtrack.detect.candidates import Candidates
from jointtrack.joint.features import Appearance
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import Potentials
from jointtrack.joint.problem import SOURCE, Problem

_BATCH = 2**16  # variables whose features are in memory at once


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // size + 1)


def variables(appearance: Appearance, since: int, limits: Limits) -> Iterator[tuple[str, np.ndarray]]:
    """Batches of the variables that involve a candidate from `since` on: their kind, and their candidates."""
    new = np.arange(since, len(appearance.frame))
    for cells in _batches(new, _BATCH):
        yield "cell", cells[:, None]
    links = appearance.links(since, limits)
    for batch in _batches(links, _BATCH):
        yield "link", batch
    if limits.divisions:
        for mothers in _batches(np.union1d(new, links[:, SOURCE]), _BATCH // limits.divisions):
            yield "division", appearance.divisions(mothers, since, limits)


class Graph:
    """Rows are only ever added, so a state stays valid."""

    def __init__(self, candidates: Candidates, potentials: Potentials, limits: Limits) -> None:
        self.candidates, self.potentials, self.limits = candidates, potentials, limits
        self.transitions = np.zeros((0, 3), np.int32)
        self.cell_energy, self.transition_energy = np.zeros((2, 0), np.float32)

    def update(self) -> Problem:
        """Take in the candidates that are new since the last call."""
        candidates, appearance = self.candidates, Appearance(self.candidates)
        batches = list(variables(appearance, len(self.cell_energy), self.limits))

        def score(batch: tuple[str, np.ndarray]) -> np.ndarray:
            kind, ids = batch
            return self.potentials(kind, self.potentials.evidence(kind, appearance, ids)).cpu().numpy()

        for (kind, ids), energy in zip(batches, map_threads(score, batches), strict=True):
            if kind == "cell":
                self.cell_energy = np.append(self.cell_energy, energy)
            else:
                useful = energy < 0  # or it is worse than leaving its ends loose
                self.transitions = np.concatenate([self.transitions, ids[useful]])
                self.transition_energy = np.append(self.transition_energy, energy[useful])
        pieces = candidates.pieces
        centres = (pieces["low"] + pieces["high"]) / 2 * candidates.spacing / candidates.unit
        return Problem(
            places=np.column_stack([pieces["frame"], centres]),
            members=candidates.members.copy(),
            frame=candidates.frame,
            position=appearance.position.astype(np.float32),
            size=candidates.count.astype(np.float32),
            transitions=self.transitions,
            cell_energy=self.cell_energy,
            transition_energy=self.transition_energy,
            motion=self.potentials.motion_weights().detach().double().cpu().numpy(),
        )
