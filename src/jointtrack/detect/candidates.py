"""Detection candidates: the sets of pixels that may be cells.

The foreground is cut into pieces that no candidate separates, and a candidate is a union of pieces. Two
candidates overlap exactly if they share a piece. Pieces may be cut finer later; candidates keep their ids.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from scipy import sparse

from jointtrack.core.geometry import ball_diameter
from jointtrack.core.groups import expand
from jointtrack.detect import pixels
from jointtrack.detect.maps import Maps
from jointtrack.sampling.kernel import Launcher


class Origin(IntEnum):
    """How a candidate came about. All after `ALTERNATIVE` come from feedback."""

    FIRST_CHOICE = 0
    ALTERNATIVE = 1
    CUT = 2
    JOINED = 3
    FAINT = 4


def as_volumes(movie: np.ndarray) -> np.ndarray:
    """A view with axes (frame, z, y, x)."""
    return movie.reshape(len(movie), -1, *movie.shape[-2:])


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix that is true at the given places."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


class Candidates:
    """Attributes with a row per candidate grow with `add`. Vectors are (z, y, x), with z = 0 in 2D.

    Attributes:
        labels: The piece of each working pixel, shape (frame, z, y, x). Piece 0 is the background.
        pieces: A `REGION` record for each.
        members: Candidates × pieces.
        sums: A `SUMS` record for each candidate.
        replaces: The candidate that each was cut from, or the two that it joins; -1 for the rest.
        position: Centroids, in the movie's pixels along x.
        unit: The diameter of a typical cell, in the same unit.
    """

    def __init__(self, maps: Maps, labels: np.ndarray, unit: float, launcher: Launcher) -> None:
        self.maps, self.labels, self.unit, self.launcher = maps, as_volumes(labels), unit, launcher
        self.ndim = len(maps.spacing)
        self.spacing = np.array((1.0, *maps.spacing)[-3:])
        self.pieces = np.zeros(1, pixels.REGION)
        self.members = sparse.csr_array((0, 1), dtype=bool)
        self.regions = np.zeros(0, pixels.REGION)
        self.sums = np.zeros(0, pixels.SUMS)
        self.origin = np.zeros(0, np.int8)
        self.replaces = np.zeros((0, 2), int)
        self._images = [
            launcher.put(as_volumes(m)) for m in (maps.foreground, maps.distance, maps.brightness)
        ]
        places = [np.nonzero(frame) for frame in self.labels]
        self.note_pieces(
            np.concatenate([frame[place] for frame, place in zip(self.labels, places, strict=True)]),
            np.repeat(np.arange(len(places), dtype=np.int32), [len(place[0]) for place in places]),
            np.concatenate([np.stack(place, axis=1, dtype=np.int32) for place in places]),
        )
        self._derive()

    def __len__(self) -> int:
        return len(self.origin)

    def note_pieces(self, piece: np.ndarray, frame: np.ndarray, place: np.ndarray) -> None:
        """Take note of new pieces, given all their pixels, which `labels` must already show."""
        added = np.zeros(piece.max(initial=len(self.pieces) - 1) + 1 - len(self.pieces), pixels.REGION)
        row = piece - len(self.pieces)
        added["frame"][row] = frame
        for axis, along in enumerate(np.ascontiguousarray(place.T, np.int32)):
            low, high = np.full(len(added), 2**30, np.int32), np.zeros(len(added), np.int32)
            np.minimum.at(low, row, along)
            np.maximum.at(high, row, along)
            added["low"][:, axis], added["high"][:, axis] = low, high + 1
        self.pieces = np.concatenate([self.pieces, added], dtype=pixels.REGION)
        self.members.resize(len(self), len(self.pieces))
        self._labels = self.launcher.put(self.labels)

    def add(self, unions: sparse.csr_array, origin: Origin, replaces: np.ndarray | int = -1) -> np.ndarray:
        """Add and measure those rows of unions × pieces that are new. Returns the id of every row."""
        known = len(self)
        members = sparse.vstack([self.members, unions], format="csr")
        keys = members @ np.random.default_rng(0).integers(2**62, size=len(self.pieces))
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        kept = np.sort(first)
        self.members = members[kept]
        self.regions = self._regions()
        self.sums = np.concatenate([self.sums, self._measure(self.regions[known:])], dtype=pixels.SUMS)
        self.origin = np.append(self.origin, np.full(len(kept) - known, origin, np.int8))
        self.replaces = np.concatenate([self.replaces, np.broadcast_to(replaces, (unions.shape[0], 2))])[kept]
        self._derive()
        return np.searchsorted(kept, first[same[known:]])

    def keep_first_choice(self) -> None:
        """Drop all other candidates. Ids change, so do this before any are in use."""
        kept = np.flatnonzero(self.origin == Origin.FIRST_CHOICE)
        self.members, self.sums, self.origin = self.members[kept], self.sums[kept], self.origin[kept]
        self.regions, self.replaces = self._regions(), self.replaces[kept]
        self._derive()

    def overlap(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The number of pixels that pairs of candidates would share if they lay in one frame."""
        put = self.launcher.put
        counts = put(np.zeros(len(one), np.int32))
        pairs = put(np.stack([one, other], axis=1, dtype=np.int32))
        self.launcher.run(
            pixels.overlap, len(one), pairs, put(self.regions), self._list(), self._labels, counts
        )
        return self.launcher.get(counts)

    def pixels_of(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For all pixels of the chosen candidates: the index into `chosen`, and (z, y, x)."""
        regions = self.regions[chosen]
        sides = regions["high"] - regions["low"]
        row, flat = expand(sides.prod(axis=1))
        place = regions["low"][row].astype(np.int64)
        for axis in (2, 1, 0):
            flat, along = np.divmod(flat, sides[row, axis])
            place[:, axis] += along
        piece = self.labels[regions["frame"][row], *place.T]
        inside = self.members[chosen[row], piece] if len(row) else row > 0
        return row[inside], place[inside]

    def owners(self, chosen: np.ndarray) -> np.ndarray:
        """For each piece, the one among the chosen candidates that holds it, or -1."""
        return (chosen + 1) @ self.members[chosen] - 1

    def _regions(self) -> np.ndarray:
        starts, held = self.members.indptr, self.pieces[self.members.indices]
        regions = np.zeros(len(starts) - 1, pixels.REGION)
        regions["start"], regions["stop"], regions["frame"] = (
            starts[:-1],
            starts[1:],
            held["frame"][starts[:-1]],
        )
        regions["low"] = np.minimum.reduceat(held["low"], starts[:-1])
        regions["high"] = np.maximum.reduceat(held["high"], starts[:-1])
        return regions

    def _list(self) -> Any:
        return self.launcher.put(self.members.indices.astype(np.int32, copy=False))

    def _measure(self, regions: np.ndarray) -> np.ndarray:
        put = self.launcher.put
        sums = put(np.zeros(len(regions), pixels.SUMS))
        tables = pixels.offsets_within(self.spacing * 255 / self.maps.truncation, self.ndim)
        arguments = (put(regions), self._list(), self._labels, *self._images, *map(put, tables), sums)
        self.launcher.run(pixels.measure, len(regions), *arguments)
        return self.launcher.get(sums)

    def _derive(self) -> None:
        self.frame = np.ascontiguousarray(self.regions["frame"])
        self.count = np.ascontiguousarray(self.sums["count"])
        mean = self.sums["position"] / self.count[:, None]
        self.position = (mean + self.regions["low"]) * self.spacing
        self.diameter = ball_diameter(self.count * self.spacing.prod(), self.ndim)
        # A pixel is a box, not a point: its own variance keeps a thin region's covariance regular.
        products = self.sums["products"].reshape(-1, 3, 3) / self.count[:, None, None]
        covariance = products - mean[:, :, None] * mean[:, None] + np.eye(3) / 12
        self.covariance = (covariance * np.outer(self.spacing, self.spacing))[:, -self.ndim :, -self.ndim :]
