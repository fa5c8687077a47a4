"""Small scripted movies, each with one thing that a single frame gets wrong or that a tracker must keep.

The cell that a scene is about has label 1, and its partners the next labels. Most scenes have two bystanders.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.simulate.body import Body, new_body, stretch_along
from jointtrack.simulate.render import annotate, expose, paint_all
from jointtrack.simulate.settings import Settings, checked

LOOK = Settings(shape=(96, 96), frames=14, unevenness=0.07)  # the usual slope of light, in a smaller field
RADIUS = LOOK.diameter / 2
ALONG_X = np.array([0.0, 1.0])

MERGED_FRAMES = range(5, 9)
SPLIT_FRAMES = range(6, 8)
FAINT_FRAME = 7
DIVISION_FRAME = 7  # the daughters' first
FALSE_FRAME = 7


def merged_pair(seed: int = 0) -> tuple[Movie, Truth]:
    """Two cells approach, look like one smooth ellipse during `MERGED_FRAMES`, and part."""
    rng = np.random.default_rng(seed)
    left, right = _cell(rng, 1, 0.9 * RADIUS), _cell(rng, 2, 0.9 * RADIUS)
    bodies = _bystanders(rng)
    for frame, cells in enumerate(bodies):
        apart = max(MERGED_FRAMES[0] - frame, frame - MERGED_FRAMES[-1])
        if frame in MERGED_FRAMES:
            cells.append(replace(left, radius=1.3 * left.radius, stretch=stretch_along(ALONG_X, 1.45)))
        else:
            shift = (left.radius + 2.2 * apart - 0.5) * ALONG_X
            cells += [replace(left, centre=left.centre - shift), replace(right, centre=right.centre + shift)]
    light, owners = paint_all(bodies, LOOK)
    owners[(owners == 1) & (np.arange(LOOK.shape[1]) > left.centre[1])] = 2
    return expose(light, LOOK, rng), annotate(owners, bodies)


def split_cell(seed: int = 0) -> tuple[Movie, Truth]:
    """During `SPLIT_FRAMES`, a band as dark as the background cuts a long cell into two rounded halves."""
    rng = np.random.default_rng(seed)
    cell = replace(_cell(rng, 1, 1.2 * RADIUS), stretch=stretch_along(ALONG_X, 1.6))
    bodies = [[*others, _drifted(cell, frame)] for frame, others in enumerate(_bystanders(rng))]
    light, owners = paint_all(bodies, LOOK)
    for frame in SPLIT_FRAMES:
        y, x = np.indices(LOOK.shape) - bodies[frame][-1].centre[:, None, None]
        light[frame][(owners[frame] == 1) & (np.abs(x) < 2 + 2.5 * (y / RADIUS) ** 2)] = 0
    return expose(light, LOOK, rng), annotate(owners, bodies)


def faint_cell(seed: int = 0, contrast: float = 0.06) -> tuple[Movie, Truth]:
    """In `FAINT_FRAME`, a cell keeps only the share `contrast` of its light."""
    rng = np.random.default_rng(seed)
    cell = _cell(rng, 1, RADIUS)
    bodies = [[*others, _drifted(cell, frame)] for frame, others in enumerate(_bystanders(rng))]
    bodies[FAINT_FRAME][-1] = replace(bodies[FAINT_FRAME][-1], brightness=checked("contrast", contrast))
    light, owners = paint_all(bodies, LOOK)
    return expose(light, LOOK, rng), annotate(owners, bodies)


def dividing_cell(seed: int = 0) -> tuple[Movie, Truth]:
    """A cell rounds and brightens. From `DIVISION_FRAME` on, two smaller daughters part and grow."""
    rng = np.random.default_rng(seed)
    return _filmed(rng, _family(rng), _bystanders(rng))


def merger_beside_division(seed: int = 0) -> tuple[Movie, Truth]:
    """A cell divides just above two that are pressed together, and part soon after."""
    rng, down = np.random.default_rng(seed), np.array([12.0, 0.0])
    family = [[replace(cell, centre=cell.centre - down) for cell in cells] for cells in _family(rng)]
    pair = [
        [replace(cell, centre=cell.centre + 1.5 * down) for cell in cells] for cells in _huddle(rng, 2, 4)
    ]
    return _filmed(rng, family, pair)


def three_in_a_blob(seed: int = 0) -> tuple[Movie, Truth]:
    """Three cells are pressed together during `MERGED_FRAMES`."""
    rng = np.random.default_rng(seed)
    return _filmed(rng, _huddle(rng, 3, 1))


def false_detection(seed: int = 0) -> tuple[Movie, Truth]:
    """In `FALSE_FRAME` alone, something that looks just like a cell floats by. The truth leaves it out."""
    rng = np.random.default_rng(seed)
    debris, bodies = _cell(rng, 1, 0.9 * RADIUS), _bystanders(rng)
    bodies[FALSE_FRAME].append(debris)
    light, owners = paint_all(bodies, LOOK)
    return expose(light, LOOK, rng), annotate(owners * (owners != debris.identity), bodies)


def leaving_cell(seed: int = 0) -> tuple[Movie, Truth]:
    """A cell runs out of the field to the right."""
    rng = np.random.default_rng(seed)
    cell = replace(_cell(rng, 1, RADIUS), centre=np.array([47.5, 80.0]))
    return _filmed(rng, [[_drifted(cell, frame, (0, 8))] for frame in range(LOOK.frames)], _bystanders(rng))


SCENES: dict[str, Callable[..., tuple[Movie, Truth]]] = {
    scene.__name__: scene
    for scene in (
        *(merged_pair, split_cell, faint_cell, dividing_cell),
        *(merger_beside_division, three_in_a_blob, false_detection, leaving_cell),
    )
}


def _filmed(rng: np.random.Generator, *groups: list[list[Body]]) -> tuple[Movie, Truth]:
    """Each group lists its cells frame by frame."""
    bodies = [[cell for cells in reversed(frame) for cell in cells] for frame in zip(*groups, strict=True)]
    light, owners = paint_all(bodies, LOOK)
    return expose(light, LOOK, rng), annotate(owners, bodies)


def _huddle(rng: np.random.Generator, count: int, first: int) -> list[list[Body]]:
    """Cells that come from all sides, overlap during `MERGED_FRAMES`, and go back."""
    cells = [_cell(rng, first + k, RADIUS) for k in range(count)]
    angles, frames = 2 * np.pi * np.arange(count) / count, np.arange(LOOK.frames)
    apart = np.maximum(MERGED_FRAMES[0] - frames, frames - MERGED_FRAMES[-1]).clip(min=0)
    reach = 0.8 * RADIUS / np.sin(np.pi / count) + 6 * np.sqrt(apart)
    places = reach[:, None, None] * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    return [[replace(c, centre=c.centre + at) for c, at in zip(cells, row, strict=True)] for row in places]


def _family(rng: np.random.Generator) -> list[list[Body]]:
    mother, daughters = _cell(rng, 1, RADIUS), {-1: _cell(rng, 2, RADIUS), 1: _cell(rng, 3, RADIUS)}
    bodies: list[list[Body]] = [[] for _ in range(LOOK.frames)]
    for frame, cells in enumerate(bodies):
        age = frame - DIVISION_FRAME
        if age < 0:
            rounded = 1 - 0.5 ** max(age + 4, 0)
            radius, brightness = RADIUS * (1 - 0.1 * rounded), 1 + (Settings.mitotic_brightness - 1) * rounded
            cells.append(
                replace(mother, radius=radius, brightness=brightness, stretch=(1 - rounded) * mother.stretch)
            )
            continue
        cells += [
            replace(
                daughter,
                mother=mother.identity,
                centre=mother.centre + side * (15 - 7.5 * 0.75**age) * ALONG_X,
                radius=RADIUS * (1 - 0.32 * 0.9**age),
                brightness=1 + 0.45 * 0.75**age,
                stretch=stretch_along(ALONG_X, 0.8),
            )
            for side, daughter in daughters.items()
        ]
    return bodies


def _cell(rng: np.random.Generator, identity: int, radius: float) -> Body:
    """A slightly oval cell in the middle of the field."""
    body = new_body(rng, identity, (np.array(LOOK.shape) - 1) / 2, radius)
    angle = rng.uniform(0, np.pi)
    return replace(body, stretch=stretch_along(np.array([np.sin(angle), np.cos(angle)]), 1.15))


def _drifted(body: Body, frame: int, velocity: tuple[float, float] = (0.3, 1.0)) -> Body:
    return replace(body, centre=body.centre + (frame - LOOK.frames // 2) * np.array(velocity))


def _bystanders(rng: np.random.Generator) -> list[list[Body]]:
    above = replace(_cell(rng, 4, RADIUS), centre=np.array([16.0, 28.0]), brightness=1.15)
    below = replace(_cell(rng, 5, 0.95 * RADIUS), centre=np.array([80.0, 66.0]), brightness=0.9)
    return [
        [_drifted(above, frame, (0.2, 1.2)), _drifted(below, frame, (-0.2, -1.0))]
        for frame in range(LOOK.frames)
    ]
