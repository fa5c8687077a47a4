"""Changing a set of trajectories one link at a time, in a way that can be undone."""

import math
from typing import Any, NamedTuple

import numpy as np

from jointtrack.particles.graph import AFTER, BEFORE, NONE, entry
from jointtrack.sampling.kernel import inlined
from jointtrack.sampling.random import uniform

SITE_FRAMES = 64

WALKER = np.dtype(
    [
        ("key", np.uint64),
        ("draws", np.int64),
        ("change", np.float64),  # of the log-weight, by the flips in the journal
        ("site", np.int32),
        ("length", np.int32),
        ("journal", np.int32, (2 * SITE_FRAMES + 8,)),  # room to replace a trajectory across the site
    ],
    align=True,
)


class State(NamedTuple):
    """The graph, the site of each node, and the interactions (3.5) as the rows of a sparse matrix."""

    nodes: Any
    ports: Any
    table: Any
    site: Any
    rivals_start: Any
    rivals: Any
    rivalry: Any


@inlined
def draw(w: Any) -> float:
    w.draws += 1
    return uniform(w.key, w.draws)


@inlined
def is_free(node: Any) -> bool:
    return node.port[BEFORE] == node.first[BEFORE] and node.port[AFTER] == node.first[AFTER]


@inlined
def in_site(s: State, w: Any, node: int) -> bool:
    """Only such a node may be read or changed."""
    return node == NONE or s.site[node] == w.site


@inlined
def neighbour(s: State, node: int, side: int) -> int:
    """The next point of a trajectory on that side."""
    return s.ports[s.nodes[node].port[side]].other


@inlined
def port_to(s: State, node: int, side: int, other: int) -> int:
    for port in range(s.nodes[node].first[side], s.nodes[node].first[side + 1]):
        if s.ports[port].other == other:
            return port
    return NONE


@inlined
def _toggle(s: State, port: int) -> float:
    """One end of a link."""
    index, side = s.ports[port].node, s.ports[port].side
    node = s.nodes[index]
    change, was_free = -float(s.table[entry(node, node.port[BEFORE], node.port[AFTER])]), is_free(node)
    node.port[side] = node.first[side] if node.port[side] == port else port
    if was_free != is_free(node):
        for at in range(s.rivals_start[index], s.rivals_start[index + 1]):
            if not is_free(s.nodes[s.rivals[at]]):
                change += s.rivalry[at] if was_free else -s.rivalry[at]
    return change + s.table[entry(node, node.port[BEFORE], node.port[AFTER])]


@inlined
def flip(s: State, w: Any, port: int) -> None:
    """Cut the port's link, or make it between two open ends. The port for none does nothing."""
    if s.ports[port].twin != NONE:
        w.change += _toggle(s, port) + _toggle(s, s.ports[port].twin)
        w.journal[w.length] = port
        w.length += 1


@inlined
def undo(s: State, w: Any, length: int) -> None:
    """Until the journal is that long."""
    while w.length > length:
        w.length -= 1
        port = w.journal[w.length]
        w.change += _toggle(s, port) + _toggle(s, s.ports[port].twin)


@inlined
def settle(s: State, w: Any, correction: float) -> None:
    """Keep the journal's flips by the Metropolis–Hastings rule. `correction` is log q(back) / q(forth)."""
    if not math.log(draw(w)) < w.change + correction:
        undo(s, w, 0)
    w.length, w.change = 0, 0.0
