"""The tables of the model, which grow as the detector makes new candidates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from jointtrack.core.threads import map_threads
from jointtrack.detect.candidates import Origin
from jointtrack.joint.features import Appearance
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import Potentials
from jointtrack.joint.problem import FIRST, MOTION_TERMS, NONE, SECOND, SOURCE, Problem

_BATCH = 2**15  # variables whose features are in memory at once


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // size + 1)


def transitions(appearance: Appearance, since: int, limits: Limits) -> Iterator[tuple[str, np.ndarray]]:
    """Batches of those that involve a candidate from `since` on: their kind, and their candidates."""
    links = appearance.links(since, limits)
    for batch in _batches(links, _BATCH):
        yield "link", batch
    if limits.divisions:
        may_divide = np.zeros(len(appearance.frame), bool)
        may_divide[appearance.linkable(since)] = may_divide[links[:, SOURCE]] = True
        for mothers in _batches(np.flatnonzero(may_divide), 4 * _BATCH // limits.divisions):
            yield "division", appearance.divisions(mothers, since, limits)


def unlinked(appearance: Appearance, energy: np.ndarray) -> Problem:
    """The choice among the candidates, with no transitions."""
    candidates, pieces = appearance.candidates, appearance.candidates.pieces
    return Problem(
        places=np.column_stack(
            [pieces.frame, appearance.aligned(pieces.frame, pieces.centroid * candidates.spacing)]
        ),
        members=candidates.members.copy(),
        frame=candidates.frame,
        position=appearance.position,
        profile=appearance.profile(1),
        transitions=np.zeros((0, 3), np.int32),
        cell_energy=energy,
        transition_energy=np.zeros(0, np.float32),
        motion=np.zeros(MOTION_TERMS),
        reach=0,
    )


class Graph:
    """Rows are only ever added, so a state stays valid.

    Attributes:
        own: Each cell's energy without the costs of a track's ends.
        relief: What has been taken off that, so that the tracker can overrule the detector.
    """

    def __init__(
        self,
        appearance: Appearance,
        potentials: Potentials,
        limits: Limits,
        dearest: float = np.inf,
        known: np.ndarray | None = None,
    ) -> None:
        """`known` is the `own` of each candidate so far, from an earlier graph of more of the movie."""
        self._dearest, self._known = dearest, known
        self.appearance, self.potentials, self.limits = appearance, potentials, limits
        self.candidates = appearance.candidates
        self.transitions = np.zeros((0, 3), np.int32)
        self.cell_energy, self.transition_energy, self.own, self.relief = np.zeros((4, 0), np.float32)
        self._best_link = np.zeros(0, np.float32)  # likewise without those costs

    @property
    def hopeless(self) -> np.ndarray:
        """The detector's candidates that cost more than `dearest`. They get no transitions."""
        return (self.own > self._dearest) & (self.candidates.origin <= Origin.ALTERNATIVE)

    def _score(self, batch: tuple[str, np.ndarray]) -> np.ndarray:
        evidence = self.potentials.evidence(batch[0], self.appearance, batch[1])
        energy = self.potentials(batch[0], evidence)
        return torch.stack([energy, energy - self.potentials.end_costs(evidence)]).cpu().numpy()

    def _add_cells(self) -> None:
        new = np.arange(len(self.own), len(self.candidates))[:, None]
        scored = np.hstack(map_threads(self._score, [("cell", ids) for ids in _batches(new, _BATCH)]))
        if self._known is not None and not len(self.own):
            scored += self._known - scored[1]
        self.cell_energy, self.own = np.hstack([[self.cell_energy, self.own], scored])
        self.relief, self._best_link = np.pad([self.relief, self._best_link], [(0, 0), (0, len(new))])

    def _add_transitions(self, since: int) -> None:
        batches = list(transitions(self.appearance, since, self.limits))
        rows, energies = [self.transitions], [self.transition_energy]
        for (kind, ids), (energy, own) in zip(batches, map_threads(self._score, batches), strict=True):
            for end in ids.T[:2] if kind == "link" else ():
                np.minimum.at(self._best_link, end, own)
            useful = energy < 0  # or it is worse than leaving its ends loose
            rows.append(ids.compress(useful, axis=0))
            energies.append(energy[useful])
        self.transitions, self.transition_energy = np.concatenate(rows), np.concatenate(energies)

    def _overrule(self, since: int, cut_price: np.ndarray, join_price: float) -> None:
        """Let a cut or a join cost its price per frame, with the link that it gains or loses.

        A detector that errs does so confidently and in frame after frame, which would outweigh any break in a
        track. New cells count as linking no worse than the old, so a cut that links badly costs more.
        """
        new = since + np.flatnonzero(self.candidates.replaces[since:, 0] != NONE)
        old = self.candidates.replaces[new]
        is_cut = old[:, 1] == NONE
        price = np.where(is_cut, cut_price[old[:, 0]], join_price)
        worth = np.append(self.own + self._best_link, 0)[old].sum(axis=1) + price
        old_link = np.append(self._best_link, 0)[old].sum(axis=1) / (2 - is_cut)
        relief = self.own[new] - worth / (1 + is_cut) + np.minimum(self._best_link[new], old_link)
        self.relief[new] = np.where(is_cut, relief, relief.clip(min=0))
        # A search copies a cell's shape, so its link would be perfect whether or not anything is there.
        found = since + np.flatnonzero(self.candidates.origin[since:] == Origin.FAINT)
        if len(found) and len(linked := self._best_link[:since][self._best_link[:since] < 0]):
            usual = np.median(linked)
            self.relief[found] = (self._best_link[found] - usual).clip(max=0)
        self.own[since:] -= self.relief[since:]
        self.cell_energy[since:] -= self.relief[since:]

    def update(self, cut_price: np.ndarray | None = None) -> Problem:
        """Take in the new candidates, given a price for cutting each earlier one."""
        since, settings = len(self.own), self.potentials.settings
        if since:
            self.appearance = self.appearance.renewed()
        self._add_cells()
        self.appearance.rule_out(self.hopeless)
        self._add_transitions(since)
        if cut_price is not None and settings.overruling:
            self._overrule(since, cut_price, settings.overruling["join"])
        return self.problem()

    def require(self, wanted: np.ndarray) -> np.ndarray:
        """The rows of these transitions, whose sources differ. Any that the caps left out are added."""
        targets = np.full((len(self.own), 2), NONE)
        targets[wanted[:, SOURCE]] = np.sort(wanted[:, FIRST:])
        is_wanted = (np.sort(self.transitions[:, FIRST:]) == targets[self.transitions[:, SOURCE]]).all(axis=1)
        missing = wanted[~np.isin(wanted[:, SOURCE], self.transitions[is_wanted, SOURCE])]
        is_link = missing[:, SECOND] == NONE
        batches = [("link", missing[is_link]), ("division", missing[~is_link])]
        for (_, ids), (energy, _) in zip(batches, map_threads(self._score, batches), strict=True):
            self.transitions = np.concatenate([self.transitions, ids])
            self.transition_energy = np.append(self.transition_energy, energy)
        return np.flatnonzero(np.append(is_wanted, np.ones(len(missing), bool)))

    def problem(self) -> Problem:
        settings = self.potentials.settings
        return replace(
            unlinked(self.appearance, self.cell_energy),
            profile=self.appearance.profile(settings.sectors),
            transitions=self.transitions,
            transition_energy=self.transition_energy,
            motion=self.potentials.motion_weights().detach().double().cpu().numpy(),
            reach=settings.tracklet // 2,
        )
