"""Which detections may follow which, and what the division forest sees of a mother and two children."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from jointtrack.conservation.detections import BRIGHTNESS, ELONGATION, SIZE, Detections
from jointtrack.core.geometry import are_passing
from jointtrack.core.groups import rank_within

_NEAREST = 6  # transitions for each detection and direction, so that their number cannot grow as a square
FAMILY = (
    *("size", "elongation", "brightness", "growth", "brightening"),
    *("first_step", "second_step", "first_size", "second_size", "children_size", "size_asymmetry"),
    *("first_brightness", "second_brightness", "first_elongation", "second_elongation"),
    *("separation", "midpoint_offset", "rival_step"),
)


@dataclass(frozen=True)
class Graph:
    """Transitions, with their lengths in pixels along x."""

    detections: Detections
    source: np.ndarray
    target: np.ndarray
    distance: np.ndarray

    @classmethod
    def within(cls, detections: Detections, d_max: float) -> "Graph":
        """Between consecutive frames."""
        # Time is one more axis, along which frames lie too far apart to be neighbours.
        d_max = min(d_max, 2 * np.abs(detections.position).sum(axis=1).max(initial=1))
        points = np.column_stack([detections.frame * 2.0 * d_max, detections.position])
        tree, ahead, keys = KDTree(points), np.eye(points.shape[1])[0] * 2 * d_max, []
        for sign in (1, -1):
            distance, other = tree.query(points + sign * ahead, _NEAREST, distance_upper_bound=d_max)
            one = np.nonzero(np.isfinite(distance))[0]
            source, target = (one, other[np.isfinite(distance)])[::sign]
            keys.append(source << 32 | target)
        return cls._of(detections, *np.divmod(np.union1d(*keys), 2**32))

    @classmethod
    def _of(cls, detections: Detections, source: np.ndarray, target: np.ndarray) -> "Graph":
        steps = detections.position[target] - detections.position[source]
        return cls(detections, source, target, np.linalg.norm(steps, axis=1))

    @property
    def missed(self) -> np.ndarray:
        """The frames that each transition skips."""
        return self.detections.frame[self.target] - self.detections.frame[self.source] - 1

    def in_field(self, to_edge: np.ndarray, diameter: float) -> "Graph":
        """Without the transitions from a cell that leaves the field to another that enters it."""
        shortest = self.distance[rank_within(self.source, self.distance) == 0]
        typical = float(np.median(shortest)) if len(shortest) else 0
        ends = to_edge[np.stack([self.source, self.target])] / diameter
        kept = ~are_passing(ends, self.distance / diameter, typical / diameter)
        return Graph(self.detections, self.source[kept], self.target[kept], self.distance[kept])

    def bridged(self, max_gap: int, diameter: float, d_max: float) -> "Graph":
        """With transitions over gaps, where nothing lies in a cell's place until it is seen there again.

        A cell that is in a merger must not skip that.
        """
        found, sources, targets = self.detections, [self.source], [self.target]
        is_close, every = self.distance < diameter, np.arange(len(found))
        lost, back = (np.setdiff1d(every, ends[is_close]) for ends in (self.source, self.target))
        reach = min(diameter, d_max)
        points = np.column_stack([found.frame * 2.0 * reach, found.position])
        tree, ahead = KDTree(points[back]), np.eye(points.shape[1])[0] * 2 * reach
        for lag in range(2, max_gap + 2):
            distance, other = tree.query(points[lost] + lag * ahead, distance_upper_bound=reach)
            is_found = np.isfinite(distance)
            sources.append(lost[is_found])
            targets.append(back[other[is_found]])
            lost = lost[~is_found]
        return self._of(found, np.concatenate(sources), np.concatenate(targets))

    def _nearest(self, end: np.ndarray, other: np.ndarray, rank: int) -> np.ndarray:
        """For each detection, the `other` end of its transition of that rank by length, or -1."""
        found, chosen = np.full(len(self.detections), -1), rank_within(end, self.distance) == rank
        found[end[chosen]] = other[chosen]
        return found

    def families(self, diameter: float) -> np.ndarray:
        """Shape (detections, `FAMILY`). The children are the two nearest successors, or one twice."""
        position, features = self.detections.position / diameter, self.detections.features
        own = np.arange(len(position))
        first, second = (self._nearest(self.source, self.target, rank) for rank in (0, 1))
        before, other = (self._nearest(self.target, self.source, rank) for rank in (0, 1))
        first = np.where(first >= 0, first, own)
        second = np.where(second >= 0, second, first)
        earlier, rival = np.where(before >= 0, before, own), np.where(before == -1, -1, before)[second]
        rival = np.where(rival == own, other[second], rival)  # who else could be the second child's past
        size, elongation, light = features[:, [SIZE, ELONGATION, BRIGHTNESS]].T

        def apart(one: np.ndarray, another: np.ndarray) -> np.ndarray:
            return np.linalg.norm(position[one] - position[another], axis=1)

        columns = [
            *(size, elongation, light, size / size[earlier], light - light[earlier]),
            *(apart(own, first), apart(own, second), size[first] / size, size[second] / size),
            *((size[first] + size[second]) / size, np.abs(np.log(size[first] / size[second]))),
            *(light[first] - light, light[second] - light, elongation[first], elongation[second]),
            apart(first, second),
            np.linalg.norm((position[first] + position[second]) / 2 - position, axis=1),
            np.where(rival >= 0, apart(rival, second), np.inf).clip(max=3),
        ]
        return np.stack(columns, axis=1, dtype=np.float32)
