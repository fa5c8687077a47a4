"""From the evidence about each variable to its energy."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, cast

import numpy as np
import torch
from annotated_types import Ge, Lt
from torch import Tensor, nn
from torch.nn import functional

from jointtrack.core.errors import InputError
from jointtrack.detect.candidates import Origin
from jointtrack.joint import context  # noqa: F401  (it adds its features)
from jointtrack.joint.features import Appearance, Variables, features
from jointtrack.joint.terms import GaussianTerm, Term, terms

KINDS = {"cell": 1, "link": 2, "division": 3}  # and how many candidates a variable joins
CUTS = ("cut", "parting")  # optional terms, for whether a cell holds two that collided, or two sisters
ALONE = "alone"  # an optional term that stands in for the cell's when each frame is decided by itself
COSTS = ("cell", "appear", "vanish", "gap", "division", "feedback", "foreground")
_LEANING = 0.25  # towards a cut, since two cells taken for one are the worse error
_LONGER_GAP = 0.2  # the power of a gap's length: a cell that is unseen once is often unseen again
_AT_THE_EDGE = 0.3  # of the cost of appearing or vanishing, for a cell that is half out of view


@dataclass(frozen=True)
class PotentialSettings:
    """
    Attributes:
        terms: A name in `terms`.
        features: A list of names for each of KINDS, and for any of CUTS and ALONE.
        costs: A value for each of COSTS. Learning starts from these, and from `motion_weight`.
        overruling: The most that it costs, per frame, to `cut` or `join` cells against the detector.
            If None, such cells are scored like any other.
        rejoin: Whether a join gets that price even where the cell term has turned the same union down.
        at_edge: The least foreground probability at which feedback finds a cell that may have left the field.
        alone: Added to the energy of ALONE's term. Without that term, (5.13) decides.
        ceiling: A cell's log-odds are at most this, plus twice its pixels' mean logit and its log size.
        tracklet: The frames that a motion term spans; 1 for none.
        sectors: The directions in which it compares shapes; 1 compares sizes.
    """

    terms: str
    features: dict[str, list[str]]
    costs: dict[str, float]
    motion_weight: float
    overruling: dict[str, float] | None
    alone: float = 0.0
    ceiling: float = 100.0
    tracklet: Literal[1, 3, 5] = 3
    sectors: Annotated[int, Ge(1)] = 1
    rejoin: bool = False
    at_edge: Annotated[float, Ge(0), Lt(1)] = 0.0


class Evidence(NamedTuple):
    """About variables of one kind: features, how many of each of COSTS they are charged, and a cap on z."""

    features: Tensor
    charges: Tensor
    ceiling: Tensor


def _charges(kind: str, v: Variables) -> np.ndarray:
    """A cell pays for appearing and vanishing; a transition takes that back from the ends it joins."""
    candidates, frame = v.of.candidates, v.at(v.of.frame)
    inland = v.at(v.of.inland).clip(_AT_THE_EDGE, 1)
    appear, vanish = inland[..., 0] * (frame > 0), inland[0, :, 1] * (frame[0] < candidates.shape[0] - 1)
    if kind == "cell":
        is_new = v.of_cell(candidates.origin) > Origin.ALTERNATIVE
        charged = {
            "cell": 1,
            "appear": appear[0],
            "vanish": vanish,
            "feedback": is_new,
            "foreground": features["mass"](v),
        }
    else:
        charged = {"appear": -appear[1:].sum(axis=0), "vanish": -vanish}
        missed = v.of.clear_frames[frame[1]] - v.of.clear_frames[frame[0] + 1]
        charged |= {"gap": missed**_LONGER_GAP, "division": kind == "division"}
    columns = [np.broadcast_to(charged.get(cost, 0), len(v.ids)) for cost in COSTS]
    return np.stack(columns, dtype=np.float32).T


class Potentials(nn.Module):
    """With z a term's log-odds, and besides the costs that a variable is charged:

        cell:        E = −a z
        transition:  E = −b z − c log sigmoid(z)

    z alone would pay for extra tracks by their links, and log sigmoid(z) alone would never pay for a cell.
    """

    def __init__(self, settings: PotentialSettings) -> None:
        super().__init__()
        self.settings = settings
        if set(settings.features).difference(CUTS, [ALONE]) != set(KINDS) or set(settings.costs) != set(
            COSTS
        ):
            raise InputError(
                f"Potentials need features for {', '.join(KINDS)}, and costs for {', '.join(COSTS)}."
            )
        self.features = {
            kind: [features[name] for name in names] for kind, names in settings.features.items() if names
        }
        self.terms = nn.ModuleDict(
            {kind: terms[settings.terms](len(used)) for kind, used in self.features.items()}
        )
        self.motion = GaussianTerm(2)
        self.costs = nn.Parameter(torch.tensor([float(settings.costs[name]) for name in COSTS]))
        # a, b, c and the weight of motion
        self.weights = nn.Parameter(torch.tensor([1.0, 0.45, 0.6, settings.motion_weight]))

    def _term(self, kind: str) -> Term:
        return cast(Term, self.terms[kind])

    def measure(self, kind: str, variables: Variables) -> Tensor:
        values = np.stack([feature(variables) for feature in self.features[kind]], dtype=np.float32)
        return torch.from_numpy(values.T).to(self.costs.device)

    def evidence(self, kind: str, appearance: Appearance, ids: np.ndarray) -> Evidence:
        variables = Variables(appearance, ids[:, : KINDS[kind]])
        charges = torch.from_numpy(_charges(kind, variables)).to(self.costs.device)
        ceiling = self._ceiling(variables) if kind == "cell" else np.zeros(0, np.float32)
        return Evidence(self.measure(kind, variables), charges, torch.from_numpy(ceiling).to(charges.device))

    def _ceiling(self, cells: Variables) -> np.ndarray:
        """A clean movie shows no false specks, and then a term may say anything about them."""
        ceiling = 2 * features["logit"](cells) + features["size"](cells) + self.settings.ceiling
        return np.nan_to_num(ceiling, nan=np.inf).astype(np.float32)

    @torch.no_grad()
    def price(self, kind: str, appearance: Appearance, grounds: np.ndarray) -> np.ndarray:
        """Of cuts of one of the kinds in CUTS: the log-odds that the cell is just one, less `_LEANING`.

        A track that ends in another cell says enough by itself, so such a cut costs at most `overruling`.
        """
        most = (self.settings.overruling or {}).get("cut", 0.0)
        if kind not in self.terms:
            return np.full(len(grounds), float(most))
        z = self._term(kind).log_odds(self.measure(kind, Variables(appearance, grounds)))
        return (-z - _LEANING).clip(max=most if kind == "cut" else None)

    def forward(self, kind: str, evidence: Evidence) -> Tensor:
        """Energies, shape (variables,). Lower is more likely."""
        a, b, c, _ = self.weights
        z = self.terms[kind](evidence.features)
        if kind == "cell":
            # The network missed cells from feedback, and the term has seen none, so neither has a say.
            is_new = (evidence.charges[:, COSTS.index("feedback")] > 0) & bool(self.settings.overruling)
            energy = -a * torch.where(is_new, 0, z.minimum(evidence.ceiling))
        else:
            energy = -b * z - c * functional.logsigmoid(z)
        return energy + evidence.charges @ self.costs

    @torch.no_grad()
    def alone(self, appearance: Appearance, cells: np.ndarray) -> np.ndarray:
        """The energies of cells when each frame is decided by itself."""
        variables, settings = Variables(appearance, cells[:, None]), self.settings
        z = self._term(ALONE).log_odds(self.measure(ALONE, variables)).clip(max=self._ceiling(variables))
        return settings.alone + settings.costs["foreground"] * features["mass"](variables) - z

    def end_costs(self, evidence: Evidence) -> Tensor:
        """The part of the energies that is for appearing and vanishing."""
        ends = slice(COSTS.index("appear"), COSTS.index("vanish") + 1)
        return evidence.charges[:, ends] @ self.costs[ends]

    def motion_weights(self) -> Tensor:
        """For `problem.motion_basis`."""
        return -self.weights[3] * self.motion.polynomial()
