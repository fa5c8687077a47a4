"""From chosen links to a position in every frame."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded
from scipy.sparse.csgraph import connected_components

from jointtrack.core.groups import expand
from jointtrack.particles.graph import NONE
from jointtrack.particles.links import densities
from jointtrack.particles.model import DIRECTED, Motion
from jointtrack.particles.points import Points


@dataclass(frozen=True)
class Trajectories:
    """A row for each frame of each track, in order. Tracks count from 1, and `point` is NONE in a gap."""

    track: np.ndarray
    frame: np.ndarray
    point: np.ndarray
    position: np.ndarray

    @classmethod
    def of(cls, points: Points, source: np.ndarray, target: np.ndarray, singles: bool) -> "Trajectories":
        """Gaps are bridged by straight lines. With `singles`, a point without links is a track too."""
        count = len(points)
        links = sparse.coo_array((np.ones(len(source), bool), (source, target)), (count, count))
        track = connected_components(links, directed=False)[1]
        rows = np.arange(count) if singles else np.flatnonzero(np.bincount(track)[track] > 1)
        rows = rows[np.argsort(track[rows], kind="stable")]
        following = np.arange(count)
        following[source] = target
        lag = (points.frame[following] - points.frame).clip(min=1)
        at, along = expand(lag[rows])
        row = rows[at]
        start, stop = points.position.take(row, axis=0), points.position.take(following[row], axis=0)
        return cls(
            np.cumsum(np.diff(track[row], prepend=NONE) != 0),
            points.frame[row] + along,
            np.where(along == 0, row, NONE),
            start + (along / lag[row])[:, None] * (stop - start),
        )

    def at_times(self, times: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """A vector for each row, from those at some times."""
        return np.stack([np.interp(self.frame, times, along) for along in vectors.T], axis=1)

    def smoothed(self, points: Points, motion: Motion) -> np.ndarray:
        """The likeliest positions given all of a track's points, with each step's mode judged by its length.

        They minimise Σ |x − measured|² / variance + Σ |step|² / variance + Σ |turn|² / acceleration.
        """
        if len(self.point) < 3:
            return self.position
        seen, joined = self.point != NONE, np.diff(self.track) == 0
        variance = np.where(seen, points.variance[self.point], 0)
        squared = np.square(np.diff(self.position, axis=0)).sum(axis=1)
        density = densities(motion, squared, np.ones(len(squared)), variance[1:] + variance[:-1], points.ndim)
        mode = motion.shares[:, None] * (density + 1e-100)
        mode *= joined / mode.sum(axis=0)
        step = joined / (np.array([motion.slow, motion.fast, motion.speed**2]) @ mode + ~joined)
        turn = (
            mode[DIRECTED, 1:] * mode[DIRECTED, :-1] * motion.switch[DIRECTED, DIRECTED] / motion.acceleration
        )
        data = seen / variance.clip(min=1e-6 * motion.surprise**2)
        bands = np.zeros((3, len(data)))  # the diagonal, and the two below it
        bands[0] = data + np.convolve(step, [1, 1]) + np.convolve(turn, [1, 4, 1])
        bands[1, :-1] = -step - np.convolve(turn, [2, 2])
        bands[2, :-2] = turn
        return solveh_banded(bands, data[:, None] * self.position, lower=True)
