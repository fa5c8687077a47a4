"""Finding the points that lie nearest to a place within one frame."""

import math
from typing import Any

import numpy as np

from jointtrack.sampling.kernel import Kernel, Launcher, jitable

NONE = -1
_STRIP = 2.0  # cell diameters; each frame's points are sorted along x within such strips of y


@jitable
def shortlist(items: Any, costs: Any, item: int, cost: float) -> None:
    """Put an item in a list that is sorted by cost, if it is cheaper than the last."""
    at = len(costs) - 1
    if cost >= costs[at]:
        return
    while at > 0 and costs[at - 1] > cost:
        items[at], costs[at] = items[at - 1], costs[at - 1]
        at -= 1
    items[at], costs[at] = item, cost


@jitable
def _scan_strip(place: Any, gap: float, points: Any, start: int, stop: int, found: Any, squared: Any) -> None:
    """Outwards along x from the place, for as long as a point can be near enough."""
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if points[middle, 2] < place[2] else (low, middle)
    for step in (1, -1):
        at = low if step > 0 else low - 1
        while start <= at < stop and gap**2 + (points[at, 2] - place[2]) ** 2 < squared[len(squared) - 1]:
            total = 0.0
            for axis in range(len(place)):
                total += (points[at, axis] - place[axis]) ** 2
            shortlist(found, squared, at, total)
            at += step


@Kernel
def search(index: int, frame: Any, places: Any, points: Any, starts: Any, found: Any, squared: Any) -> None:
    place, strips = places[index], starts.shape[1] - 1
    if not 0 <= frame[index] < len(starts):
        return
    bounds, own = starts[frame[index]], min(int(max(place[1], 0) / _STRIP), strips - 1)
    for ring in range(strips):
        in_reach = False
        for strip in range(own - ring, own + ring + 1, max(2 * ring, 1)):
            gap = max(strip * _STRIP - place[1], place[1] - (strip + 1) * _STRIP, 0.0)
            if 0 <= strip < strips and gap**2 < squared[index, squared.shape[1] - 1]:
                _scan_strip(
                    place, gap, points, bounds[strip], bounds[strip + 1], found[index], squared[index]
                )
                in_reach = True
        if not in_reach:
            return


class FrameSearch:
    """Among some of the points, which are (z, y, x) in cell diameters and any further coordinates."""

    def __init__(self, frame: np.ndarray, points: np.ndarray, launcher: Launcher, among: np.ndarray) -> None:
        frame, points = frame[among], points.take(among, axis=0)
        strip = (points[:, 1] / _STRIP).astype(int)
        frames, strips = frame.max(initial=0) + 1, strip.max(initial=0) + 1
        strip += frame * strips
        order = np.argsort(strip * (points[:, 2].max(initial=0) + 1.0) + points[:, 2])
        starts = np.append(0, np.bincount(strip, minlength=frames * strips).cumsum())
        self._starts = launcher.put(starts[strips * np.arange(frames)[:, None] + np.arange(strips + 1)])
        self._points, self._launcher = launcher.put(points.take(order, axis=0).astype(np.float32)), launcher
        self._ids = np.append(among[order], NONE).astype(np.int32)

    def nearest(
        self, frame: np.ndarray, places: np.ndarray, count: int, within: float = np.inf
    ) -> np.ndarray:
        """Shape (places, count), nearest first, with NONE where there are too few."""
        put, shape = self._launcher.put, (len(places), count)
        found, squared = put(np.full(shape, NONE, np.int32)), put(np.full(shape, within**2, np.float32))
        asked = put(frame.astype(np.int32, copy=False)), put(places.astype(np.float32, copy=False))
        self._launcher.run(search, len(places), *asked, self._points, self._starts, found, squared)
        return self._ids[self._launcher.get(found)]


class AnySearch:
    """`FrameSearch` among positions in 2D or 3D, in any unit and at any offset."""

    def __init__(self, frame: np.ndarray, position: np.ndarray, launcher: Launcher) -> None:
        self._low = position.min(axis=0, initial=np.inf)
        strips = math.sqrt(1 + len(frame) / (1 + frame.max(initial=0))) / 2
        self.unit = float((position - self._low).max(initial=0)) / (_STRIP * strips) or 1.0
        self._search = FrameSearch(frame, self._scaled(position), launcher, np.arange(len(frame)))

    def _scaled(self, position: np.ndarray) -> np.ndarray:
        places = np.zeros((len(position), 3), np.float32)
        places[:, 3 - position.shape[1] :] = (position - self._low) / self.unit
        return places

    def nearest(
        self, frame: np.ndarray, places: np.ndarray, count: int, within: float = np.inf
    ) -> np.ndarray:
        return self._search.nearest(frame, self._scaled(places), count, within / self.unit)
