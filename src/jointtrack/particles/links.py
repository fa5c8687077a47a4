"""The steps that a trajectory may take."""

import math
from dataclasses import dataclass

import numpy as np

from jointtrack.core.groups import rank_within
from jointtrack.particles.model import DIRECTED, FAST, SLOW, Motion, Parameters
from jointtrack.particles.points import Neighbours, Points
from jointtrack.sampling.kernel import Launcher

STRAY = 1e-3  # the chance of a step to anywhere within reach
_ROUNDS = 5
_UNLIKELY = 3e-4
_HESITATION = 0.9  # at 1, belief propagation grows certain of one of two equally good matchings
_FORESIGHT = 3  # what a directed step may gain once the step before it is known


@dataclass(frozen=True)
class Limits:
    """
    Attributes:
        max_gap: Frames in a row without a point, whether they were recorded or not.
        max_step: The speed limit Γ of (3.1), per frame. By default it follows the motion.
        links: The most that a point has to each side.
    """

    max_gap: int
    max_step: float | None
    links: int


@dataclass(frozen=True)
class Links:
    """
    Attributes:
        lag: In frames, of which `missed` were recorded and lie between the ends.
        noise: The variance that measuring adds to a step along one axis.
        stray: The density of a step that follows no mode.
    """

    source: np.ndarray
    target: np.ndarray
    lag: np.ndarray
    missed: np.ndarray
    step: np.ndarray
    squared: np.ndarray
    noise: np.ndarray
    stray: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    def select(self, rows: np.ndarray) -> "Links":
        return Links(*(column.take(rows, axis=0) for column in vars(self).values()))

    def persistence(self, parameters: Parameters) -> np.ndarray:
        """The log-chance to last as long, unseen in between and seen at the end."""
        ending, miss = parameters.ending, parameters.miss
        return self.lag * math.log1p(-ending) + self.missed * math.log(miss) + math.log1p(-miss)


def variances(motion: Motion, lag: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each mode, of a step with none before it. That of a directed step is along its direction."""
    return np.stack([motion.slow * lag, motion.fast * lag, motion.speed_variance * lag**2]) + noise


def densities(
    motion: Motion, squared: np.ndarray, lag: np.ndarray, noise: np.ndarray, ndim: int
) -> np.ndarray:
    """Shape (3, steps): in each mode, the density of a step of this squared length with none before it."""
    variance, length = variances(motion, lag, noise), np.sqrt(squared)
    brownian = np.exp(-squared / (2 * variance[:DIRECTED])) / (2 * math.pi * variance[:DIRECTED]) ** (
        ndim / 2
    )
    spread = variance[DIRECTED]
    radial = np.exp(-((length - motion.speed * lag) ** 2) / (2 * spread)) / np.sqrt(2 * math.pi * spread)
    sphere = 2 * (ndim - 1) * math.pi * np.maximum(squared, spread) ** ((ndim - 1) / 2)
    return np.stack([brownian[SLOW], brownian[FAST], radial / sphere])


def find_links(points: Points, motion: Motion, limits: Limits, launcher: Launcher) -> Links:
    """From each point to the nearest ones within reach in the following frames."""
    search = Neighbours(points.rank, points.position, launcher)
    noise, longest = 2 * points.variance.sum() / max(len(points), 1), limits.max_gap + 1
    reach = np.array([lag * (limits.max_step or 0) or motion.reach(lag, noise) for lag in range(longest + 1)])
    pairs = []
    for ahead in range(1, longest + 1):
        lags = points.times[ahead:] - points.times[:-ahead]
        furthest = reach[lags[lags <= longest]].max(initial=0)
        # Long gaps are offered to fewer points, so that their number hardly grows with max_gap.
        pairs.append(search.pairs(ahead, max(limits.links * 2 // (1 + ahead), 1), 1.001 * furthest))
    source, target = map(np.concatenate, zip(*pairs, strict=True))
    lag = points.frame[target] - points.frame[source]
    step = (points.position.take(target, axis=0) - points.position.take(source, axis=0)).astype(np.float32)
    squared, radius = np.einsum("nd,nd->n", step, step), reach.astype(np.float32)[lag.clip(max=longest)]
    missed = points.rank[target] - points.rank[source] - 1
    noises = (points.variance[source] + points.variance[target]).astype(np.float32)
    stray = STRAY / ((points.ndim + 1) / 3 * math.pi * radius**points.ndim)
    links = Links(source, target, lag.astype(np.float32), missed, step, squared, noises, stray)
    allowed = (lag <= longest) & (squared <= radius**2)
    return links if allowed.all() else links.select(np.flatnonzero(allowed))


def openings(points: Points, parameters: Parameters, max_gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights of a trajectory's starting at each point, and of its ending there."""
    first, last = points.at_edges(max_gap)
    starting = np.where(first, parameters.density, parameters.births)
    return starting[points.rank], np.where(last, 1, parameters.ending)[points.rank]


def screen(points: Points, links: Links, parameters: Parameters, limits: Limits) -> tuple[Links, np.ndarray]:
    """The links that stand a chance, and those chances, by belief propagation that ignores velocities."""
    motion, odds, source, target = parameters.motion, parameters.odds(points), links.source, links.target
    shares = motion.shares * np.array([1, 1, _FORESIGHT])
    weight = shares @ densities(motion, links.squared, links.lag, links.noise, points.ndim) + links.stray
    weight *= np.exp(links.persistence(parameters))
    start, end = openings(points, parameters, limits.max_gap)
    alone = 1 / odds - start * end  # a single point is no trajectory
    before, after = start, end
    forward = backward = np.zeros(len(links))

    def message(at: np.ndarray, behind: np.ndarray, opposite: np.ndarray) -> np.ndarray:
        total = (alone + before * after) / behind
        return weight / (total[at] - _HESITATION * opposite)

    for _ in range(_ROUNDS):
        forward = message(source, before, backward)
        before = start + np.bincount(target, forward, len(points))
        backward = message(target, after, forward)
        after = end + np.bincount(source, backward, len(points))
    chance = backward * (before / (alone + before * after))[source]
    kept = np.flatnonzero(chance > _UNLIKELY)
    for ends in (source, target):
        if np.bincount(ends[kept]).max(initial=0) > limits.links:
            kept = kept[rank_within(ends[kept], -chance[kept]) < limits.links]
    return links.select(kept), chance[kept]
