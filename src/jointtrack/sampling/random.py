"""Random numbers that are a function of a counter, so that the order of threads cannot change them."""

import math

import numpy as np

from jointtrack.sampling.kernel import jitable


@jitable
def fold(key: np.uint64, counter: int) -> np.uint64:
    """A new key for each counter: the SplitMix64 generator (Steele et al., 2014)."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jitable
def uniform(key: np.uint64, counter: int) -> float:
    """Strictly between 0 and 1."""
    return (float(fold(key, counter) >> np.uint64(12)) + 0.5) / 2.0**52


@jitable
def gumbel(key: np.uint64, counter: int) -> float:
    """The largest of several log-weights, each plus such a number, is a draw in proportion to the weights."""
    return -math.log(-math.log(uniform(key, counter)))
