"""The shape and look of one cell in one frame."""

from dataclasses import dataclass

import numpy as np

OUTLINE_WAVES = 4
TEXTURE_WAVES = 14
# The root mean square by which the outline departs from an ellipse, as a share of the radius.
BUMPINESS = 0.045


@dataclass(frozen=True)
class Waves:
    """A smooth random field of about unit variance: sqrt(2 / n) Σ cos(k · x + phase)."""

    vectors: np.ndarray
    phases: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, count: int, ndim: int, frequency: float) -> "Waves":
        return cls(rng.normal(0, frequency, (ndim, count)), rng.uniform(0, 2 * np.pi, count))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        angles = (points @ self.vectors + self.phases).astype(np.float32)
        return np.cos(angles).sum(-1) * np.sqrt(2 / len(self.phases))

    def drifted(self, rng: np.random.Generator, step: float) -> "Waves":
        return Waves(self.vectors, self.phases + rng.normal(0, step, len(self.phases)))


@dataclass(frozen=True)
class Body:
    """A bumpy ellipsoid with a texture that moves with it.

    Attributes:
        identity: From 1, and the same in every frame of the cell's life.
        mother: The identity of the cell that it comes from, or 0.
        centre: In units of a pixel's length along x.
        radius: That of a ball of the same size.
        stretch: A symmetric matrix of trace 0, whose exponential maps that ball to the ellipsoid.
        brightness: Relative to a typical cell.
        outline: The bumps, over directions.
        texture: Over the unit ball.
    """

    identity: int
    mother: int
    centre: np.ndarray
    radius: float
    stretch: np.ndarray
    brightness: float
    outline: Waves
    texture: Waves

    @property
    def axes(self) -> np.ndarray:
        """The matrix that maps the unit ball to the ellipsoid."""
        values, vectors = np.linalg.eigh(self.stretch)
        return self.radius * (vectors * np.exp(values)) @ vectors.T


def new_body(
    rng: np.random.Generator, identity: int, centre: np.ndarray, radius: float, brightness: float = 1.0
) -> Body:
    """A round cell with its own bumps and texture."""
    ndim = len(centre)
    outline, texture = Waves.draw(rng, OUTLINE_WAVES, ndim, 1.8), Waves.draw(rng, TEXTURE_WAVES, ndim, 4.0)
    return Body(identity, 0, centre, radius, np.zeros((ndim, ndim)), brightness, outline, texture)


def stretch_along(direction: np.ndarray, aspect: float) -> np.ndarray:
    """The stretch that makes a cell `aspect` times as long along a unit vector as across it."""
    return np.log(aspect) * (np.outer(direction, direction) - np.eye(len(direction)) / len(direction))


def ball_size(radius: float, ndim: int) -> float:
    """The area of a disc or the volume of a ball."""
    return (np.pi if ndim == 2 else 4 * np.pi / 3) * radius**ndim
