"""The mean squared displacement of particles, and their diffusion coefficient."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from jointtrack.core.groups import mean_within

_MOST_LAGS = 100
_FEWEST_FOR_DRIFT = 3  # particles in a frame; fewer cannot tell drift from their own motion
_BLOCK = 10  # fitted spans in a piece of track that counts as independent


@dataclass(frozen=True)
class Diffusion:
    """From MSD(lag) = 2 d (D · lag + noise). Lengths are in the unit of the positions, and times in frames.

    Attributes:
        msd: `lag`, `pairs` and `msd`, which is NaN for a lag with no pairs.
        coefficient, low, high: D and its 95% interval, never below 0; NaN if the tracks are too few.
        noise: The variance of localisation along one axis. Motion during the exposure can make it negative.
        lags: Those that were fitted.
    """

    msd: pd.DataFrame
    coefficient: float = np.nan
    low: float = np.nan
    high: float = np.nan
    noise: float = np.nan
    lags: tuple[int, ...] = ()


def _drift(track: np.ndarray, time: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each time: the sum of the mean steps so far, and the sum of one over the numbers of those steps."""
    joined = np.flatnonzero(np.diff(track) == 0)
    steps, into = np.diff(position, axis=0)[joined], time[joined + 1]
    count = np.bincount(into, minlength=time.max() + 1)
    enough = count >= _FEWEST_FOR_DRIFT
    mean = np.where(enough[:, None], mean_within(into, steps, len(count)), steps.mean(axis=0))
    return mean.cumsum(axis=0), (enough / count.clip(min=1)).cumsum()


def diffusion(track: np.ndarray, frame: np.ndarray, position: np.ndarray, measured: np.ndarray) -> Diffusion:
    """Over all tracks, with the drift of the field removed.

    Args:
        track, frame: A row for each frame of each track, in order.
        position: Shape (rows, ndim).
        measured: False for a bridged point, which serves the drift alone.
    """
    length = np.bincount(track)
    longest = min(int(length.max(initial=0)) - 1, _MOST_LAGS)
    if longest < 1:
        return Diffusion(pd.DataFrame({"lag": [1], "pairs": [0], "msd": [np.nan]}))
    time, ndim = np.unique(frame, return_inverse=True)[1], position.shape[1]
    drift, taken = (values[time] for values in _drift(track, time, position))
    still = (position - drift).T.copy()

    def squares(lag: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero((track[lag:] == track[:-lag]) & measured[lag:] & measured[:-lag])
        squared = np.square(still[:, lag:] - still[:, :-lag]).sum(axis=0)
        # The mean of n steps takes an n-th of each particle's own motion with it.
        return rows, (squared / (1 - (taken[lag:] - taken[:-lag]) / lag))[rows]

    lags = np.arange(1, longest + 1)
    pairs, total = np.array([(len(rows), values.sum()) for rows, values in map(squares, lags.tolist())]).T
    msd = np.divide(total, pairs, out=np.full(longest, np.nan), where=pairs > 0)
    table, known = pd.DataFrame({"lag": lags, "pairs": pairs.astype(int), "msd": msd}), lags[pairs > 0]
    if len(known) < 2:
        return Diffusion(table)

    def line(fitted: np.ndarray) -> np.ndarray:
        """The rows take the MSD at these lags to D and to the noise."""
        weight = np.sqrt(pairs[fitted - 1] / fitted)
        return np.linalg.pinv(2 * ndim * weight[:, None] * np.column_stack([fitted, fitted**0])) * weight

    # Long tracks afford more lags, which dilutes what a camera does to the first few. Noise needs more too
    # (after Michalet, 2010).
    fewest = int(np.clip(np.median(length[track]) / 10, 4, 10))
    slope, noise = line(known[:fewest]) @ msd[known[:fewest] - 1]
    fitted = known[: fewest + int(2.3 * np.clip(noise / max(slope, 1e-300), 0, 100) ** 0.52)]
    slope, noise = (fit := line(fitted)) @ msd[fitted - 1]

    # D is a weighted sum over pairs, and so its variance is a sum over the independent pieces of tracks.
    age = np.arange(len(track)) - track.searchsorted(track)
    piece = np.cumsum(age % (_BLOCK * fitted[-1]) == 0) - 1
    influence, counts = np.zeros((2, piece[-1] + 1))
    for weight, lag in zip(fit[0], fitted, strict=True):
        rows, values = squares(lag)
        influence += weight * np.bincount(piece[rows], values - msd[lag - 1], len(influence)) / len(rows)
        counts += np.bincount(piece[rows], minlength=len(counts))
    pieces = counts.sum() ** 2 / np.square(counts).sum()  # unequal pieces count as fewer
    margin = (
        stdtrit(pieces - 1, 0.975) * np.sqrt(influence @ influence * pieces / (pieces - 1))
        if pieces >= 2
        else np.nan
    )
    coefficient, low, high = np.clip([slope, slope - margin, slope + margin], 0, None)
    return Diffusion(table, coefficient, low, high, noise, tuple(fitted.tolist()))
