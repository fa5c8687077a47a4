"""Detection candidates: the sets of pixels that may be cells.

The foreground is cut into pieces that no candidate separates, and a candidate is a union of pieces. Two
candidates overlap exactly if they share a piece. Pieces may be cut finer later; candidates keep their ids.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from scipy import sparse

from jointtrack.core.geometry import ball_diameter
from jointtrack.detect import unions
from jointtrack.detect.maps import Maps
from jointtrack.detect.pieces import COUNT, PEAK, POSITION, PRODUCTS, SQUARES, TOTAL, Pieces
from jointtrack.detect.runs import as_volumes

# Sums over a candidate's pixels, in the maps' levels; NaN where there is no such map.
SUMS = np.dtype(
    [
        ("foreground", "f4"),
        ("brightness", "f8"),
        ("brightness_squared", "f8"),
        ("discrepancy", "f4"),
        ("contact", "f4"),  # pixel faces shared with other candidates' pieces
        ("contact_distance", "f4"),
        ("seam", "f4"),  # the same between its own pieces
        ("seam_distance", "f4"),
        ("peak", "f4"),  # the largest distance
        ("stability", "f4"),  # of a flood's boundary; the watershed sets it
    ]
)
_SCRATCH = 2**22  # pixels of candidates' boxes that are in memory at once


class Origin(IntEnum):
    """How a candidate came about. All after `ALTERNATIVE` come from feedback."""

    FIRST_CHOICE = 0
    ALTERNATIVE = 1
    CUT = 2
    JOINED = 3
    FAINT = 4


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix that is true at the given places."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


class Candidates:
    """Attributes with a row per candidate grow with `add`. Vectors are (z, y, x), with z = 0 in 2D.

    Attributes:
        members: Candidates × pieces.
        sums: A `SUMS` record for each candidate.
        core: Its piece that lies deepest inside a cell.
        replaces: The candidate that each was cut from, or the two that it joins; -1 for the rest.
        position: Centroids, in the movie's pixels along x.
        unit: The diameter of a typical cell, in the same unit.
    """

    def __init__(self, maps: Maps, pieces: Pieces, unit: float) -> None:
        self.maps, self.pieces, self.unit, self.launcher = maps, pieces, unit, pieces.launcher
        self.shape, self.ndim = pieces.runs.shape, len(maps.spacing)
        self.spacing = np.array((1.0, *maps.spacing)[-3:])
        self.members = sparse.csr_array((0, len(pieces)), dtype=bool)
        self.sums, self.core = np.zeros(0, SUMS), np.zeros(0, int)
        self.origin, self.replaces = np.zeros(0, np.int8), np.zeros((0, 2), int)
        self._derive()

    def __len__(self) -> int:
        return len(self.origin)

    def divide(self, pixels: np.ndarray, piece: np.ndarray) -> None:
        """Make new pieces, numbered on from the old. Each is background, or a part of one old piece."""
        runs, count = self.pieces.runs, piece.max(initial=len(self.pieces) - 1) + 1
        heirs = incidence(runs.at(pixels), piece, (count, count))
        self.pieces = Pieces(runs.overwritten(pixels, piece), self.launcher)
        self.members.resize(len(self), count)
        self.members = self.members + self.members @ heirs
        self.regions = self._regions()

    def add(
        self, new: sparse.csr_array, origin: Any, replaces: np.ndarray | int = -1, rejoin: bool = False
    ) -> np.ndarray:
        """Add and measure those rows of unions × pieces that are not known yet. Returns the id of every row.

        `origin` and `replaces` are given once, or for each row. With `rejoin`, a join is new even if the
        detector offered the same union.
        """
        known, count = len(self), new.shape[0]
        members = sparse.vstack([self.members, new], format="csr")
        keys = members @ np.random.default_rng(0).integers(2**62, size=len(self.pieces))
        origins = np.append(self.origin, np.broadcast_to(origin, count).astype(np.int8))
        keys += rejoin & (origins == Origin.JOINED)
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        is_kept = np.zeros(len(keys), bool)
        is_kept[first] = True
        self.members = members if is_kept.all() else members[is_kept]
        self.origin = origins[is_kept]
        self.replaces = np.concatenate([self.replaces, np.broadcast_to(replaces, (count, 2))])[is_kept]
        self._derive()
        sums, core = self._measure(known)
        self.sums, self.core = np.concatenate([self.sums, sums]), np.append(self.core, core)
        return (np.cumsum(is_kept) - 1)[first[same[known:]]]

    def keep(self, kept: np.ndarray) -> None:
        """Make these the first choice, and drop all others. Ids change, so do this before any are in use."""
        self.members, self.sums = self.members[kept], self.sums[kept]
        self.origin = np.full(len(kept), Origin.FIRST_CHOICE, np.int8)
        self.core, self.replaces = self.core[kept], self.replaces[kept]
        self._derive()

    def overlap(self, one: np.ndarray, other: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The pixels that pairs of candidates would share in one frame, with each frame moved by `offset`."""
        put = self.launcher.put
        pairs, counts = put(np.stack([one, other], axis=1, dtype=np.int32)), put(np.zeros(len(one), np.int32))
        layout = (put(self.regions), *self._lists(), *self.shape[1:3])
        moved = put(np.rint(offset / self.spacing).astype(np.int32))
        self.launcher.run(unions.overlap, len(one), pairs, *layout, moved, counts)
        return self.launcher.get(counts)

    def pixels_of(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For all pixels of the chosen candidates: the index into `chosen`, and the flat index."""
        label, holders = self.pieces.runs.table["label"], self.members[chosen].T.tocsr()
        runs = np.flatnonzero((np.diff(holders.indptr) > 0)[label])
        held = holders[label[runs]].tocoo()
        entry, pixels = self.pieces.runs.pixels(runs[held.row])
        return held.col[entry].astype(int), pixels

    def owners(self, chosen: np.ndarray) -> np.ndarray:
        """For each piece, the one among the chosen candidates that holds it, or -1."""
        return (chosen + 1) @ self.members[chosen] - 1

    def _regions(self) -> np.ndarray:
        starts, held = self.members.indptr, self.pieces.table.take(self.members.indices)
        regions = np.zeros(len(starts) - 1, unions.REGION)
        regions["start"], regions["stop"] = starts[:-1], starts[1:]
        regions["frame"] = held["frame"][starts[:-1]]
        for axis in range(3):
            regions["low"][:, axis] = np.minimum.reduceat(held["low"][:, axis], starts[:-1])
            regions["high"][:, axis] = np.maximum.reduceat(held["high"][:, axis], starts[:-1])
        return regions

    def _lists(self) -> tuple[Any, ...]:
        return self.launcher.put(self.members.indices.astype(np.int32, copy=False)), *self.pieces.on_device

    def _measure(self, since: int) -> tuple[np.ndarray, np.ndarray]:
        maps, pieces, members = self.maps, self.pieces, self.members[since:]
        sums, starts = np.full(members.shape[0], np.nan, SUMS), members.indptr[:-1]
        used = np.bincount(members.indices, minlength=len(pieces)) > 0
        if maps.brightness is not None:
            levels = members @ pieces.levels(maps.brightness, used)
            sums["brightness"], sums["brightness_squared"] = levels[:, TOTAL], levels[:, SQUARES]
        if maps.foreground is None or maps.distance is None:
            return sums, members.indices[starts]
        sums["foreground"] = members @ pieces.levels(maps.foreground, used)[:, TOTAL]
        peaks = pieces.levels(maps.distance, used)[:, PEAK].astype(int) << 32 | np.arange(len(pieces))
        sums["peak"], core = np.divmod(np.maximum.reduceat(peaks[members.indices], starts), 2**32)
        sums["discrepancy"] = self._discrepancy(self.regions[since:], maps.distance)
        contacts = pieces.contacts(maps.foreground, maps.distance)
        for suffix, field in [("", "faces"), ("_distance", "distance")]:
            entries = (contacts[field], (contacts["one"], contacts["other"]))
            between = sparse.csr_array(entries, shape=(len(pieces), len(pieces)))
            seam = ((members @ between) * members).sum(axis=1)
            around = members @ (between.sum(axis=0) + between.sum(axis=1))
            sums[f"seam{suffix}"], sums[f"contact{suffix}"] = seam, around - 2 * seam
        return sums, core

    def _discrepancy(self, regions: np.ndarray, distance: np.ndarray) -> np.ndarray:
        put, depth, found = self.launcher.put, self.shape[1], []
        steps = unions.earlier_neighbours(self.spacing * 255 / self.maps.truncation, depth)
        shared = (*self._lists(), put(as_volumes(distance)), put(steps))
        room = (regions["high"] - regions["low"] + [2 * (depth > 1), 2, 2]).prod(axis=1)
        for part in np.split(np.arange(len(room)), np.flatnonzero(np.diff(room.cumsum() // _SCRATCH)) + 1):
            offsets, scratch = room[part].cumsum() - room[part], np.zeros(room[part].sum(), np.float32)
            results = put(np.zeros(len(part)))
            arguments = (put(regions[part]), *shared, put(offsets), put(scratch), results)
            self.launcher.run(unions.misfit, len(part), *arguments)
            found.append(self.launcher.get(results))
        return np.concatenate(found)

    def _derive(self) -> None:
        self.regions, moments = self._regions(), self.members @ self.pieces.moments
        self.frame, self.count = np.ascontiguousarray(self.regions["frame"]), moments[:, COUNT].copy()
        moments /= self.count[:, None]
        mean, last = moments[:, POSITION], slice(-self.ndim, None)
        self.position = mean * self.spacing
        self.diameter = ball_diameter(self.count * self.spacing.prod(), self.ndim)
        # A pixel is a box, not a point: its own variance keeps a thin region's covariance regular.
        products = moments[:, PRODUCTS].reshape(-1, 3, 3)[:, last, last]
        covariance = products - mean[:, last, None] * mean[:, None, last] + np.eye(self.ndim) / 12
        self.covariance = covariance * np.outer(self.spacing[last], self.spacing[last])
