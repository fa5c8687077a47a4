"""From points to trajectories."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

from jointtrack.core.limits import Positive
from jointtrack.particles.decode import decode, presence
from jointtrack.particles.estimate import estimate, field_offset, worthwhile
from jointtrack.particles.graph import NONE
from jointtrack.particles.links import Limits
from jointtrack.particles.model import MotionName, Parameters, Weights
from jointtrack.particles.points import Points
from jointtrack.particles.potentials import Problem
from jointtrack.particles.sampler import sample
from jointtrack.particles.trajectories import Trajectories
from jointtrack.sampling.kernel import Launcher


@dataclass(frozen=True)
class TrackerSettings:
    """See conf/tracker/particles.yaml."""

    name: Literal["particles"]
    score: Literal["auto", "matched", "filter", "network"]
    dark: bool | None
    width: Annotated[float, Ge(0.5), Le(50)] | list[Annotated[float, Ge(0.5), Le(50)]] | None
    clip: tuple[Annotated[float, Ge(0)], Positive]
    unit: Literal["px", "um", "nm"] | None
    motion: MotionName
    rounds: Annotated[int, Ge(1), Le(1000)]
    links: Annotated[int, Ge(1), Le(32)]
    burn_in: Annotated[int, Ge(0), Le(10_000)]
    samples: Annotated[int, Ge(1), Le(1000)]
    truncation: Positive
    smooth: bool


@dataclass(frozen=True)
class Tracked:
    """`p_object` and `p_link` are per point: frequencies among the samples, NaN where there is no link."""

    trajectories: Trajectories
    p_object: np.ndarray
    p_link: np.ndarray
    parameters: Parameters


@dataclass(frozen=True)
class Tracker:
    settings: TrackerSettings
    max_gap: int
    max_step: float | None
    launcher: Launcher

    def pose(self, points: Points) -> Problem:
        """Estimate the parameters, and build the graph. Its `rows` refer to these points."""
        settings, offset = self.settings, field_offset(points, self.launcher)
        points, limits = points.moved(offset), Limits(self.max_gap, self.max_step, settings.links)
        parameters = estimate(points, settings.motion, limits, settings.rounds, self.launcher)
        rows = worthwhile(points, parameters)
        problem = Problem(points.select(rows), parameters, limits, self.launcher)
        problem.rows, problem.allowance, problem.offset = rows[problem.rows], parameters.faintness, offset
        return problem

    def samples(self, problem: Problem, weights: Weights, seed: int) -> np.ndarray:
        problem.weigh(weights)
        problem.believe(3)
        settings = self.settings
        return sample(
            problem, settings.samples, settings.burn_in, weights.crowding, np.random.default_rng(seed)
        )

    def solve(self, points: Points, problem: Problem, weights: Weights, seed: int) -> Tracked:
        samples, ends = (
            self.samples(problem, weights, seed),
            np.stack([problem.links.source, problem.links.target]),
        )
        position = problem.points.position / (self.settings.truncation * problem.scale)
        chosen = decode(problem.points.frame, position, ends, samples, self.launcher)
        source, target = ends[:, chosen]
        present = presence(len(problem.points), ends, samples)
        p_object, p_link = np.zeros(len(points)), np.full(len(points), np.nan)
        p_object[problem.rows] = present.mean(axis=1)
        if len(points.times) == 1:  # with no links to sample, nothing is known
            p_object[:] = np.nan
        p_link[problem.rows[target]] = samples[chosen].sum(axis=1) / (present[source] & present[target]).sum(
            axis=1
        )
        found = self._trajectories(points, problem, problem.rows[source], problem.rows[target])
        return Tracked(found, p_object, p_link, problem.parameters)

    def _trajectories(
        self, points: Points, problem: Problem, source: np.ndarray, target: np.ndarray
    ) -> Trajectories:
        """Bridged and smoothed in the field that holds still, and then put back into the image."""
        is_table, aligned = points.height is None, points.moved(problem.offset)
        found = Trajectories.of(aligned, source, target, singles=is_table)
        if self.settings.smooth and not is_table:
            position = found.smoothed(aligned, problem.parameters.motion)
            return replace(found, position=position - found.at_times(points.times, problem.offset))
        bridged = found.position - found.at_times(points.times, problem.offset)
        is_gap = found.point[:, None] == NONE
        return replace(found, position=np.where(is_gap, bridged, points.position[found.point]))
