"""Calibrated probabilities for a solution's cells, links and divisions.

The samples show only the model's own doubt, and most errors are ones that the model is sure of. So a small
network for each probability weighs that doubt against other clues, learned from the tracker's own errors.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from jointtrack.core.lineage import Lineage
from jointtrack.core.threads import map_threads
from jointtrack.joint.decode import Marginals
from jointtrack.joint.features import Variables, features
from jointtrack.joint.graph import Graph
from jointtrack.joint.problem import NONE, SECOND, SOURCE, State, arrivals
from jointtrack.joint.terms import NeuralTerm

PROBABILITIES = ("p_object", "p_link", "p_division")
FROM_THE_MAPS = ("energy", "energy_around", "foreground", "contact", "contact_height", "seam_depth")
_HORIZON = 6  # frames along a track within which its breaks and divisions are a clue
_SURE = 12.0  # a slack beyond which nothing more is told


@dataclass(frozen=True)
class ConfidenceSettings:
    """For each of PROBABILITIES, the names of its clues."""

    clues: dict[str, list[str]]


class Confidence(nn.Module):
    def __init__(self, settings: ConfidenceSettings) -> None:
        super().__init__()
        self.settings = settings
        self.terms = nn.ModuleDict(
            {name: NeuralTerm(len(clues), 16) for name, clues in settings.clues.items()}
        )

    def evidence(self, name: str, clues: dict[str, np.ndarray]) -> Tensor:
        return torch.from_numpy(
            np.stack([clues[clue] for clue in self.settings.clues[name]], dtype=np.float32).T
        )

    @torch.no_grad()
    def forward(self, clues: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        device = next(self.parameters()).device

        def chances(name: str) -> np.ndarray:
            return self.terms[name](self.evidence(name, clues).to(device)).sigmoid().cpu().numpy()

        return dict(zip(self.terms, map_threads(chances, self.terms), strict=True))


def _nearness(step: np.ndarray, is_event: np.ndarray) -> np.ndarray:
    """1 at an event, and less with each `step` that it takes to get to one."""
    nearness = np.append(is_event, 0).astype(np.float32)
    for _ in range(_HORIZON):
        nearness[:-1] = np.maximum(nearness[:-1], nearness.take(step) - np.float32(1 / _HORIZON))
    return nearness[:-1]


def gather_clues(
    graph: Graph, state: State, cells: np.ndarray, lineage: Lineage, chances: Marginals, slack: np.ndarray
) -> dict[str, np.ndarray]:
    """A value per node under each name; NaN where it cannot be had. PROBABILITIES are the raw frequencies.

    Args:
        cells: The candidate of each node.
        slack: The chain's, at its mode.
    """
    candidates, nodes = graph.candidates, len(cells)
    active, energy = graph.transitions[state.transitions], graph.transition_energy[state.transitions]
    row, target = arrivals(active)
    into, out, best_division = np.zeros((3, len(candidates)), np.float32)
    into[target], out[active[:, SOURCE]] = energy[row], energy
    divisions = np.flatnonzero(graph.transitions[:, SECOND] != NONE)
    np.minimum.at(best_division, graph.transitions[divisions, SOURCE], graph.transition_energy[divisions])
    descends = np.full(len(candidates), np.nan)
    descends[target] = chances.descends[state.transitions][active[:, 1:] != NONE]

    members = candidates.members
    relink, reshape = slack[members.indices[members.indptr[cells]]].clip(max=_SURE).T
    before, after = lineage.around(1).T
    is_mother, is_daughter, has_source = (
        lineage.is_division(),
        lineage.is_daughter(),
        lineage.predecessor >= 0,
    )
    begins = _nearness(lineage.predecessor, ~has_source & (lineage.frame > 0))
    ends = _nearness(after, (after == NONE) & ~is_mother & (lineage.frame < candidates.shape[0] - 1))
    daughters_end = np.zeros(nodes, np.float32)
    np.maximum.at(daughters_end, lineage.predecessor[is_daughter], ends[is_daughter])

    def beside(values: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(other == NONE, values, values[other])

    variables = Variables(graph.appearance, cells[:, None])
    shape = {
        name: features[name](variables) for name in ("size", "elongation", "ellipticity", *FROM_THE_MAPS[2:])
    }
    own, size = graph.own[cells] + 0 * shape["foreground"], shape["size"]
    return shape | {
        "p_object": chances.cell[cells],
        "p_link": descends[cells],
        "p_division": chances.divides[cells],
        "energy": own,
        "energy_around": (beside(own, before) + beside(own, after)) / 2,
        "size_around": size - (beside(size, before) + beside(size, after)) / 2,
        "link_in": into[cells],
        "link_out": out[cells],
        "division_margin": (best_division[cells] - out[cells]).clip(max=_SURE),
        "relink_slack": relink,
        "source_slack": beside(relink, lineage.predecessor),
        "reshape_slack": reshape,
        "begins": begins,
        "ends": ends,
        "born": _nearness(before, is_daughter),
        "divides": _nearness(after, is_mother),
        "is_mother": is_mother,
        "is_daughter": is_daughter,
        "daughters_end": daughters_end,
        "follows_gap": lineage.follows_gap(),
    }
