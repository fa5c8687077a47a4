"""Operations on many small groups of rows at once."""

import numpy as np


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of the given sizes: the group of each row, and the row's place within it."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of 32-bit integers, by way of the much faster plain sort."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF


def cheapest_first(cost: np.ndarray) -> np.ndarray:
    """A stable argsort, in single precision."""
    bits = cost.astype(np.float32).view(np.int32)
    return _stable_order(np.where(bits < 0, -(bits & 0x7FFFFFFF), bits))


def rank_within(group: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """0 for the cheapest row of each group, 1 for the next, and so on."""
    rank, order = np.empty(len(group), np.int64), cheapest_first(cost)
    rank[order[_stable_order(group[order])]] = expand(np.bincount(group))[1]
    return rank


def mean_within(group: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The mean of each group's rows of a matrix; zero for an empty group."""
    sums = np.stack([np.bincount(group, column, count) for column in values.T], axis=1)
    return sums / np.bincount(group, minlength=count).clip(min=1)[:, None]


def count_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of two lists of non-negative integers, and how often each occurs."""
    keys, counts = np.unique(first.astype(np.int64) << 32 | second.astype(np.int64), return_counts=True)
    return keys >> 32, keys & 0xFFFFFFFF, counts
