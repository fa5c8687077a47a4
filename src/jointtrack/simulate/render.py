"""From cells to pixels: their light, their masks, and what a camera makes of them."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.simulate.body import BUMPINESS, Body, Waves, ball_size
from jointtrack.simulate.settings import Settings

CAMERA_OFFSET = 100
PIXEL_SIZE = 0.5  # µm along x. Only 3D movies are calibrated, since they must carry their z step.
SEAM_WIDTH = 1.5


def paint(bodies: Sequence[Body], settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """One frame's light, with 1 for a typical cell, and the identity of the cell in each pixel.

    Where cells overlap, a pixel goes to the one that it lies deeper in, which flattens them where they touch.
    """
    light = np.zeros(settings.shape, np.float32)
    owner = np.zeros(settings.shape, np.int32)
    deepest, second = np.full((2, *settings.shape), -np.inf, np.float32)
    for body in bodies:
        box, points = _surroundings(body, settings)
        distance = np.linalg.norm(points, axis=-1)
        bumps = body.outline(points / np.maximum(distance, 1e-6)[..., None])
        depth = body.radius * (1 + BUMPINESS * bumps - distance)
        wins = (depth > 0) & (depth > deepest[box])
        second[box] = np.maximum(second[box], np.minimum(depth, deepest[box]))
        deepest[box] = np.maximum(deepest[box], depth)
        owner[box][wins] = body.identity
        # A nucleus is thinner, and so dimmer, towards its rim.
        thickness = 1.1 - 0.25 * distance[wins] ** 2
        texture = body.texture(points[wins])
        holes = settings.nucleoli * (-3 * texture - 2).clip(0, 1) * (4 - 5 * distance[wins]).clip(0, 1)
        spots = (1 + settings.foci * (texture - 0.6).clip(0, 1) ** 2) / (1 + 0.2 * settings.foci)
        light[box][wins] = (
            body.brightness * thickness * np.exp(settings.texture * texture) * spots * (1 - holes)
        )
    inside = owner > 0
    light[inside] *= 1 - settings.seam * np.exp(-(((deepest[inside] - second[inside]) / 2 / SEAM_WIDTH) ** 2))

    typical = ball_size(settings.diameter / 2, len(settings.shape)) / settings.spacing.prod()
    sliver = (np.bincount(owner.ravel()) < settings.least_seen * typical)[owner]
    light[sliver] = owner[sliver] = 0
    return light, owner


def expose(light: np.ndarray, settings: Settings, rng: np.random.Generator) -> Movie:
    """Blur the frames of light, and add an uneven background, shot noise and read noise."""
    spacing, ndim = settings.spacing, len(settings.shape)
    field = _grid([slice(0, size) for size in settings.shape], spacing) / max(settings.shape)
    background = settings.background * np.exp(settings.unevenness * Waves.draw(rng, 6, ndim, 4.0)(field))
    # A microscope blurs about twice as far along z.
    sigma = settings.blur * np.array([2, 1, 1][-ndim:]) / spacing
    frames = np.empty(light.shape, np.uint16)
    for index, frame in enumerate(light):
        photons = rng.poisson(background + settings.contrast * ndimage.gaussian_filter(frame, sigma))
        frames[index] = (
            (photons + rng.normal(CAMERA_OFFSET, settings.noise, frame.shape)).round().clip(0, 65535)
        )
    return Movie(frames, tuple((PIXEL_SIZE * spacing).tolist()) if ndim == 3 else None)


def annotate(owners: np.ndarray, bodies: Sequence[Sequence[Body]]) -> Truth:
    """The truth of frames of identities. A cell that leaves the field and returns starts a new track."""
    nodes: list[tuple[int, int, int]] = []
    before: dict[int, int] = {}
    for frame, owner in enumerate(owners):
        mothers = {body.identity: body.mother for body in bodies[frame]}
        now = {}
        for identity in np.unique(owner[owner > 0]).tolist():
            now[identity] = len(nodes)
            nodes.append((frame, identity, before.get(identity, before.get(mothers.get(identity, 0), -1))))
        before = now
    frame_of, identity_of, predecessor = np.array(nodes, np.int64).reshape(-1, 3).T
    labels = Lineage(frame_of, identity_of, predecessor).ctc_labels()
    masks = {}
    for frame, owner in enumerate(owners):
        lookup = np.zeros(owner.max() + 1, np.uint16 if labels.max(initial=0) < 2**16 else np.uint32)
        lookup[identity_of[frame_of == frame]] = labels[frame_of == frame]
        masks[frame] = lookup[owner]
    return Truth(Lineage(frame_of, labels, predecessor), masks, masks, {})


def paint_all(bodies: Sequence[Sequence[Body]], settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """`paint` for every frame."""
    light, owners = zip(*(paint(frame, settings) for frame in bodies), strict=True)
    return np.stack(light), np.stack(owners)


def _surroundings(body: Body, settings: Settings) -> tuple[tuple[slice, ...], np.ndarray]:
    """A box round the cell, and its pixels in coordinates in which the cell is the unit ball."""
    axes = body.axes
    reach = (1 + 3 * BUMPINESS) * np.linalg.norm(axes, axis=1) + SEAM_WIDTH
    corners = np.ceil([(body.centre + side * reach) / settings.spacing for side in (-1, 1)])
    box = tuple(map(slice, *corners.clip(0, settings.shape).astype(int)))
    return box, (_grid(box, settings.spacing) - body.centre) @ np.linalg.inv(axes)


def _grid(box: Sequence[slice], spacing: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.mgrid[tuple(box)], 0, -1) * spacing
