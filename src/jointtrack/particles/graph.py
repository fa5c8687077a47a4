"""The model as flat tables for kernels.

Each point has ports on two sides, BEFORE and AFTER: one for each of its links, and a first one for none. A
set of trajectories is one port in use on each side of each point. Its log-weight is a sum over the points,
each of which has a table with an entry for every pair of its ports. That for none and none is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from jointtrack.core.groups import expand
from jointtrack.sampling.kernel import inlined

BEFORE, AFTER = 0, 1
NONE = -1

NODE = np.dtype(
    [
        ("table", np.int64),  # where its entries start
        ("first", np.int32, (3,)),  # its ports on a side run from first[side] to first[side + 1]
        ("port", np.int32, (2,)),  # those in use
        ("rank", np.int32),  # of its frame
        ("absent", np.float32),  # the believed chance that no particle is here
    ],
    align=True,
)
PORT = np.dtype(
    [
        ("message", np.float64),  # the odds that the rest of the graph gives the link
        ("support", np.float64),  # the weight that this point gives it
        ("chance", np.float32),  # believed
        ("node", np.int32),
        ("side", np.int32),
        ("link", np.int32),
        ("twin", np.int32),  # the port at the link's other end
        ("other", np.int32),  # the node there
    ],
    align=True,
)


class Graph(NamedTuple):
    nodes: Any
    ports: Any
    table: Any


def build_graph(rank: np.ndarray, source: np.ndarray, target: np.ndarray) -> tuple[Graph, np.ndarray]:
    """With empty tables and no link in use. Also gives the port of each link at its source."""
    count = len(source)
    ends = np.concatenate([2 * source + AFTER, 2 * target + BEFORE])
    sizes = 1 + np.bincount(ends, minlength=2 * len(rank))
    first = np.r_[0, sizes.cumsum()]
    entries = sizes[BEFORE::2] * sizes[AFTER::2]
    nodes, ports = np.zeros(len(rank), NODE), np.zeros(first[-1], PORT)
    nodes["table"], nodes["rank"] = entries.cumsum() - entries, rank
    nodes["port"] = nodes["first"][:, :2] = first[:-1].reshape(-1, 2)
    nodes["first"][:, 2] = first[2::2]
    owner, place = expand(sizes)
    port = np.empty(2 * count, np.int64)
    port[np.argsort(ends, kind="stable")] = np.flatnonzero(place)
    ports["node"], ports["side"], ports["message"] = owner // 2, owner % 2, 1
    for name, values in [
        ("link", np.tile(np.arange(count), 2)),
        ("twin", np.roll(port, count)),
        ("other", np.concatenate([target, source])),
    ]:
        ports[name] = NONE
        ports[name][port] = values
    return Graph(nodes, ports, np.zeros(entries.sum(), np.float32)), port[:count]


@inlined
def entry(node: Any, before: int, after: int) -> int:
    """Where the table holds the log-weight of a pair of ports."""
    return node.table + (before - node.first[0]) * (node.first[2] - node.first[1]) + after - node.first[1]


@inlined
def entry_from(node: Any, side: int, port: int, opposite: int) -> int:
    return entry(node, opposite, port) if side == AFTER else entry(node, port, opposite)
