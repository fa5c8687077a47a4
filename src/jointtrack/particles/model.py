"""The distribution over sets of trajectories (3.1–3.5), and its parameters.

A trajectory's log-weight adds up the evidence of its points, the log-densities of its steps, and the
log-chances of its birth, its gaps and its end. With the default `Weights` that is a posterior probability.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jointtrack.particles.points import Points

# A step is Brownian at one of two rates, or part of a directed run. A track's first step follows NEW.
SLOW, FAST, DIRECTED, NEW = range(4)
MotionName = Literal["auto", "brownian", "constant_velocity", "switching"]
MODES = {
    "auto": (SLOW, FAST, DIRECTED),
    "brownian": (SLOW,),
    "constant_velocity": (DIRECTED,),
    "switching": (SLOW, DIRECTED),
}
_PLAIN = 4.8  # a brightness that stands out from the noise
_ODD_BRIGHTNESS = 0.01  # the share of spots that may have any brightness at all


@dataclass(frozen=True)
class Weights:
    """What training learns.

    Attributes:
        evidence: θa of (3.3).
        point: θb, added for each point of a trajectory.
        motion: On the log-density of a step, which stands for (3.4).
        track: θc, added for each trajectory.
        gap: Added for each frame in which a particle goes unseen.
        crowding: θd of (3.5), with distances in typical steps.
    """

    evidence: float = 1.0
    point: float = 0.0
    motion: float = 1.0
    track: float = 0.0
    gap: float = 0.0
    crowding: float = 0.0


@dataclass(frozen=True)
class Motion:
    """Variances are per axis and frame.

    Attributes:
        slow, fast: The variances of Brownian steps.
        speed, speed_variance: Of a directed run when it starts, in any direction.
        acceleration: The variance of the change from one step of a run to the next.
        switch: Shape (4, 3): the chance of each mode after each mode, and after NEW.
    """

    slow: float
    fast: float
    speed: float
    speed_variance: float
    acceleration: float
    switch: np.ndarray

    @classmethod
    def guess(cls, name: MotionName, step: float, far: float, ndim: int) -> "Motion":
        """From the typical length of a step, and that of a long one."""
        allowed = np.isin(range(NEW), MODES[name])
        switch = (np.eye(NEW + 1, NEW) + 0.15) * allowed
        variance = step**2 / ndim
        slow = variance * (0.5 if allowed[FAST] else 1)
        speed = max(1.5 * step, 0.7 * far) if allowed[SLOW] else step
        fast = max(4 * variance, far**2 / (2 * ndim))
        return cls(
            slow,
            fast,
            speed,
            speed**2 / 5,
            max(slow, speed**2 / 25),
            switch / switch.sum(axis=1, keepdims=True),
        )

    @property
    def shares(self) -> np.ndarray:
        return self.switch[NEW]

    @property
    def surprise(self) -> float:
        """How far a step typically is from its prediction, along one axis."""
        return math.exp(self.shares @ np.log([self.slow, self.fast, self.acceleration]) / 2)

    def reach(self, lag: int, noise: float) -> float:
        """The distance beyond which hardly any particle moves. Measuring adds the variance `noise`."""
        variances = np.array([self.slow * lag, self.fast * lag, self.speed_variance * lag**2]) + noise
        rare = 2e-5 if lag == 1 else 5e-3  # gaps are rare themselves
        tails = np.sqrt(2 * variances * np.log((self.shares / rare).clip(min=1)))
        return float((tails + (tails > 0) * np.array([0, 0, self.speed * lag])).max())


@dataclass(frozen=True)
class Parameters:
    """What is estimated from each movie. Densities are per frame and unit of area, or volume.

    Attributes:
        births, density: Of new particles, and of all.
        clutter: The density of spots that last a single frame.
        ending, miss: The chances per frame that a particle goes, and that it is not seen.
        brightness, brightness_variance: Of a spot's height without noise.
    """

    motion: Motion
    births: float
    density: float
    clutter: float
    ending: float = 0.08
    miss: float = 0.05
    brightness: float = 0.0
    brightness_variance: float = 0.0

    @property
    def faintness(self) -> float:
        """From 0, for a table or for spots that one frame reveals, to 1 where only their tracks do."""
        return min(max(_PLAIN - self.brightness, 0.0), 1.0) if self.brightness else 0.0

    def evidence(self, points: Points) -> np.ndarray:
        """log ∫ p(image | a particle at x) / p(image | none) dx around each point; infinite for a table.

        A spot of brightness a gives a peak of height z the ratio exp(a z − a²/2), over a region that shrinks
        as (a z)^(−d/2). The brightness is integrated out under a normal prior with a flat tail.
        """
        if points.evidence is not None:
            return points.evidence
        if points.height is None:
            return np.full(len(points), np.inf)
        z, spread = points.height, 1 + self.brightness_variance
        usual = np.exp(-((z - self.brightness) ** 2) / (2 * spread)) / math.sqrt(spread)
        odd = _ODD_BRIGHTNESS * math.sqrt(2 * math.pi) / (2 * self.brightness)
        brightness = z + (self.brightness - z) * usual / (spread * (usual + odd))
        sharpness = (z * brightness).clip(min=2) ** (points.ndim / 2)
        return z**2 / 2 + np.log((usual + odd) * points.footprint / sharpness)

    def odds(self, points: Points) -> np.ndarray:
        """The weight of each point within a trajectory, against its being noise or clutter."""
        return 1 / (np.exp(-self.evidence(points).clip(min=-50)) + self.clutter)
