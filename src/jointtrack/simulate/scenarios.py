"""The four kinds of particle in the 2012 particle tracking challenge."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    """Lengths are in pixels along x, and times in frames.

    Attributes:
        count: Particles in a frame at low density.
        ending: One over the mean length of a track.
        widths: The spot's standard deviation along each axis. The last lies along the motion.
        jitter: The standard deviation of a Brownian step along one axis.
        speed: Of a directed run, which changes by `acceleration` in each frame.
        switching: The chances that a run starts, and that it stops.
    """

    count: int
    ending: float
    widths: tuple[float, ...]
    jitter: float = 0
    speed: float = 0
    acceleration: float = 0
    switching: tuple[float, float] = (0, 1)


SCENARIOS = {
    "vesicle": Scenario(102, 0.049, (1.44, 1.44), jitter=1.99),
    "receptor": Scenario(79, 0.077, (1.15, 1.15), jitter=0.62, speed=4.6, switching=(0.10, 0.18)),
    "microtubule": Scenario(60, 0.113, (1.2, 2.4), speed=5.2, acceleration=0.63, switching=(1, 0)),
    "virus": Scenario(79, 0.077, (2.7, 1.3, 1.3), jitter=0.62, speed=4.6, switching=(0.10, 0.18)),
}
