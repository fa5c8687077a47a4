"""One frame's cells as an image, edited until they agree with the pins in that frame."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from jointtrack.conservation.mergers import cut
from jointtrack.core.columns import Columns
from jointtrack.core.errors import InputError
from jointtrack.io.pins import MOST_IN_A_BLOB
from jointtrack.pipeline.correction.cells import Cells

_APART = 1 / 3  # cell diameters; within one object, nearer points are the same cell
_WIDEST = 0.75  # the radius of a new cell at most, in diameters
_FAINTEST = 16  # levels of evidence above its surroundings
_LEAST_FOUND = 0.2  # of a typical cell


class Contradiction(InputError):
    """`rows` are the names of pins that cannot all hold."""

    def __init__(self, rows: Iterable[str], reason: str) -> None:
        self.rows = list(rows)
        *others, last = self.rows
        named = [name.removesuffix(last[last.index(" of ") :]) for name in others]
        super().__init__(
            f"The pins in {', '.join(named)} and {last} contradict each other: {reason}. Remove one."
        )


@dataclass(frozen=True)
class Marks(Columns):
    """The points of pins in one frame. All but the empty ones lie in a cell.

    Attributes:
        count: -1 but for `count` pins.
        is_cell: Whether it is that of a `cell` pin.
        source: For the end of a link, the label of the cell at its start; 0 for the rest.
    """

    name: np.ndarray
    place: np.ndarray
    count: np.ndarray
    is_cell: np.ndarray
    is_empty: np.ndarray
    source: np.ndarray


class Canvas:
    """Node i has the label i + 1. A changed cell gets the next free label, and adds its old one to `made`."""

    def __init__(self, cells: Cells, t: int, made: list[int]) -> None:
        self.cells, self.made, self._touching = cells, made, np.ones((3,) * len(cells.shape))
        same = np.arange(len(cells) + 1, dtype=np.int32)
        self.labels = (
            cells.objects.runs.frames(t, t + 1).paint(same, cells.objects.launcher).reshape(cells.shape)
        )

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.labels[tuple(places.T)]

    def obey(self, marks: Marks, evidence: Callable[[], np.ndarray]) -> np.ndarray:
        """Returns the flat indices of the pixels in and next to counted blobs."""
        wanted = marks.select(~marks.is_empty)
        for at in np.flatnonzero(marks.count == 0):
            blob = self._blob(marks.place[at])
            if len(inside := wanted.name[blob[tuple(wanted.place.T)]]):
                raise Contradiction([marks.name[at], inside[0]], "one needs a cell in a blob that holds none")
            self.labels[blob] = 0
        self._erase(np.setdiff1d(self.at(marks.place[marks.is_empty]), self.at(wanted.place)))
        for place in wanted.place[self.at(wanted.place) == 0]:
            if not self.at(place):
                self._draw(place, evidence())
        found, shared = np.unique(self.at(marks.place), return_counts=True)
        for label in found[(shared > 1) & (found > 0)]:
            self._separate(label, marks.select(self.at(marks.place) == label))
        self._erase(self.at(marks.place[marks.is_empty]))
        counted = [self._count(wanted, at) for at in np.flatnonzero(wanted.count > 0).tolist()]
        return np.concatenate([np.zeros(0, np.int64), *counted])

    def _erase(self, labels: np.ndarray) -> None:
        for label in labels[labels > 0]:
            self.labels[self.labels == label] = 0

    def _paint(self, places: np.ndarray, part: np.ndarray | int = 0) -> None:
        """New cells, one for each part."""
        old = self.at(places[0]) - 1 - len(self.cells)
        origin = self.made[old] if old >= 0 else int(self.at(places[0]))
        self.labels[tuple(places.T)] = len(self.cells) + len(self.made) + 1 + part
        self.made += [origin] * (np.max(part) + 1)

    def _places(self, region: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(np.flatnonzero(region), self.labels.shape), axis=1)

    def _patch(self, region: np.ndarray, place: np.ndarray) -> np.ndarray:
        patches = ndimage.label(region, self._touching)[0]
        return region & (patches == patches[tuple(place)])

    def _blob(self, place: np.ndarray) -> np.ndarray:
        return self._patch(self.labels > 0, place)

    def _draw(self, place: np.ndarray, evidence: np.ndarray) -> None:
        """What stands out around the place, however faintly; or else a ball of the typical size."""
        reach = np.ceil(_WIDEST / self.cells.scaled(np.ones(len(place)))).astype(int)
        low = (place - reach).clip(min=0)
        box = tuple(map(slice, low, place + reach + 1))
        is_free, levels = self.labels[box] == 0, evidence[box].astype(float)
        offsets = np.moveaxis(np.indices(levels.shape), 0, -1) + low - place
        distance, level = np.linalg.norm(self.cells.scaled(offsets), axis=-1), levels[tuple(place - low)]
        floor, ball = np.quantile(levels, 0.2), distance <= 0.5
        shape = self._patch(is_free & (distance <= _WIDEST) & (2 * levels >= level + floor), place - low)
        if level < floor + _FAINTEST or shape.sum() < _LEAST_FOUND * ball.sum():
            shape = self._patch(is_free & ball, place - low)
        self._paint(np.argwhere(shape) + low)

    def _differ(self, marks: Marks) -> np.ndarray:
        """For each pair of marks, whether no one cell can have both."""
        scaled, source, is_empty = self.cells.scaled(marks.place), marks.source, marks.is_empty
        is_far, are_ends = cdist(scaled, scaled) > _APART, np.outer(source > 0, source > 0)
        is_together = np.equal.outer(*[self.at(marks.place)] * 2)
        musts = {
            "one needs a cell where the other allows none": np.not_equal.outer(is_empty, is_empty),
            "a cell comes from only one": are_ends & np.not_equal.outer(source, source),
        }
        for reason, must in musts.items():
            if len(pairs := np.argwhere(must & is_together & ~is_far)):
                raise Contradiction(marks.name[pairs[0]], reason)
        return np.any([*musts.values(), is_far & (are_ends | np.outer(marks.is_cell, marks.is_cell))], axis=0)

    def _separate(self, label: int, marks: Marks) -> None:
        """Cut a cell between the marks that differ. A pixel goes with the nearest mark."""
        if not (differ := self._differ(marks)).any():
            return
        places, spot = np.unique(marks.place, axis=0, return_inverse=True)
        holds = np.equal.outer(np.arange(len(places)), spot.ravel())
        differ, scaled, part = holds @ differ @ holds.T, self.cells.scaled(places), np.full(len(places), -1)
        for at in np.argsort(-differ.sum(axis=1), kind="stable"):
            fitting = np.flatnonzero((part >= 0) & ~np.isin(part, part[differ[at]]))
            distance = cdist(scaled[[at]], scaled[fitting])
            part[at] = part[fitting[distance.argmin()]] if len(fitting) else part.max() + 1
        pixels = self._places(self.labels == label)
        self._paint(pixels, part[cdist(self.cells.scaled(pixels), scaled).argmin(axis=1)])

    def _count(self, marks: Marks, at: int) -> np.ndarray:
        blob, name, count = self._blob(marks.place[at]), marks.name[at], marks.count[at]
        inside, pixels = marks.select(blob[tuple(marks.place.T)]), self._places(blob)
        if len(others := inside.name[(inside.count > 0) & (inside.count != count)]):
            raise Contradiction([name, others[0]], "they give one blob two counts")
        labels, sizes = np.unique(self.at(pixels), return_counts=True)
        if len(labels) > MOST_IN_A_BLOB or len(pixels) < count:
            raise InputError(
                f"The blob in {name} is {len(labels)} touching cells of {len(pixels)} pixels in all, which "
                f"cannot be made {count}. Give a pin of the kind cell for each cell there instead."
            )
        parts = np.ones(len(labels), int)
        for _ in range(count - len(labels)):
            parts[np.argmax(sizes / (parts + 1))] += 1
        for label, k in zip(labels[parts > 1], parts[parts > 1].tolist(), strict=True):
            own = pixels[self.at(pixels) == label]
            points = (own - own.mean(axis=0)) * self.cells.spacing
            self._paint(own, cut(np.zeros(len(own), int), points, k, self.cells.spacing))
        for _ in range(len(labels) - count):
            self._join(pixels, inside, name)
        return np.flatnonzero(ndimage.binary_dilation(blob, self._touching))

    def _join(self, pixels: np.ndarray, marks: Marks, name: str) -> None:
        """The two cells among these pixels that lie nearest to each other, of those that may be one."""
        labels, owner = np.unique(self.at(pixels), return_inverse=True)
        centres = self.cells.scaled(np.stack([pixels[owner == k].mean(axis=0) for k in range(len(labels))]))
        holds, differ = np.equal.outer(labels, self.at(marks.place)), self._differ(marks)
        distance = np.where(
            holds @ differ @ holds.T | np.eye(len(labels), dtype=bool), np.inf, cdist(centres, centres)
        )
        if np.isinf(distance).all():
            raise Contradiction(
                [name, *marks.name[np.argwhere(differ)[0]]], "the others need more cells there"
            )
        self._paint(pixels[np.isin(owner, np.divmod(distance.argmin(), len(labels)))])
