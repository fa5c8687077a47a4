"""A confluent layer as phase contrast shows endothelial cells: long, dark, and parted by bright lines.

Cells are the Voronoi regions of centres that crawl and push each other in a periodic box. The camera sees
part of that box, stretched along one direction and slowly bent.
"""

import math
from numbers import Real

import numpy as np
from scipy.spatial import KDTree

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.simulate.body import Waves, ball_size
from jointtrack.simulate.render import annotate, expose
from jointtrack.simulate.settings import Settings

_BEND, _BEND_FREQUENCY = 0.45, 0.35  # in cell diameters, and per cell diameter
_PERSISTENCE = 0.8
_PUSH = 0.15  # the share of their overlap by which two centres part in a frame
_SETTLING = 30  # frames before the movie starts
_LINE_WIDTH = 0.05  # cell diameters
_CYTOPLASM = 0.25  # its light, with 1 for a typical line


def _crawl(rng: np.random.Generator, box: np.ndarray, frames: int, speed: float) -> list[np.ndarray]:
    """The centres in each frame, in cell diameters."""
    ndim = len(box)
    centres = rng.uniform(0, box, (round(box.prod() / ball_size(0.5, ndim)), ndim))
    velocity, path = np.zeros_like(centres), []
    for _ in range(_SETTLING + frames):
        kick = rng.normal(0, speed * math.sqrt((1 - _PERSISTENCE**2) / ndim), centres.shape)
        velocity = _PERSISTENCE * velocity + kick
        one, other = KDTree(centres, boxsize=box).query_pairs(1, output_type="ndarray").T
        apart = (centres[one] - centres[other] + box / 2) % box - box / 2
        push, step = _PUSH * apart * (1 / np.linalg.norm(apart, axis=1, keepdims=True) - 1), velocity.copy()
        np.add.at(step, one, push)
        np.add.at(step, other, -push)
        centres = (centres + step) % box
        path.append(centres)
    return path[_SETTLING:]


def monolayer(
    seed: int = 0,
    shape: tuple[int, ...] = (256, 256),
    frames: int = 30,
    diameter: float = 24.0,
    speed: float = 1.5,
    texture: float = 0.2,
    noise: float = 4.0,
    aspect: float = 2.2,
) -> tuple[Movie, Truth]:
    """No cell divides, and the masks meet in the middle of the lines.

    `aspect` is how far the layer is stretched along one direction. Other arguments are as in `Settings`.
    """
    if not (isinstance(aspect, Real) and 1 <= float(aspect) <= 10):
        raise InputError(f"aspect={aspect} cannot be simulated. Give a number from 1 to 10.")
    settings = Settings().override(
        shape=shape, frames=frames, diameter=diameter, speed=speed, texture=texture, noise=noise
    )
    rng, shape, ndim = np.random.default_rng(seed), settings.shape, len(settings.shape)
    field = np.indices(shape).reshape(ndim, -1).T * settings.spacing / diameter
    along = np.append(np.zeros(ndim - 2), rng.normal(size=2))
    along /= np.linalg.norm(along)
    squeeze = aspect ** (1 / ndim) * (np.eye(ndim) - (1 - 1 / aspect) * np.outer(along, along))
    box = np.ptp(field @ squeeze, axis=0) + 2 + 8 * _BEND  # so that no cell is seen twice
    bends = [Waves.draw(rng, 6, ndim, _BEND_FREQUENCY) for _ in range(ndim)]
    grain, lines = Waves.draw(rng, 14, ndim, 7.0), Waves.draw(rng, 10, ndim, 2.5)
    path = _crawl(rng, box, frames, speed / diameter)
    patch = rng.uniform(0, 100, path[0].shape)  # where in the grain each cell's own texture lies
    smallest = Settings.least_seen * ball_size(diameter / 2, ndim) / settings.spacing.prod()

    light, owners = np.empty((frames, len(field)), np.float32), np.empty((frames, len(field)), np.int32)
    for t, centres in enumerate(path):
        points = (field + _BEND * np.stack([bend(field) for bend in bends], axis=1)) @ squeeze % box
        nearest = KDTree(centres, boxsize=box).query(points, 2)[1].T
        own, next_door = (points - centres[nearest] + box / 2) % box - box / 2
        to_line = (
            (next_door**2 - own**2).sum(axis=1) / np.linalg.norm((own - next_door) @ squeeze, axis=1) / 2
        )
        line = np.exp(-((to_line / _LINE_WIDTH) ** 2) / 2 + texture * lines(field))
        light[t] = line + _CYTOPLASM * np.exp(texture * grain(own + patch[nearest[0]]))
        owners[t] = (nearest[0] + 1) * (np.bincount(nearest[0]) >= smallest)[nearest[0]]
        bends, lines = [bend.drifted(rng, 0.02) for bend in bends], lines.drifted(rng, 0.4)
    truth = annotate(owners.reshape(frames, *shape), [[]] * frames)
    return expose(light.reshape(frames, *shape), settings, rng), truth
