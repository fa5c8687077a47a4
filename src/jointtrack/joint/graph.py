"""The tables of the model, which grow as the detector makes new candidates."""

from collections.abc import Iterator

import numpy as np
import torch

from jointtrack.core.threads import map_threads
from jointtrack.detect.candidates import Candidates
from jointtrack.joint.features import Appearance
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import Potentials
from jointtrack.joint.problem import NONE, SOURCE, Problem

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
    """Rows are only ever added, so a state stays valid.

    Attributes:
        relief: What is taken off each cell's energy so that the tracker can overrule the detector.
    """

    def __init__(self, candidates: Candidates, potentials: Potentials, limits: Limits) -> None:
        self.candidates, self.potentials, self.limits = candidates, potentials, limits
        self.transitions = np.zeros((0, 3), np.int32)
        self.cell_energy, self.transition_energy, self.relief = np.zeros((3, 0), np.float32)
        # For each cell, its own energy and that of its best link, both without the costs of a track's ends.
        self._own, self._best_link = np.zeros((2, 0), np.float32)

    def _overrule(self, since: int) -> None:
        """Let a cut or a join cost at most `overruling` per frame, with the link that it gains or loses.

        A detector that errs does so confidently and in frame after frame, which would outweigh any break in a
        track. New cells count as linking no worse than the old, so a cut that links badly costs more.
        """
        new = since + np.flatnonzero(self.candidates.replaces[since:, 0] != NONE)
        old = self.candidates.replaces[new]
        is_cut = old[:, 1] == NONE
        price = np.where(is_cut, *(self.potentials.settings.overruling[change] for change in ("cut", "join")))
        worth = np.append(self._own + self._best_link, 0)[old].sum(axis=1) + price
        old_link = np.append(self._best_link, 0)[old].sum(axis=1) / (2 - is_cut)
        ceiling = worth / (1 + is_cut) - np.minimum(self._best_link[new], old_link)
        self.relief[new] = (self._own[new] - ceiling).clip(min=0)
        self._own[new] -= self.relief[new]
        self.cell_energy[new] -= self.relief[new]

    def update(self) -> Problem:
        """Take in the candidates that are new since the last call."""
        candidates, appearance, since = self.candidates, Appearance(self.candidates), len(self.cell_energy)
        batches = list(variables(appearance, since, self.limits))

        def score(batch: tuple[str, np.ndarray]) -> np.ndarray:
            evidence = self.potentials.evidence(batch[0], appearance, batch[1])
            energy = self.potentials(batch[0], evidence)
            return torch.stack([energy, energy - self.potentials.end_costs(evidence)]).cpu().numpy()

        self.cell_energy, self.relief, self._own, self._best_link = (
            np.pad(column, (0, len(candidates) - since))
            for column in (self.cell_energy, self.relief, self._own, self._best_link)
        )
        rows, energies = [self.transitions], [self.transition_energy]
        for (kind, ids), (energy, own) in zip(batches, map_threads(score, batches), strict=True):
            if kind == "cell":
                self.cell_energy[ids[:, 0]], self._own[ids[:, 0]] = energy, own
                continue
            if kind == "link":
                np.minimum.at(self._best_link, ids[:, :2].ravel(), own.repeat(2))
            useful = energy < 0  # or it is worse than leaving its ends loose
            rows.append(ids[useful])
            energies.append(energy[useful])
        self.transitions, self.transition_energy = np.concatenate(rows), np.concatenate(energies)
        self._overrule(since)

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
