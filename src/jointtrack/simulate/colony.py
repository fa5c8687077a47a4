"""Cells that move, press on each other, change shape, fade and divide."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from jointtrack.simulate.body import Body, ball_size, new_body, stretch_along
from jointtrack.simulate.settings import Settings

SETTLING_FRAMES = 8
ROUNDING_FRAMES = 3
YOUNGEST_MOTHER = 12  # frames since her own birth
FADED_BRIGHTNESS = (0.08, 0.35)
# Divisions stop when cells would cover this share of the world.
CONFLUENT = 0.7


@dataclass
class _Cell:
    """A body, and what it is heading for."""

    body: Body
    velocity: np.ndarray
    grown_radius: float
    usual_brightness: float
    mobility: float
    axis: np.ndarray  # along which it will divide
    age: int = YOUNGEST_MOTHER
    divides_in: int | None = None
    faded_for: int = 0
    fade: float = 1.0


class Colony:
    """Cells in a world that reaches past the field in y and x. One that leaves it re-enters as a new cell."""

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        (self.quirks,) = rng.spawn(1)
        self.ndim = len(settings.shape)
        field = (np.array(settings.shape) - 1) * settings.spacing
        margin = np.full(self.ndim, settings.diameter)
        # Along z, cells stay between the coverslips.
        margin[:-2] = -np.minimum(0.4 * settings.diameter, 0.45 * field[:-2])
        self.low, self.high = -margin, field + margin
        in_view = np.minimum(field + 0.5 * settings.diameter, self.high - self.low)
        count = round(settings.cells * np.prod((self.high - self.low) / in_view))
        self.identities = itertools.count(1)
        self.cells = [
            self._new_cell(centre) for centre in rng.uniform(self.low, self.high, (count, self.ndim))
        ]
        for _ in range(SETTLING_FRAMES):
            self._move()

    def step(self) -> list[Body]:
        """Advance by one frame, and return the cells as they look in it."""
        room = CONFLUENT * np.prod(self.high - self.low) / ball_size(self.settings.diameter / 2, self.ndim)
        may_divide = len(self.cells) < room
        self.cells = [after for cell in self.cells for after in self._live(cell, may_divide)]
        self._move()
        return [self._look(cell) for cell in self.cells]

    def _look(self, cell: _Cell) -> Body:
        return replace(
            cell.body,
            radius=cell.body.radius * self.quirks.lognormal(0, self.settings.flicker),
            brightness=cell.body.brightness * (cell.fade if cell.faded_for else 1),
        )

    def _new_cell(self, centre: np.ndarray) -> _Cell:
        radius = self.settings.diameter / 2 * self.rng.lognormal(0, self.settings.size_spread)
        brightness = self.rng.lognormal(0, self.settings.brightness_spread)
        body = new_body(self.rng, next(self.identities), centre, radius, brightness)
        body, mobility = (
            replace(body, stretch=self._random_stretch()),
            self.quirks.lognormal(0, self.settings.speed_spread),
        )
        axis = self.quirks.normal(size=self.ndim)
        axis[:-2] *= 0.3  # Cells divide mostly along the coverslip.
        return _Cell(
            body,
            mobility * self._random_velocity(),
            radius,
            brightness,
            mobility,
            axis / np.linalg.norm(axis),
        )

    def _random_velocity(self) -> np.ndarray:
        return self.rng.normal(0, self.settings.speed / np.sqrt(self.ndim), self.ndim)

    def _random_stretch(self) -> np.ndarray:
        matrix = self.rng.normal(0, self.settings.elongation, (self.ndim, self.ndim))
        return (matrix + matrix.T) / 2 - np.trace(matrix) / self.ndim * np.eye(self.ndim)

    def _live(self, cell: _Cell, may_divide: bool) -> list[_Cell]:
        """What becomes of a cell in one frame, apart from its position."""
        if cell.divides_in == 0:
            return self._divide(cell)
        settings, rng, body = self.settings, self.rng, cell.body
        cell.age += 1
        if cell.faded_for:
            cell.faded_for -= 1
        elif cell.divides_in is None:
            if may_divide and cell.age > YOUNGEST_MOTHER and rng.random() < settings.division_rate:
                cell.divides_in = ROUNDING_FRAMES
            elif rng.random() < settings.fade_rate:
                cell.faded_for, cell.fade = int(rng.integers(1, 3)), rng.uniform(*FADED_BRIGHTNESS)
        if cell.divides_in is None:
            stretch = _correlated(body.stretch, self._random_stretch(), settings.shape_memory)
            radius = body.radius + settings.growth * (cell.grown_radius - body.radius)
            brightness = body.brightness + 0.25 * (cell.usual_brightness - body.brightness)
        else:
            cell.divides_in -= 1
            cell.velocity *= 0.5
            stretch = 0.4 * body.stretch + 0.6 * stretch_along(cell.axis, 1 / settings.mitotic_aspect)
            radius = body.radius * settings.mitotic_size ** (1 / ROUNDING_FRAMES)
            brightest = settings.mitotic_brightness * cell.usual_brightness
            brightness = body.brightness + 0.5 * (brightest - body.brightness)
        cell.body = replace(
            body,
            stretch=stretch,
            radius=radius,
            brightness=brightness * rng.lognormal(0, 0.02),
            outline=body.outline.drifted(rng, 0.2),
            texture=body.texture.drifted(rng, 0.15),
        )
        return [cell]

    def _divide(self, mother: _Cell) -> list[_Cell]:
        settings, direction = self.settings, mother.axis
        radius = mother.body.radius * settings.daughter_size ** (1 / self.ndim)
        distance = settings.parting * radius * self.rng.uniform(0.8, 1.3)
        daughters = []
        for away in (direction, -direction):
            cell = self._new_cell(mother.body.centre + distance * away)
            cell.body = replace(
                cell.body,
                mother=mother.body.identity,
                radius=radius * self.rng.lognormal(0, 0.04),
                stretch=stretch_along(direction, self.rng.uniform(0.65, 0.95) / settings.mitotic_aspect**0.5),
                brightness=0.9 * mother.body.brightness,
            )
            cell.usual_brightness = mother.usual_brightness * self.rng.lognormal(0, 0.05)
            cell.velocity, cell.age = 0.12 * self.settings.diameter * away, 0
            daughters.append(cell)
        return daughters

    def _move(self) -> None:
        if not self.cells:
            return
        for cell in self.cells:
            fresh = cell.mobility * self._random_velocity()
            cell.velocity = _correlated(cell.velocity, fresh, self.settings.persistence)
        # A daughter's first step is the division itself.
        centres = np.array([cell.body.centre + (cell.age > 0) * cell.velocity for cell in self.cells])
        centres = self._jostle(centres)
        centres[:, :-2] = centres[:, :-2].clip(self.low[:-2], self.high[:-2])
        outside = ((centres < self.low) | (centres > self.high)).any(axis=1)
        for index, (cell, centre) in enumerate(zip(self.cells, centres, strict=True)):
            if outside[index]:
                self.cells[index] = self._new_cell(self.low + (centre - self.low) % (self.high - self.low))
                self.cells[index].velocity = cell.velocity
            else:
                cell.body = replace(cell.body, centre=centre)

    def _jostle(self, centres: np.ndarray) -> np.ndarray:
        """Draw close neighbours together once, then push apart those that overlap too far."""
        settings = self.settings
        axes = np.array([cell.body.axes for cell in self.cells])
        sticky = np.array([cell.age > ROUNDING_FRAMES for cell in self.cells])
        pairs = KDTree(centres).query_pairs(2 * settings.diameter, output_type="ndarray")
        first, second = pairs.T
        for adhesion in (settings.adhesion, 0, 0, 0, 0):
            offset = centres[second] - centres[first]
            distance = np.linalg.norm(offset, axis=1)
            direction = offset / np.maximum(distance, 1e-9)[:, None]
            touching = np.linalg.norm(np.einsum("pcij,pj->pci", axes[pairs], direction), axis=2).sum(axis=1)
            gap = distance - (1 - settings.squeeze) * touching
            near = (gap < 0.4 * settings.diameter) & sticky[first] & sticky[second]
            pull = 0.5 * (gap * np.where(gap < 0, 0.8, adhesion * near))[:, None] * direction
            np.add.at(centres, first, pull)
            np.add.at(centres, second, -pull)
        return centres


def _correlated(before: np.ndarray, fresh: np.ndarray, memory: float) -> np.ndarray:
    """A step of the autoregressive process that keeps the distribution of `fresh`."""
    return memory * before + np.sqrt(1 - memory**2) * fresh
