"""From probabilities and distances to the energies of the paper, before they are weighted."""

import numpy as np

from jointtrack.conservation.graph import Graph
from jointtrack.conservation.problem import Problem

_LEAST_PROBABILITY = 1e-3  # no classifier is beyond contradiction, and HiGHS needs costs of one magnitude
_FARTHEST = 100  # in alpha
_GAP = 2.5  # in alpha: the step that is as unlikely as a gap of one frame
_LEAST_AT_EDGE = 0.05  # of the cost of appearing; at 0, a cell on the edge might as well be new in each frame


def surprise(probability: np.ndarray) -> np.ndarray:
    return -np.log(probability.clip(_LEAST_PROBABILITY, 1))


def convex(energy: np.ndarray) -> np.ndarray:
    """Raise each row until every step away from its minimum costs as much as the step before.

    A forest that has never seen 3, 4 or 5 cells in so small a detection finds them equally unlikely. The
    relaxation would then mix a little 5 into a 1, for less than the price of a 2.
    """
    step, best = np.diff(energy), energy.argmin(1)[:, None]
    is_above = np.arange(step.shape[1]) >= best
    up = np.maximum.accumulate(step * is_above, axis=1).cumsum(1)
    down = np.maximum.accumulate((-step * ~is_above)[:, ::-1], axis=1).cumsum(1)[:, ::-1]
    return energy.min(1, keepdims=True) + np.pad(up, [(0, 0), (1, 0)]) + np.pad(down, [(0, 0), (0, 1)])


def transition_energies(
    distance: np.ndarray, alpha: float, missed: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Equation 1: −log(1 − p) for an idle transition and −log p for an active one, p = exp(−d / alpha).

    One that skips `missed` frames is less likely.
    """
    length = distance / alpha + _GAP * np.log2(1 + missed) ** 0.5
    return surprise(-np.expm1(-length)), length.clip(max=_FARTHEST)


def border_share(to_edge: np.ndarray, d_border: float) -> np.ndarray:
    """1 in the field, and falling linearly from `d_border` to the edge."""
    return (to_edge / d_border).clip(_LEAST_AT_EDGE, 1) if d_border else np.ones(len(to_edge))


def energies(
    graph: Graph, counts: np.ndarray, divisions: np.ndarray, alpha: float, inside: np.ndarray, frames: range
) -> Problem:
    """Cells are free to be there in the first of the `frames`, and in the last.

    Args:
        counts, divisions: The classifiers' probabilities, a row per detection.
        inside: The `border_share` of each.
    """
    frame = graph.detections.frame
    return Problem(
        graph.source,
        graph.target,
        convex(surprise(counts)),
        *transition_energies(graph.distance, alpha, graph.missed),
        surprise(divisions),
        appear=inside * (frame != frames[0]),
        vanish=inside * (frame != frames[-1]),
        can_divide=np.bincount(graph.source, minlength=len(frame)) > 0,
    )
