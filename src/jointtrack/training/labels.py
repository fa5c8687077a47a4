"""Labelled examples for the potentials' terms."""

from dataclasses import replace

import numpy as np
import torch

from jointtrack.core.lineage import follow
from jointtrack.joint.context import sisters_apart
from jointtrack.joint.features import Appearance, Variables
from jointtrack.joint.graph import transitions
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import ALONE, KINDS, Potentials
from jointtrack.joint.problem import FIRST, NONE, SECOND, SOURCE, linked_neighbours, motion_basis
from jointtrack.training.logistic import Examples
from jointtrack.training.matching import Matching

_FAR = 100.0  # cell diameters


def measured(
    kind: str, appearance: Appearance, ids: np.ndarray, on: np.ndarray, potentials: Potentials
) -> Examples:
    features = potentials.measure(kind, Variables(appearance, ids[:, : KINDS.get(kind)]))
    return Examples(features.cpu(), torch.from_numpy(on))


def labelled_cells(
    appearance: Appearance, matching: Matching, potentials: Potentials
) -> list[tuple[str, Examples]]:
    ids, on = np.argwhere(matching.is_known), matching.is_true[matching.is_known]
    kinds = [kind for kind in ("cell", ALONE) if kind in potentials.terms]
    return [(kind, measured(kind, appearance, ids, on, potentials)) for kind in kinds]


def _motion(appearance: Appearance, links: np.ndarray, on: np.ndarray, potentials: Potentials) -> Examples:
    """Each link, right or wrong, amid the true tracks of its ends."""
    reach, frame = max(potentials.settings.tracklet // 2, 1), appearance.frame
    before, after = linked_neighbours(links[on], len(frame))
    paths = follow(before, links[:, SOURCE], reach + 1)[::-1], follow(after, links[:, FIRST], reach)
    tracklets = np.concatenate(paths).T
    whole = (tracklets != NONE).all(axis=1)
    basis = motion_basis(
        tracklets[whole], frame, appearance.position, appearance.profile(potentials.settings.sectors)
    )
    return Examples(torch.from_numpy(basis[:, 1::2]).float(), torch.from_numpy(on[whole]))


def labelled(
    appearance: Appearance, matching: Matching, potentials: Potentials, limits: Limits
) -> tuple[list[tuple[str, Examples]], int]:
    """Batches of examples for each of KINDS and for motion, and how many true edges the tables hold.

    Transitions are learned between true cells only; among all candidates they would relearn what a cell is.
    """
    batches, right = labelled_cells(appearance, matching, potentials), []
    # Cells that lie far apart offer no wrong link within reach to learn from, so the reach is lifted.
    for kind, ids in transitions(appearance, 0, replace(limits, max_step=_FAR)):
        shown = np.append(matching.is_true, True)[ids].all(axis=1)
        if kind == "division" and appearance.candidates.maps.foreground is None:
            shown |= sisters_apart(Variables(appearance, ids)) < 0.5  # given masks keep their fragments
        ids = ids[shown]
        right.append((ids, matching.is_right(ids)))
        batches.append((kind, measured(kind, appearance, *right[-1], potentials)))

    ids, on = map(np.concatenate, zip(*right, strict=True))
    adjacent = appearance.frame[ids[:, FIRST]] - appearance.frame[ids[:, SOURCE]] == 1
    ids, on = ids[adjacent], on[adjacent]
    is_link = ids[:, SECOND] == NONE
    batches.append(("motion", _motion(appearance, ids[is_link], on[is_link], potentials)))
    kept = ids[on & (appearance.distance(ids[:, SOURCE], ids[:, FIRST]) <= limits.max_step)]
    return batches, int((np.unique(matching.node[kept[:, FIRST:]]) != NONE).sum())
