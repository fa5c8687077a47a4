"""From probabilities and distances to the energies of the paper, before they are weighted."""

import numpy as np

from jointtrack.conservation.graph import Graph
from jointtrack.conservation.problem import Problem

_LEAST_PROBABILITY = 1e-3  # no classifier is beyond contradiction, and HiGHS needs costs of one magnitude
_FARTHEST = 100  # in alpha
_LEAST_AT_EDGE = 0.05  # of the cost of appearing; at 0, a cell on the edge might as well be new in each frame


def surprise(probability: np.ndarray) -> np.ndarray:
    return -np.log(probability.clip(_LEAST_PROBABILITY, 1))


def transition_energies(distance: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Equation 1: −log(1 − exp(−d / alpha)) if a transition is idle, and −log exp(−d / alpha) if it is active."""
    return surprise(-np.expm1(-distance / alpha)), (distance / alpha).clip(max=_FARTHEST)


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
        surprise(counts),
        *transition_energies(graph.distance, alpha),
        surprise(divisions),
        appear=inside * (frame != frames[0]),
        vanish=inside * (frame != frames[-1]),
        can_divide=np.bincount(graph.source, minlength=len(frame)) > 0,
    )
