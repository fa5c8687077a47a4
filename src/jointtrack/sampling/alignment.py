"""How the whole field moves between frames, as it does when the stage jumps or drifts.

A shift counts only if it brings the objects of two frames far closer together than they lie without it, and
than chance would. So an ordinary movie gets none, and is linked exactly as it stands.
"""

import logging
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from jointtrack.core.groups import mean_within, rank_within
from jointtrack.sampling.kernel import Launcher
from jointtrack.sampling.nearest import NONE, AnySearch

log = logging.getLogger(__name__)

CELL_JITTER = 0.08  # in diameters: how far a centroid wanders with the outline alone
_FEWEST = 3  # objects in a frame; fewer can move alike by chance
_PROBES, _PARTNERS = 32, 128  # objects of a frame that vote, and those in the next that each votes for
_MOST_BINS = 2**17
_FINEST = 0.02  # of the distance between neighbours
_CLEAR, _SLIGHT = 0.55, 0.2  # by how much the logarithm of a step falls on average
_CHANCE = 5.3  # over ndim √n: the gain that n scattered points reach in about one frame of a thousand
_AROUND = 9  # steps among which two clear shifts vouch for slight ones


@dataclass(frozen=True)
class _Steps:
    """From each frame to the next, as some of their objects see it. Shifts have a row for each frame.

    Attributes:
        frame, place: Of those objects.
        room: For each frame, the usual distance between neighbours.
    """

    search: AnySearch
    position: np.ndarray
    frame: np.ndarray
    place: np.ndarray
    room: np.ndarray
    jitter: float

    def of(self, is_chosen: np.ndarray, frame: np.ndarray, place: np.ndarray) -> "_Steps":
        rows = is_chosen[frame]
        return _Steps(self.search, self.position, frame[rows], place[rows], self.room, self.jitter)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return mean_within(self.frame, values[:, None], len(self.room))[:, 0]

    def left(self, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What is left of each object's step after a shift, and its length, between the jitter and room."""
        place, room = self.place + shift[self.frame], self.room[self.frame]
        step = self.position[self.search.nearest(self.frame + 1, place, 1)[:, 0]] - place
        length = np.linalg.norm(step, axis=1).clip(max=room)
        return step, np.hypot(length, np.maximum(self.jitter, _FINEST * room))

    def settled(self, shift: np.ndarray) -> np.ndarray:
        """The mean step near a first guess, with little weight on objects that have no partner."""
        for _ in range(3):
            step, length = self.left(shift)
            usual = np.exp(self.mean(np.log(length)))[self.frame]
            weight = (1 + (length / usual) ** 2 / 6) ** -2 * (length < self.room[self.frame]) + 1e-9
            weight /= self.mean(weight)[self.frame]
            shift = shift + mean_within(self.frame, weight[:, None] * step, len(shift))
        return shift

    def voted(self, t: int) -> np.ndarray:
        """The commonest difference between an object of this frame and one of the next."""
        place = self.place[self.frame == t]
        found = self.search.nearest(np.full(len(place), t + 1), place, _PARTNERS)
        votes = (self.position[found] - place[:, None])[found != NONE]
        low, extent = votes.min(axis=0), np.ptp(votes, axis=0)
        side = max(self.room[t] / 4, extent.max() / _MOST_BINS ** (1 / len(low)))
        bins, shape = ((votes - low) / side).astype(int), (extent / side).astype(int) + 1
        counts = np.bincount(np.ravel_multi_index(tuple(bins.T), shape), minlength=shape.prod())
        density = ndimage.gaussian_filter(counts.reshape(shape).astype(np.float32), 0.8, mode="constant")
        peak = np.unravel_index(density.argmax(), shape)
        return np.median(votes[np.abs(bins - peak).max(axis=1) <= 1], axis=0)

    def gain(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """How far the mean logarithm of the steps falls, without the best: a shift can suit any one."""
        gains, best = np.log(self.left(old)[1] / self.left(new)[1]), np.zeros(len(old))
        np.maximum.at(best, self.frame, gains)
        return self.mean(gains) - best / np.bincount(self.frame, minlength=len(old)).clip(min=1)


def alignment(
    frame: np.ndarray, position: np.ndarray, frames: int, jitter: float, launcher: Launcher
) -> np.ndarray:
    """Shape (frames, ndim): what to add to each frame's positions to hold the field still. None is negative.

    Args:
        frame, position: Of the objects, in any order, and in one unit along all axes.
        jitter: In that unit, the length below which steps are all alike.
    """
    is_used = np.bincount(frame, minlength=frames) >= _FEWEST
    times, rows = np.flatnonzero(is_used), is_used[frame]
    if len(times) < 2:
        return np.zeros((frames, position.shape[1]))
    shifts = _shifts((is_used.cumsum() - 1)[frame[rows]], position[rows], len(times), jitter, launcher)
    path = np.stack([np.interp(range(frames), times, along) for along in (shifts.cumsum(0) - shifts).T], 1)
    return path.max(axis=0) - path


def warn_if_moving(offset: np.ndarray) -> None:
    if offset.any():
        log.warning(
            "The whole field moves, as if the stage jumped or drifted. The links allow for that, but "
            "positions and speeds are those in the image."
        )


def _shifts(
    frame: np.ndarray, position: np.ndarray, frames: int, jitter: float, launcher: Launcher
) -> np.ndarray:
    """From each frame to the next. Every frame has objects."""
    search, ndim, count = AnySearch(frame, position, launcher), position.shape[1], np.bincount(frame)
    lot = position @ np.array([73.137, 37.719, 91.373])[:ndim] / search.unit % 1  # blind to their order
    probes = np.flatnonzero((rank_within(frame, lot) < _PROBES) & (frame < frames - 1))
    probes = probes[np.argsort(lot[probes], kind="stable")]
    at, place = frame[probes], position[probes]
    beside = np.linalg.norm(position[search.nearest(at, place, 2)[:, 1]] - place, axis=1)
    room = np.exp(mean_within(at, np.log(beside + 1e-3 * search.unit)[:, None], frames)[:, 0])
    steps, still = _Steps(search, position, at, place, room, jitter), np.zeros((frames, ndim))

    # Where a shift that is surely wrong fits about as well as the nearest one, that is chance too.
    shift, aside = steps.settled(still), np.outer(room, np.eye(ndim)[-2:].T @ [0.6, 1.3])
    is_lost = (steps.gain(shift + aside, shift) < _CLEAR) & (np.arange(frames) < frames - 1)
    lost, voted = steps.of(is_lost, at, place), still.copy()
    for t in np.flatnonzero(is_lost).tolist():
        voted[t] = lost.voted(t)
    voted = lost.settled(voted)
    shift = np.where(lost.gain(shift, voted)[:, None] > 0, voted, shift)

    gain, voters = steps.gain(still, shift), count.clip(max=_PROBES)
    is_clear = gain > np.maximum(_CLEAR, _CHANCE / (ndim * np.sqrt(voters)))
    is_steady = ndimage.convolve1d(is_clear.astype(int), np.ones(_AROUND), mode="constant") >= 2
    has_moved = is_clear | is_steady & (gain > _SLIGHT)
    return steps.of(has_moved, frame, position).settled(shift * has_moved[:, None])
