"""Estimating the parameters from the points alone, by expectation maximisation."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from jointtrack.core.progress import progress
from jointtrack.particles.graph import AFTER, BEFORE
from jointtrack.particles.links import Limits, variances
from jointtrack.particles.model import DIRECTED, FAST, NEW, Motion, MotionName, Parameters, Weights
from jointtrack.particles.points import Neighbours, Points
from jointtrack.particles.potentials import ON, RUN_EXCESS, SLOW_EXCESS, Problem, kinds_after
from jointtrack.sampling.alignment import alignment
from jointtrack.sampling.kernel import Launcher

_CLEAR = 3.3  # a height that noise seldom reaches
_PLAIN = 4.2  # and one that it hardly ever does
_FAINTEST = 2.0  # spots below this brightness cannot be told from noise
_WORTHWHILE = math.log(0.1)  # per footprint: with less evidence, a gap explains a frame as well as a peak
_SAMPLE = 3000  # clear points that the estimate rests on
_RUN = 20  # frames in a row, at least, in that sample
_HABIT = 2.0  # the last estimate counts as so many observations, which steadies a movie with few points
_LEAST_MISS = 5e-3
_MOST_HIDDEN = 0.2
_HASTE = 0.7
_SETTLED = 0.04


def worthwhile(points: Points, parameters: Parameters) -> np.ndarray:
    """The rows of the points that a trajectory could gain by."""
    return np.flatnonzero(parameters.evidence(points) > _WORTHWHILE + math.log(points.footprint))


def field_offset(points: Points, launcher: Launcher) -> np.ndarray:
    """The `alignment` of each of the points' `times`."""
    clear = points if points.height is None else points.select(np.flatnonzero(points.height > _PLAIN))
    return alignment(clear.rank, clear.position, len(points.times), 0, launcher)


def estimate(points: Points, name: MotionName, limits: Limits, rounds: int, launcher: Launcher) -> Parameters:
    points = _sample(points, limits.max_gap)
    step, far, persistent = _step_lengths(points.select(_clear(points)), limits, launcher)
    points = replace(points, extent=points.extent.clip(min=4 * step))
    parameters = _guess(points, Motion.guess(name, step, far, points.ndim), persistent)
    for _ in progress(range(rounds), "rounds"):
        likely = points.select(worthwhile(points, parameters))
        problem = Problem(likely, parameters, limits, launcher)
        problem.weigh(Weights())
        problem.believe(2)
        earlier, parameters = parameters, _hasten(parameters, _maximise(problem, likely, (step / 50) ** 2))
        if np.abs(_gauges(parameters) - _gauges(earlier)).max() < _SETTLED:
            break
    return parameters


def _hasten(old: Parameters, new: Parameters) -> Parameters:
    """Overshoot where spots are faint: births, clutter and modes then stand for each other, and creep."""

    def further(before: Any, after: Any) -> Any:
        return after * np.clip(after / (before + 1e-300), 0.5, 2) ** (_HASTE * new.faintness)

    switch = further(old.motion.switch, new.motion.switch)
    motion = replace(new.motion, switch=switch / switch.sum(axis=1, keepdims=True))
    return replace(
        new, motion=motion, births=further(old.births, new.births), clutter=further(old.clutter, new.clutter)
    )


def _gauges(parameters: Parameters) -> np.ndarray:
    """What has to settle, each on the scale on which it matters."""
    motion = parameters.motion
    logs = np.log([motion.surprise, 1 + parameters.brightness, parameters.density, parameters.births])
    return np.r_[logs * [0.5, 2, 2, 0.1], 1.5 * motion.shares[DIRECTED]]


def _clear(points: Points) -> np.ndarray:
    return np.arange(len(points)) if points.height is None else np.flatnonzero(points.height > _CLEAR)


def _sample(points: Points, max_gap: int) -> Points:
    """Runs of frames from all over the movie, and a band of the field if even one run is too much."""
    share, frames = _SAMPLE / max(len(_clear(points)), 1), len(points.times)
    if share >= 1:
        return points
    length = min(max(_RUN, 4 * max_gap), frames)
    runs = max(min(round(share * frames / length), frames // (length + max_gap + 1)), 1)
    starts = ((np.arange(runs) + 0.5) * frames / runs - length / 2).astype(int)
    taken = np.zeros(frames, bool)
    taken[starts[:, None] + np.arange(length)] = True
    points = replace(points.select(np.flatnonzero(taken[points.rank])), times=points.times[taken])
    side = math.sqrt(_SAMPLE / max(len(_clear(points)), 1))
    if side > 0.8:
        return points
    plane = points.position[:, -2:]
    low, high = np.quantile(plane, [0.5 - side / 2, 0.5 + side / 2], axis=0)
    inside = np.flatnonzero(((low <= plane) & (plane <= high)).all(axis=1))
    if len(inside) < _SAMPLE / 4:  # the middle of the field is empty
        return points
    return replace(points.select(inside), extent=np.r_[points.extent[:-2], high - low])


def _step_lengths(points: Points, limits: Limits, launcher: Launcher) -> tuple[float, float, bool]:
    """A typical and a long distance to the nearest point in the next frame, and whether points persist.

    Those that are there by chance are discounted. How near they come shows within one frame.
    """
    search = Neighbours(points.rank, points.position, launcher)
    rows = np.flatnonzero(points.rank < len(points.times) - 1)
    following, beside = search.nearest(1, 1)[rows, 0], search.nearest(0, 2)[rows, 1]
    steps, chance = (
        np.linalg.norm(points.position[found] - points.position[rows], axis=1)[found >= 0]
        for found in (following, beside)
    )
    floor = max(math.sqrt(points.variance.max(initial=0)), 1e-4 * points.extent.max()) or 1.0
    if not len(steps):
        step = limits.max_step or max(floor, points.footprint ** (1 / points.ndim) / 2)
        return step, step, False
    steps.sort()
    count = np.arange(1, len(steps) + 1)
    by_chance = np.sort(chance).searchsorted(steps, side="right") / len(rows)
    excess = (count / len(rows) - by_chance) / (1 - by_chance).clip(min=0.3)
    peak = int(np.argmax(excess / np.sqrt(count + 10) * (count >= min(10, len(steps)))))
    reached = min(2 * peak, len(steps) - 1)
    middle = np.argmax(excess >= excess[: reached + 1].max() / 2) if excess[peak] > 0 else len(steps) // 2
    surplus = count / len(rows) - by_chance
    far = np.argmax(surplus >= surplus.max() - 1.5 / math.sqrt(len(rows)))
    typical, long = np.clip(steps[[middle, far]], floor, limits.max_step or np.inf)
    # Two peaks of one frame cannot be very close, so for this purpose chance is a uniform scatter.
    ball = (points.ndim + 1) / 3 * math.pi * steps**points.ndim
    scattered = -np.expm1(-ball * len(points) / len(points.times) / (points.extent.prod() or np.inf))
    return typical, long, (count / len(rows) - scattered).max() > 3 / math.sqrt(len(rows))


def _guess(points: Points, motion: Motion, persistent: bool) -> Parameters:
    clear = _clear(points)
    density = (1 + len(clear)) / (len(points.times) * points.extent.prod())
    guess = Parameters(motion, 0.1 * density, density, 0.03 * density)
    if points.height is None:
        return guess
    heights = np.r_[points.height[clear], _CLEAR]
    guess = replace(guess, brightness=heights.mean() - 0.7, brightness_variance=heights.var())
    # Tracks that are fitted to skewed noise take many rounds to fade, so peaks start as clutter unless
    # they persist.
    return guess if persistent else replace(guess, clutter=density)


def _blend(total: float, count: float, earlier: float) -> float:
    return float((total + _HABIT * earlier) / (count + _HABIT))


def _maximise(problem: Problem, offered: Points, least_variance: float) -> Parameters:
    nodes, ports, _ = problem.on_host()
    points, old = problem.points, problem.parameters
    present, linked = 1 - nodes["absent"].astype(float), ports["chance"][problem.outlets].astype(float)
    starts, ends = (ports["chance"][nodes["first"][:, side]] - nodes["absent"] for side in (BEFORE, AFTER))
    first, last = points.at_edges(problem.limits.max_gap)
    missed, volume = linked @ problem.links.missed, points.extent.prod()
    ended = ends[~last[points.rank]].sum()
    outside = np.ones(len(offered))
    outside[problem.rows] = nodes["absent"]
    cluttered = outside @ (old.clutter * old.odds(offered))
    new = replace(
        old,
        motion=_fit_motion(problem, least_variance),
        births=(starts[~first[points.rank]].sum() + 0.5) / (volume * max((~first).sum(), 1)),
        density=(present.sum() + 1) / (volume * len(first)),
        clutter=(cluttered + 0.5) / (volume * len(first)),
        ending=min(max(_blend(ended, ended + linked @ problem.links.lag, old.ending), 1e-3), 0.5),
        miss=min(max(_blend(missed, missed + linked.sum(), old.miss), _LEAST_MISS), 0.6),
    )
    if points.height is None:
        return new
    mean = _blend(present @ points.height, present.sum(), old.brightness)
    spread = _blend(present @ (points.height - mean) ** 2, present.sum(), 1 + old.brightness_variance)
    # A peak is the highest of many positions, and so overstates the brightness.
    brightness = max(mean - points.ndim / (2 * old.brightness), _FAINTEST)
    variance = max(spread - 1, 0)
    # Parameters that are fitted to one chance alignment of noise would confirm it, so one does not count.
    credible = max(1 - 1 / max(starts.sum(), 1), 0.02)
    if new.faintness and new.clutter > 50 * new.density:  # a few of very many flashes line up by chance
        credible = 0.02
    new = replace(new, births=credible * new.births, density=credible * new.density)
    # Noise peaks stand in for some of the spots that fall below all offered points, and so hide those gaps.
    too_low = ndtr(points.height.min(initial=_CLEAR) - brightness)
    return replace(
        new,
        brightness=brightness,
        brightness_variance=variance,
        miss=max(new.miss, min(too_low, _MOST_HIDDEN)),
    )


def _fit_motion(problem: Problem, least: float) -> Motion:
    old, links, sums = problem.parameters.motion, problem.links, problem.tally()
    ports = problem.on_host().ports
    incoming = np.flatnonzero(ports["side"] == BEFORE)
    modes, kinds = problem.modes[ports["link"][incoming] + 1], kinds_after(old)
    counts = kinds * (modes.T @ (sums[incoming, : ON + 1] / (modes @ kinds).clip(min=1e-30)))
    counts = np.column_stack([counts[:, :DIRECTED], counts[:, DIRECTED:].sum(axis=1)])
    counts[NEW] = counts.sum(axis=0)  # a track's first step is like any other
    counts += _HABIT * old.switch

    def corrected(value: float, excess: float, weight: float) -> float:
        return float(max(value + excess / (weight + _HABIT / value**2), value / 4, least))

    share, spread = sums[problem.outlets].T, variances(old, links.lag, links.noise)
    fast = share[FAST] * links.lag / spread[FAST] ** 2
    length, directed = np.sqrt(links.squared), share[DIRECTED] + share[ON]
    speed = _blend(directed @ length, directed @ links.lag, old.speed)
    run = directed * links.lag**2 / spread[DIRECTED] ** 2
    run_error = (length - speed * links.lag) ** 2 - spread[DIRECTED]
    return Motion(
        corrected(old.slow, *share[SLOW_EXCESS : SLOW_EXCESS + 2].sum(axis=1)),
        corrected(old.fast, fast @ (links.squared / problem.points.ndim - spread[FAST]), fast @ links.lag),
        speed,
        corrected(old.speed_variance, run @ run_error, run @ links.lag**2),
        corrected(old.acceleration, *share[RUN_EXCESS : RUN_EXCESS + 2].sum(axis=1)),
        counts / counts.sum(axis=1, keepdims=True),
    )
