"""The graphical model: its energies, its states, and what makes a state valid.

Detection i holds x_i cells, f_ij of which move on to detection j, and d_i says whether it divides. With a_i
cells that appear and v_i that vanish, cells are conserved (Schiegg et al. 2013):

    a_i + Σ_h f_hi = x_i,      x_i + d_i = v_i + Σ_j f_ij,      d_i = 1 only if x_i = 1 and v_i = 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

WEIGHTS = ("w_det", "w_tr", "w_div", "w_app", "w_van")
# The energies of a `Problem`, and the place of each one's weight.
_ENERGIES = {"count": 0, "idle": 1, "move": 1, "division": 2, "appear": 3, "vanish": 4}


@dataclass(frozen=True)
class Flow:
    """x and d for each detection, and f for each transition."""

    count: np.ndarray
    divides: np.ndarray
    moved: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Lower energies are more likely.

    Attributes:
        source, target: The detections that each transition joins.
        count: Shape (detections, m + 1), the energy of holding 0 to m cells.
        idle: Of a transition that no cell takes. It is not negative, so the energy is convex in f.
        move: For each cell that takes it.
        division: Shape (detections, 2), of d = 0 and d = 1.
        appear, vanish: For each cell.
        can_divide: Whether d may be 1.
        least: The fewest cells that a detection may hold.
    """

    source: np.ndarray
    target: np.ndarray
    count: np.ndarray
    idle: np.ndarray
    move: np.ndarray
    division: np.ndarray
    appear: np.ndarray
    vanish: np.ndarray
    can_divide: np.ndarray
    least: int = 0

    def __len__(self) -> int:
        return len(self.count)

    @property
    def most(self) -> int:
        """The paper's m."""
        return self.count.shape[1] - 1

    def weighted(self, weights: np.ndarray) -> "Problem":
        """`weights` are in the order of `WEIGHTS`."""
        return replace(self, **{name: weights[k] * getattr(self, name) for name, k in _ENERGIES.items()})

    def __sub__(self, other: "Problem") -> "Problem":
        return replace(self, **{name: getattr(self, name) - getattr(other, name) for name in _ENERGIES})

    def ends(self, flow: Flow) -> tuple[np.ndarray, np.ndarray]:
        """a and v for each detection."""
        arriving, leaving = (self._total(end, flow.moved) for end in (self.target, self.source))
        return flow.count - arriving, flow.count + flow.divides - leaving

    def terms(self, flow: Flow) -> np.ndarray:
        """The parts of a flow's energy, one for each of `WEIGHTS`."""
        (appearing, vanishing), every = self.ends(flow), np.arange(len(self))
        return np.array(
            [
                self.count[every, flow.count].sum(),
                np.where(flow.moved > 0, flow.moved * self.move, self.idle).sum(),
                self.division[every, flow.divides].sum(),
                self.appear @ appearing,
                self.vanish @ vanishing,
            ]
        )

    def energy(self, flow: Flow) -> float:
        return float(self.terms(flow).sum())

    def floor(self) -> float:
        """No flow has a lower energy, if appearing and vanishing cost something."""
        links = np.minimum(self.idle, np.minimum(self.move, self.most * self.move))
        return float(self.count[:, self.least :].min(1).sum() + links.sum() + self.division.min(1).sum())

    def conserved(self, wanted: Flow) -> Flow:
        """A valid flow with the wanted counts. Where room is lacking, the dearest transitions yield."""
        count = wanted.count.clip(self.least, self.most)
        divides = wanted.divides * (self.can_divide & (count == 1))
        moved = self._capped(self.source, self._capped(self.target, wanted.moved, count), count + divides)
        return Flow(count, divides * (self._total(self.source, moved) == 2), moved)

    def greedy(self) -> Flow:
        """Each detection's likeliest count, and a transition wherever two ends like each other best."""
        count = self.least + self.count[:, self.least :].argmin(1)
        pays = self.move - self.idle < self.vanish[self.source] + self.appear[self.target]
        moved = np.minimum(count[self.source], count[self.target]) * pays
        return self.conserved(Flow(count, np.zeros(len(self), int), moved))

    def pruned(self) -> "tuple[Problem, np.ndarray]":
        """The same optimum with fewer choices, and the transitions that are left.

        A transition goes if letting its cell vanish, or not be born, and another appear is never dearer.
        """
        saving = self.appear[self.target] - (self.move - self.idle)
        price = np.where(self.can_divide, self.division[:, 1] - self.division[:, 0], np.inf)[self.source]
        links = np.flatnonzero(saving + np.maximum(self.vanish[self.source], -price) > 0)
        can_divide = self._total(self.source, saving > price) > 0
        return replace(self, can_divide=can_divide).select(np.arange(len(self)), links), links

    def select(self, detections: np.ndarray, links: np.ndarray) -> "Problem":
        """Some detections, in rising order, and some transitions among them."""
        ends = {
            name: np.searchsorted(detections, getattr(self, name)[links]) for name in ("source", "target")
        }
        rest = {
            name: getattr(self, name)[links if name in ("idle", "move") else detections] for name in _ENERGIES
        }
        return Problem(**ends, **rest, can_divide=self.can_divide[detections], least=self.least)

    def neighbours(self) -> sparse.csr_array:
        """Detections × detections, true where a transition joins them."""
        ends = np.append(self.source, self.target), np.append(self.target, self.source)
        return sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape=(len(self), len(self)))

    def _total(self, end: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(end, values, len(self)).astype(int)

    def _capped(self, end: np.ndarray, moved: np.ndarray, room: np.ndarray) -> np.ndarray:
        order, totals = np.lexsort((self.move, end)), self._total(end, moved)
        ahead = np.empty_like(moved)
        ahead[order] = np.cumsum(moved[order]) - moved[order]
        return (room[end] - ahead + (np.cumsum(totals) - totals)[end]).clip(0, moved)


def separate(neighbours: sparse.csr_array, size: int) -> list[np.ndarray]:
    """Sets of nodes that no edge joins. Small components are put together, up to about `size` nodes."""
    component = connected_components(neighbours, directed=False)[1]
    sizes = np.bincount(component)
    batch = np.cumsum(sizes)[component] // size
    order = np.argsort(batch, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(batch[order])) + 1) if len(order) else []
