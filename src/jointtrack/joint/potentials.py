"""From the evidence about each variable to its energy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jointtrack.core.errors import InputError
from jointtrack.detect.candidates import Origin
from jointtrack.joint.features import Appearance, Variables, features
from jointtrack.joint.terms import GaussianTerm, terms

KINDS = {"cell": 1, "link": 2, "division": 3}  # and how many candidates a variable joins
COSTS = ("cell", "appear", "vanish", "gap", "division", "feedback")
_AT_THE_EDGE = 0.3  # of the cost of appearing or vanishing, for a cell that is half out of view


@dataclass(frozen=True)
class PotentialSettings:
    """
    Attributes:
        terms: A name in `terms`.
        features: A list of names for each of KINDS.
        costs: A value for each of COSTS. Learning starts from these, and from `motion_weight`.
        overruling: The most that it costs, per frame, to `cut` or `join` cells against the detector.
    """

    terms: str
    features: dict[str, list[str]]
    costs: dict[str, float]
    motion_weight: float
    overruling: dict[str, float]


class Evidence(NamedTuple):
    """About variables of one kind: their features, and how many of each of COSTS they are charged."""

    features: Tensor
    charges: Tensor


def _charges(kind: str, v: Variables) -> np.ndarray:
    """A cell pays for appearing and vanishing; a transition takes that back from the ends it joins."""
    candidates, frame = v.of.candidates, v.at(v.of.frame)
    inland = v.at(v.of.inland).clip(_AT_THE_EDGE, 1)
    appear, vanish = inland * (frame > 0), inland[0] * (frame[0] < len(candidates.labels) - 1)
    if kind == "cell":
        is_new = v.of_cell(candidates.origin) > Origin.ALTERNATIVE
        charged = {"cell": 1, "appear": appear[0], "vanish": vanish, "feedback": is_new}
    else:
        charged = {"appear": -appear[1:].sum(axis=0), "vanish": -vanish}
        charged |= {"gap": frame[1] - frame[0] - 1, "division": kind == "division"}
    columns = [np.broadcast_to(charged.get(cost, 0), len(v.ids)) for cost in COSTS]
    return np.stack(columns, axis=1, dtype=np.float32)


class Potentials(nn.Module):
    """With z a term's log-odds, and besides the costs that a variable is charged:

        cell:        E = −a z
        transition:  E = −b z − c log sigmoid(z)

    z alone would pay for extra tracks by their links, and log sigmoid(z) alone would never pay for a cell.
    """

    def __init__(self, settings: PotentialSettings) -> None:
        super().__init__()
        self.settings = settings
        if set(settings.features) != set(KINDS) or set(settings.costs) != set(COSTS):
            raise InputError(
                f"Potentials need features for {', '.join(KINDS)}, and costs for {', '.join(COSTS)}."
            )
        self.features = {kind: [features[name] for name in settings.features[kind]] for kind in KINDS}
        self.terms = nn.ModuleDict(
            {kind: terms[settings.terms](len(settings.features[kind])) for kind in KINDS}
        )
        self.motion = GaussianTerm(2)
        self.costs = nn.Parameter(torch.tensor([float(settings.costs[name]) for name in COSTS]))
        # a, b, c and the weight of motion
        self.weights = nn.Parameter(torch.tensor([1.0, 0.5, 0.5, settings.motion_weight]))

    def evidence(self, kind: str, appearance: Appearance, ids: np.ndarray) -> Evidence:
        variables = Variables(appearance, ids[:, : KINDS[kind]])
        values = np.stack([feature(variables) for feature in self.features[kind]], 1, dtype=np.float32)
        arrays = values, _charges(kind, variables)
        return Evidence(*(torch.from_numpy(array).to(self.costs.device) for array in arrays))

    def forward(self, kind: str, evidence: Evidence) -> Tensor:
        """Energies, shape (variables,). Lower is more likely."""
        a, b, c, _ = self.weights
        z = self.terms[kind](evidence.features)
        if kind == "cell":
            # The network missed these cells, so its maps must not be what rules them out.
            is_new = evidence.charges[:, COSTS.index("feedback")] > 0
            energy = -a * torch.where(is_new, z.clamp(min=0), z)
        else:
            energy = -b * z - c * functional.logsigmoid(z)
        return energy + evidence.charges @ self.costs

    def end_costs(self, evidence: Evidence) -> Tensor:
        """The part of the energies that is for appearing and vanishing."""
        ends = slice(COSTS.index("appear"), COSTS.index("vanish") + 1)
        return evidence.charges[:, ends] @ self.costs[ends]

    def motion_weights(self) -> Tensor:
        """For `problem.motion_basis`."""
        return -self.weights[3] * self.motion.polynomial()
