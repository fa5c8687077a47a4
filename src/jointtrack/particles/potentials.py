"""Filling the graph's tables from the model."""

import math
from typing import Any

import numpy as np

from jointtrack.particles.beliefs import propagate
from jointtrack.particles.graph import Graph, build_graph, entry
from jointtrack.particles.links import Limits, Links, densities, find_links, openings, screen, variances
from jointtrack.particles.model import DIRECTED, FAST, NEW, SLOW, Motion, Parameters, Weights
from jointtrack.particles.points import Points
from jointtrack.sampling.kernel import Kernel, Launcher, inlined

# A step is SLOW, FAST, the first of a DIRECTED run, or one that goes ON with it.
ON = 3
# Further columns of the tally: Σ r (e − v) g / v² and Σ r g² / v² over steps with the share r, the squared
# error e per axis and the variance v, which grows by g per unit of the parameter. Their ratio corrects it.
SLOW_EXCESS, RUN_EXCESS, TALLY_COLUMNS = 4, 6, 8
_POINT_ALLOWANCE, _TRACK_ALLOWANCE = 0.35, 1.0
STEP = np.dtype(
    [
        ("vector", np.float32, (3,)),
        ("lag", np.float32),
        ("noise", np.float32),
        ("slow", np.float32),  # its variance in that mode
        ("pull", np.float32),  # the chance of that mode, over that variance
        ("fast", np.float32),  # its density in that mode
        ("launch", np.float32),  # and as the first of a run
        ("stray", np.float32),
        ("next", np.float32, (4,)),  # the chances of the kinds of step after it
        ("prior", np.float32),
    ],
    align=True,
)


@inlined
def _turn(last: Any, step: Any, shared: float, acceleration: float, ndim: int) -> tuple:
    """The density of a step given the last, as a term for each kind, and what the tally needs.

    An error in the shared point, whose variance is `shared`, enters the two steps with opposite signs.
    """
    pull, ratio = shared * last.pull, step.lag / last.lag
    slow_error = run_error = 0.0
    for axis in range(3):
        slow_error += (step.vector[axis] + pull * last.vector[axis]) ** 2
        run_error += (step.vector[axis] - ratio * last.vector[axis]) ** 2
    growth = step.lag**2 * (step.lag + last.lag) / 2
    slow = step.slow - pull * shared
    run = acceleration * growth + step.noise + ratio * (ratio * last.noise + 2 * shared)
    terms = (
        last.next[SLOW] * _normal(slow_error, slow, ndim),
        last.next[FAST] * step.fast * 1.0,
        last.next[DIRECTED] * step.launch * 1.0,
        last.next[ON] * _normal(run_error, run, ndim),
    )
    return terms, (slow_error / ndim, slow, step.lag * 1.0), (run_error / ndim, run, growth)


@inlined
def _normal(squared: float, variance: float, ndim: int) -> float:
    scale = 2 * math.pi * variance
    return math.exp(-squared / (2 * variance)) / (scale if ndim == 2 else scale * math.sqrt(scale))


@inlined
def _step(g: Graph, steps: Any, port: int) -> Any:
    return steps[g.ports[port].link + 1]  # the first stands for none


@Kernel
def fill(
    index: int, g: Graph, steps: Any, noise: Any, acceleration: float, ndim: int, own: Any, weight: float
) -> None:
    """`own` holds the log-weights of a point's being in a trajectory, of starting it and of ending it."""
    node = g.nodes[index]
    for before in range(node.first[0], node.first[1]):
        last = _step(g, steps, before)
        base = own[index, 0] + (own[index, 1] if before == node.first[0] else 0)
        g.table[entry(node, before, node.first[1])] = base + own[index, 2]
        for after in range(node.first[1] + 1, node.first[2]):
            step = _step(g, steps, after)
            terms = _turn(last, step, noise[index], acceleration, ndim)[0]
            density = terms[0] + terms[1] + terms[2] + terms[3] + step.stray
            g.table[entry(node, before, after)] = base + step.prior + weight * math.log(density)
    g.table[node.table] = 0


@inlined
def _belief(g: Graph, node: Any, before: int, after: int) -> float:
    return math.exp(g.table[entry(node, before, after)]) * g.ports[before].message * g.ports[after].message


@Kernel
def tally(index: int, g: Graph, steps: Any, noise: Any, acceleration: float, ndim: int, sums: Any) -> None:
    """At both ports of a turn, add the believed chance of each kind of step."""
    node, total = g.nodes[index], 0.0  # messages may have changed since the point last summed them
    for before in range(node.first[0], node.first[1]):
        for after in range(node.first[1], node.first[2]):
            total += _belief(g, node, before, after)
    for before in range(node.first[0], node.first[1]):
        for after in range(node.first[1] + 1, node.first[2]):
            chance = _belief(g, node, before, after) / total
            if chance < 1e-4:
                continue
            step = _step(g, steps, after)
            terms, slow, run = _turn(_step(g, steps, before), step, noise[index], acceleration, ndim)
            scale = chance / (terms[0] + terms[1] + terms[2] + terms[3] + step.stray)
            for kind in range(4):
                sums[before, kind] += scale * terms[kind]
                sums[after, kind] += scale * terms[kind]
            _add_excess(sums, after, SLOW_EXCESS, scale * terms[SLOW], slow)
            _add_excess(sums, after, RUN_EXCESS, scale * terms[ON], run)


@inlined
def _add_excess(sums: Any, port: int, column: int, share: float, fit: tuple) -> None:
    error, variance, growth = fit
    sums[port, column] += share * (error - variance) * growth / variance**2
    sums[port, column + 1] += share * growth**2 / variance**2


class Problem:
    """The graph of the points that have a likely link, with beliefs.

    Attributes:
        allowance: From 0 to 1: how much trajectories are favoured. Faint ones have more evidence than their
            peaks show, since the background holds some of their light and the filter misses some.
        offset: What was added to the positions at each of the points' `times`, to hold the field still.
        rows: Of these `points`, among those that were given.
        screened: A first chance of each link, which errs towards doubt.
        outlets: The port of each link at its source.
        modes: Shape (1 + links, 4): the chance of each mode, given a link's length. The first row is NEW.
    """

    def __init__(self, points: Points, parameters: Parameters, limits: Limits, launcher: Launcher) -> None:
        self.parameters, self.limits, self.launcher = parameters, limits, launcher
        self.allowance, self.offset = 0.0, np.zeros((len(points.times), points.ndim))
        links = find_links(points, parameters.motion, limits, launcher)
        links, self.screened = screen(points, links, parameters, limits)
        linked = np.zeros(len(points), bool)
        linked[links.source] = linked[links.target] = True
        self.rows, number = np.flatnonzero(linked), linked.cumsum() - 1
        self.points = points.select(self.rows)
        self.links = Links(**{**vars(links), "source": number[links.source], "target": number[links.target]})
        graph, self.outlets = build_graph(self.points.rank, self.links.source, self.links.target)
        self.graph = Graph(*map(launcher.put, graph))
        self._steps, self.modes = _describe(self.links, parameters.motion, points.ndim)
        self._turning = launcher.put(self.points.variance), float(parameters.motion.acceleration), points.ndim

    @property
    def scale(self) -> float:
        """How far a point typically is from where it was expected, along one axis."""
        noise = 2 * self.points.variance.sum() / max(len(self.points), 1)
        return math.sqrt(self.parameters.motion.surprise**2 + noise)

    def on_host(self) -> Graph:
        return Graph(*map(self.launcher.get, self.graph))

    def weigh(self, weights: Weights) -> None:
        """Fill the tables. They are linear in the weights."""
        points, parameters = self.points, self.parameters
        # Densities are taken per this volume, so that weights hold for any unit of length.
        volume = points.ndim * math.log(math.sqrt(2 * math.pi) * self.scale)
        start, end = np.log(openings(points, parameters, self.limits.max_gap))
        present = weights.evidence * (np.log(parameters.odds(points)) - volume) + weights.point
        own = np.column_stack([present, start + volume + weights.track, end])
        own += self.allowance * np.array([_POINT_ALLOWANCE, _TRACK_ALLOWANCE, 0])
        prior = self.links.persistence(parameters) + weights.gap * self.links.missed
        self._steps["prior"][1:] = prior + weights.motion * volume
        put = self.launcher.put
        self.launcher.run(
            fill, len(points), self.graph, put(self._steps), *self._turning, put(own), float(weights.motion)
        )

    def believe(self, rounds: int) -> None:
        propagate(self.graph, self.points.rank, self.limits.max_gap + 1, rounds, self.launcher)

    def tally(self) -> np.ndarray:
        """Shape (ports, TALLY_COLUMNS)."""
        launcher = self.launcher
        sums = launcher.put(np.zeros((len(self.graph.ports), TALLY_COLUMNS)))
        launcher.run(tally, len(self.points), self.graph, launcher.put(self._steps), *self._turning, sums)
        return launcher.get(sums)


def _describe(links: Links, motion: Motion, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    density = densities(motion, links.squared, links.lag, links.noise, ndim)
    likely = motion.shares[:, None] * (density + links.stray)
    modes = np.zeros((1 + len(links), NEW + 1))
    modes[0, NEW], modes[1:, :NEW] = 1, (likely / likely.sum(axis=0)).T
    steps = np.zeros(1 + len(links), STEP)
    steps["lag"], steps["next"] = 1, modes @ kinds_after(motion)
    real, slow = steps[1:], variances(motion, links.lag, links.noise)[SLOW]
    real["vector"][:, :ndim], real["lag"], real["noise"] = links.step, links.lag, links.noise
    real["slow"], real["pull"], real["stray"] = slow, modes[1:, SLOW] / slow, links.stray
    real["fast"], real["launch"] = density[FAST], density[DIRECTED]
    return steps, modes


def kinds_after(motion: Motion) -> np.ndarray:
    """Shape (4, 4): the chance of each kind of step after each mode."""
    kinds = np.column_stack([motion.switch, np.zeros(NEW + 1)])
    kinds[DIRECTED, [DIRECTED, ON]] = 0, kinds[DIRECTED, DIRECTED]
    return kinds
