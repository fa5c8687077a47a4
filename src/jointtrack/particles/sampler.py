"""Sampling sets of trajectories (3.2.1)."""

from typing import Any

import numpy as np
from scipy import sparse

from jointtrack.core.progress import progress
from jointtrack.particles.edits import SITE_FRAMES, WALKER, State, draw
from jointtrack.particles.graph import AFTER, BEFORE, NONE
from jointtrack.particles.moves import cut_swap, regrow, restricted_gibbs
from jointtrack.particles.points import Neighbours
from jointtrack.particles.potentials import Problem
from jointtrack.sampling.kernel import Kernel
from jointtrack.sampling.random import fold
from jointtrack.sampling.schedule import assign_sites

_TILE = 150  # the side of a site, in typical steps
_CROWDED = 2.0  # λtrunc of (3.5), in typical steps
_RIVALS = 4
_ATTENTION = 6  # a sweep visits a point with this many times the chance that it is in doubt
_SWEEPS_PER_GRID = 4
_TABLE_REGROWTH = 0.1  # nearly all of a table's points are particles, so few trajectories are born or die


@Kernel
def sweep(site: int, s: State, walkers: Any, bounds: Any, anchors: Any, rates: Any, key: np.uint64) -> None:
    """An anchor is 2 · node + side. Its rates are the chances to visit it, and then to regrow from it."""
    w = walkers[site]
    w.site, w.key, w.draws = site, fold(key, site), 0
    for at in range(bounds[site], bounds[site + 1]):
        if draw(w) < rates[anchors[at], 0]:
            node, side = anchors[at] // 2, anchors[at] % 2
            cut_swap(s, w, node, side)
            restricted_gibbs(s, w, node, side)
            if draw(w) < rates[anchors[at], 1]:
                regrow(s, w, node, side)


@Kernel
def note(link: int, s: State, outlets: Any, samples: Any, sample: int) -> None:
    samples[link, sample] = s.nodes[s.ports[outlets[link]].node].port[AFTER] == outlets[link]


def crowding(problem: Problem) -> sparse.csr_array:
    """(3.5) for θd = 1: minus one over the distance between the points of a frame that are close."""
    points, scale = problem.points, problem.scale
    one, other = Neighbours(points.rank, points.position, problem.launcher).pairs(
        0, 1 + _RIVALS, _CROWDED * scale
    )
    one, other = one[one != other], other[one != other]
    distance = np.linalg.norm(points.position[one] - points.position[other], axis=1) / scale
    matrix = sparse.csr_array((-1 / distance.clip(min=0.01), (one, other)), (len(points), len(points)))
    return matrix.minimum(matrix.T).tocsr()


def sample(
    problem: Problem, count: int, burn_in: int, repulsion: float, rng: np.random.Generator
) -> np.ndarray:
    """Shape (links, count): the links in use after each sweep. `repulsion` is θd. The beliefs must stand."""
    points, put, launcher = problem.points, problem.launcher.put, problem.launcher
    nodes, ports, _ = problem.on_host()
    _start_from_beliefs(nodes, ports, problem.outlets)
    rates = _rates(problem, nodes, ports)
    rivals = repulsion * crowding(problem) if repulsion else sparse.csr_array((len(points), len(points)))
    one, other = rivals.tocoo().coords
    rows = put(rivals.indptr.astype(np.int64)), put(rivals.indices.astype(np.int64)), put(rivals.data)
    graph = problem.graph._replace(nodes=put(nodes))
    places = np.vstack([points.rank, (points.position - points.position.min(axis=0, initial=np.inf)).T])
    extent = np.r_[
        SITE_FRAMES, np.full(points.ndim, max(_TILE * problem.scale, places[1:].max(initial=0) / 64))
    ]
    doubtful, outlets, visits = np.flatnonzero(rates[:, 0] > 0), put(problem.outlets), put(rates)
    samples = put(np.zeros((len(problem.links), count), bool))
    for number in progress(range(burn_in + count), "sweeps"):
        if number % _SWEEPS_PER_GRID == 0:
            site = assign_sites(places, extent, np.zeros(len(extent)), rng)[0]
            walkers = put(np.zeros(site.max(initial=NONE) + 1, WALKER))
            site[one[site[one] != site[other]]] = NONE  # its rival may change meanwhile
            anchors = doubtful[np.argsort(site[doubtful // 2], kind="stable")]
            schedule = put(site[anchors // 2].searchsorted(np.arange(len(walkers) + 1))), put(anchors)
            state = State(*graph, put(site), *rows)
        launcher.run(
            sweep, len(walkers), state, walkers, *schedule, visits, rng.integers(2**63, dtype=np.uint64)
        )
        if number >= burn_in:
            launcher.run(note, len(problem.links), state, outlets, samples, number - burn_in)
    return launcher.get(samples)


def _start_from_beliefs(nodes: np.ndarray, ports: np.ndarray, outlets: np.ndarray) -> None:
    twins = ports["twin"][outlets]
    likely = np.minimum(ports["chance"][outlets], ports["chance"][twins]) > 0.501
    nodes["port"] = nodes["first"][:, :2]
    for side, port in [(AFTER, outlets[likely]), (BEFORE, twins[likely])]:
        nodes["port"][ports["node"][port], side] = port


def _rates(problem: Problem, nodes: np.ndarray, ports: np.ndarray) -> np.ndarray:
    """For `sweep`. They do not depend on the state, so they change only how fast the chain mixes."""

    def doubt(chance: np.ndarray) -> np.ndarray:
        return np.minimum(chance, 1 - chance).clip(min=0)

    links, count = problem.links, 2 * len(nodes)
    open_link = np.maximum(doubt(ports["chance"][problem.outlets]), doubt(problem.screened) / 2) + 1e-4
    visit = np.bincount(2 * links.source + AFTER, open_link, count)
    visit = visit + np.bincount(2 * links.target + BEFORE, open_link, count)
    open_end = doubt(ports["chance"][nodes["first"][:, :2]] - nodes["absent"][:, None]).sum(axis=1) + 1e-3
    regrowth = open_end.repeat(2) / (_ATTENTION * visit).clip(1e-9, 1)
    rates = (_ATTENTION * np.column_stack([visit, regrowth])).clip(max=1)
    return rates * [1, _TABLE_REGROWTH if problem.points.height is None else 1]
