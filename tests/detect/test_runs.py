import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from jointtrack.detect.runs import Runs
from jointtrack.sampling.kernel import Launcher

CPU = Launcher(torch.device("cpu"))
SAME = np.arange(100, dtype=np.int32)
movies = arrays(np.int32, array_shapes(min_dims=4, max_dims=4, max_side=5), elements=st.integers(0, 3))
quick = settings(deadline=None, derandomize=True, max_examples=60)


@quick
@given(movies)
def test_runs_hold_every_pixel(movie):
    runs = Runs.of(movie, CPU)

    assert np.array_equal(runs.paint(SAME, CPU), movie)
    assert np.array_equal(runs.at(np.arange(movie.size)), movie.ravel())
    assert np.array_equal(runs.pixels(np.arange(len(runs.table)))[1], np.flatnonzero(movie))


@quick
@given(movies, st.integers(0, 1000))
def test_overwriting_runs_is_overwriting_pixels(movie, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.permutation(movie.size)[: rng.integers(movie.size + 1)]
    labels = rng.integers(1, 6, len(pixels))

    runs = Runs.of(movie, CPU).overwritten(pixels, labels)

    expected = movie.ravel().copy()
    expected[pixels] = labels
    assert np.array_equal(runs.paint(SAME, CPU).ravel(), expected)
    assert np.array_equal(runs.at(np.arange(movie.size)), expected)


@quick
@given(movies)
def test_frames_can_be_parted_and_joined(movie):
    runs = Runs.of(movie, CPU)

    joined = Runs.joined([runs.frames(t, t + 1) for t in range(len(movie))])

    assert np.array_equal(joined.table, runs.table) and joined.shape == movie.shape


def test_numbering_counts_through_the_movie_and_keeps_large_labels():
    movie = np.array([[[2**32 - 1, 0, 7]], [[0, 0, 0]], [[7, 7, 3]]], np.uint32)

    runs, old = Runs.of(movie, CPU).numbered()

    assert runs.paint(SAME, CPU).ravel().tolist() == [2, 0, 1, 0, 0, 0, 4, 4, 3]
    assert old.tolist() == [7, 2**32 - 1, 3, 7]
