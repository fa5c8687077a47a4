"""Belief propagation: quick, rough chances, which fit the parameters and guide the sampler."""

import math
from typing import Any

import numpy as np

from jointtrack.particles.graph import NONE, Graph, entry
from jointtrack.sampling.kernel import Kernel, Launcher

_LEAST, _MOST = 1e-30, 1e30


@Kernel
def believe(index: int, g: Graph, order: Any, start: int) -> None:
    """From the messages that reach a point: its chances, and its own messages."""
    node, ports = g.nodes[order[start + index]], g.ports
    for port in range(node.first[0], node.first[2]):
        ports[port].support = 0
    for before in range(node.first[0], node.first[1]):
        for after in range(node.first[1], node.first[2]):
            weight = math.exp(g.table[entry(node, before, after)])
            ports[before].support += weight * ports[after].message
            ports[after].support += weight * ports[before].message
    for side in range(2):
        for port in range(node.first[side], node.first[side + 1]):
            rest = _LEAST  # summed afresh: a difference from the total would round to zero
            for rival in range(node.first[side], node.first[side + 1]):
                if rival != port:
                    rest += ports[rival].support * ports[rival].message
            own = ports[port].support * ports[port].message
            ports[port].chance = own / (own + rest)
            if ports[port].twin == NONE:
                node.absent = 1 / (own + rest)
            else:
                ports[ports[port].twin].message = min(max(ports[port].support / rest, _LEAST), _MOST)


def propagate(g: Graph, rank: np.ndarray, longest: int, rounds: int, launcher: Launcher) -> None:
    """Forwards and backwards in time. Frames a period apart share no link, and are updated together."""
    period = max(longest + 1, 8)
    phase = (rank % period).astype(np.int8)
    order = launcher.put(np.argsort(phase, kind="stable"))
    bounds = np.r_[0, np.bincount(phase, minlength=period).cumsum()].tolist()
    for at in [*range(period), *reversed(range(period))] * rounds:
        launcher.run(believe, bounds[at + 1] - bounds[at], g, order, bounds[at])
