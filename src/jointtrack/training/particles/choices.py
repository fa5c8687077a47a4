"""The choices that the sampler faces, with what each would do to the energy and to the loss."""

from dataclasses import astuple, dataclass, fields, replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from jointtrack.analysis.particle_scores import best_pairing, near_pairs
from jointtrack.core.groups import expand
from jointtrack.particles.graph import AFTER, BEFORE, NONE
from jointtrack.particles.model import Weights
from jointtrack.particles.potentials import Problem
from jointtrack.particles.sampler import crowding

_GATE = 3.0  # px between a point and the true particle that it stands for
_NOTHING = Weights(*[0.0] * len(fields(Weights)))


@dataclass(frozen=True)
class Choices:
    """Cut-swap proposals. Those for the successor of one point form a step, which may also change nothing.

    Attributes:
        features: Shape (proposals, weights): how much a unit of each weight raises the log-weight.
        gain: The decrease of the loss.
    """

    features: Tensor
    gain: Tensor
    step: Tensor
    count: int

    def to(self, device: torch.device) -> "Choices":
        return Choices(self.features.to(device), self.gain.to(device), self.step.to(device), self.count)


class Judge:
    """The loss counts points that are wrongly on or off, and links that are wrong or missing."""

    def __init__(self, problem: Problem, truth: pd.DataFrame, spacing: tuple[float, ...]) -> None:
        self.problem, points = problem, problem.points.moved(-problem.offset)
        nodes, ports, _ = problem.on_host()
        self.nodes, self.ports, self.rivals = nodes.copy(), ports.copy(), crowding(problem)
        position = dict(zip("zyx"[-points.ndim :], (points.position / spacing).T, strict=True))
        ours, theirs, distance = near_pairs(pd.DataFrame({"frame": points.frame, **position}), truth, _GATE)
        paired = best_pairing(sparse.csr_array((_GATE - distance, (ours, theirs)), (len(points), len(truth))))
        track = np.append(pd.factorize(truth["track_id"])[0], NONE)[paired]
        order = np.lexsort((points.frame, track))
        follows = np.flatnonzero((np.diff(track[order]) == 0) & (track[order][1:] != NONE))
        true = np.full((len(points), 2), NONE)
        true[order[follows], AFTER], true[order[follows + 1], BEFORE] = order[follows + 1], order[follows]

        counts = np.diff(nodes["first"], axis=1)
        node, within = expand(counts.prod(axis=1))
        pair = nodes["first"][node, :2] + np.column_stack(np.divmod(within, counts[node, AFTER]))
        other = ports["other"][pair]
        wrong = (other != true[node]) * ((other != NONE).astype(int) + (true[node] != NONE))
        self.loss = ((within > 0) != (track[node] != NONE)) + wrong.sum(axis=1) / 2  # a link has two ends

        def table(weights: Weights) -> np.ndarray:
            problem.weigh(weights)
            return problem.on_host().table.copy()

        units = [replace(_NOTHING, **{field.name: 1.0}) for field in fields(Weights)]
        self.base = table(_NOTHING)
        self.features = np.column_stack([table(unit) - self.base for unit in units])

    def _ports_in_use(self, used: np.ndarray) -> np.ndarray:
        ports, outlets, current = self.ports, self.problem.outlets, self.nodes["first"][:, :2].copy()
        for port in (outlets[used], ports["twin"][outlets[used]]):
            current[ports["node"][port], ports["side"][port]] = port
        return current

    def energy(self, used: np.ndarray, weights: Weights) -> float:
        """Minus the log-weight of the state with these links in use."""
        first = self.nodes["first"]
        within = self._ports_in_use(used) - first[:, :2]
        entries = self.nodes["table"] + within[:, 0] * (first[:, 2] - first[:, 1]) + within[:, 1]
        own, is_on = self.base[entries] + self.features[entries] @ astuple(weights), within.any(axis=1)
        return -float(own.sum() + weights.crowding * (self.rivals @ is_on)[is_on].sum() / 2)

    def choices(self, used: np.ndarray) -> Choices:
        """At the state with these links in use. The last feature is the part that no weight scales."""
        nodes, ports, outlets = self.nodes, self.ports, self.problem.outlets
        none, current = nodes["first"][:, :2], self._ports_in_use(used)
        # The anchor leaves `lost` for `won`, whose `rival` takes `lost` if it can, and else ends.
        new = np.flatnonzero(
            (ports["side"] == AFTER) & (current[ports["node"], AFTER] != np.arange(len(ports)))
        )
        anchor, won = ports["node"][new], ports["other"][new]
        lost = ports["other"][current[anchor, AFTER]]
        rival = np.where(won == NONE, NONE, ports["other"][current[won, BEFORE]])
        links = self.problem.links
        outlet = sparse.csr_array((outlets, (links.source, links.target)), (len(nodes) + 1,) * 2)
        crossing = outlet[rival, lost] if len(new) else new
        ends = np.column_stack([anchor, won, rival, lost])
        changed = current[ends]
        changed[:, 0, AFTER], changed[:, 1, BEFORE] = new, ports["twin"][new]
        changed[:, 2, AFTER] = np.where(crossing > 0, crossing, none[rival, AFTER])
        changed[:, 3, BEFORE] = np.where(crossing > 0, ports["twin"][crossing], none[lost, BEFORE])
        skips = (rival == lost) & (lost != NONE)  # one point loses both its links
        changed[skips, 2, BEFORE], ends[skips, 3] = none[lost[skips], BEFORE], NONE

        def entry(pair: np.ndarray) -> np.ndarray:
            within = pair - none[ends]
            width = nodes["first"][ends, 2] - nodes["first"][ends, 1]
            return np.where(ends == NONE, 0, nodes["table"][ends] + within[..., 0] * width + within[..., 1])

        after, before = entry(changed), entry(current[ends])
        features = np.column_stack([self.features, self.base])
        change = (features[after] - features[before]).sum(axis=1)
        is_on = (current != none).any(axis=1)
        switched = ((changed != none[ends]).any(axis=2).astype(int) - is_on[ends]) * (ends != NONE)
        change[:, len(astuple(_NOTHING)) - 1] = (switched * (self.rivals @ is_on)[ends]).sum(axis=1)
        gain = (self.loss[before] - self.loss[after]).sum(axis=1)
        steps, step = np.unique(anchor, return_inverse=True)
        return Choices(
            torch.tensor(change).float(), torch.tensor(gain).float(), torch.tensor(step), len(steps)
        )
