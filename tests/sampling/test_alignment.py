import numpy as np
import pytest

from jointtrack.sampling.alignment import alignment

FRAMES = 12


def walks(count, ndim, step, path, seed=0):
    """Objects about 20 apart in a field that follows a path. A tenth are missed, and some leave the view."""
    rng, side = np.random.default_rng(seed), 20 * count ** (1 / ndim)
    start = rng.uniform(-side, 2 * side, (3**ndim * count, ndim))
    position = start + rng.normal(0, step, (FRAMES, *start.shape)).cumsum(axis=0) + path[:, None]
    is_seen = ((position > 0) & (position < side)).all(axis=2) & (rng.random(position.shape[:2]) > 0.1)
    return np.nonzero(is_seen)[0], position[is_seen]


@pytest.mark.parametrize(("count", "ndim"), [(20, 2), (1500, 2), (100, 3)])
@pytest.mark.parametrize("kind", ["jump", "drift"])
def test_the_path_of_the_field_is_found(count, ndim, kind, cpu):
    times = np.arange(FRAMES)
    path = np.outer(times > 5 if kind == "jump" else times / 3, [-11, 18, -21][-ndim:])

    offset = alignment(*walks(count, ndim, 1, path), FRAMES, 0, cpu)

    assert np.abs(np.diff(offset + path, axis=0)).max() < 1
    assert offset.min() == 0


@pytest.mark.parametrize("step", [0, 1, 4, 100])
@pytest.mark.parametrize("count", [1, 4, 30, 300])
def test_a_field_that_holds_still_gets_no_shift_however_its_objects_move(count, step, cpu):
    for seed in range(3):
        assert not alignment(*walks(count, 2, step, np.zeros((FRAMES, 2)), seed), FRAMES, 0, cpu).any()


def test_a_lattice_is_not_shifted_by_its_own_period(cpu):
    frame, *position = np.indices((FRAMES, 8, 8)).reshape(3, -1)

    assert not alignment(frame, 10.0 * np.stack(position, axis=1), FRAMES, 0, cpu).any()
