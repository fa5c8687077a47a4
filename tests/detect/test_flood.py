import heapq

import numpy as np
import pytest
from scipy import ndimage

from jointtrack.detect.flood import flood, minima


def plain_flood(heights, seed, wanted, smallest, largest):
    """Each candidate's pixels and boundary stability, by flooding the whole frame."""
    shore, seen, order = [(heights.flat[seed], seed)], {seed}, []
    while shore:
        order.append(heapq.heappop(shore))
        for pixel in around(heights.shape, [order[-1][1]]) - seen:
            seen.add(pixel)
            heapq.heappush(shore, (heights.flat[pixel], pixel))
    pixels, streak, found = [pixel for _, pixel in order], 0, {}
    for size in range(1, largest + 1):
        streak = streak + 1 if order[size] > max(order[:size]) else 0
        if streak == wanted:
            streak, boundary = 0, around(heights.shape, pixels[:size])
            drowned = boundary.intersection(pixels[size : size + len(boundary)])
            if size >= smallest:
                found[frozenset(pixels[:size])] = 1 - len(drowned) / len(boundary)
    return found


def around(shape, pixels):
    inside = np.isin(np.arange(np.prod(shape)), pixels).reshape(shape)
    return set(np.flatnonzero(ndimage.binary_dilation(inside) & ~inside).tolist())


def candidates_of(steps):
    ends = np.flatnonzero(steps["streak"])
    pixels = (steps["pixel"][end + 1 - steps["size"][end] : end + 1].tolist() for end in ends)
    return list(zip(map(frozenset, pixels), steps["stability"][ends].tolist(), strict=True))


@pytest.mark.parametrize("streak", [1, 3])
@pytest.mark.parametrize("shape", [(14, 17), (5, 6, 7)])
def test_floods_give_each_candidate_of_a_plain_flood_once(shape, streak, cpu):
    noise = np.random.default_rng(0).normal(size=shape)
    heights = np.round(30 * ndimage.gaussian_filter(noise, 1))  # with ties
    expected = {}
    for seed in minima(heights).tolist():
        expected |= plain_flood(heights, seed, streak, 3, 50)

    found = candidates_of(flood(heights, minima(heights), streak, (3, 50), cpu))

    assert len(found) == len(expected) > 5
    assert dict(found) == pytest.approx(expected)


def test_boundary_is_stable_where_the_flood_would_spill(cpu):
    heights = np.array([[9, 8, 3, 2, 4, 5, 1, 0, 7]])

    found = candidates_of(flood(heights, np.array([3]), 1, (1, 3), cpu))

    # Shores, and the heights flooded next: (3, 4) and 3, 4; (8, 4) and 4, 5; (8, 5) and 5, 1.
    assert found == [({3}, 0), ({2, 3}, 0.5), ({2, 3, 4}, 0.5)]


def test_minima_count_a_level_floor_once():
    assert minima(np.array([[5, 1, 1, 4], [0, 6, 7, 3]])).tolist() == [1, 4, 7]
