import numpy as np
import pytest
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.simulate.cells import SCENARIOS, simulate


@pytest.fixture(scope="module")
def default():
    return simulate()


def measure(truth, function):
    nodes = zip(truth.lineage.frame, truth.lineage.label, strict=True)
    return np.array([function(frame, truth.gold[frame] == label) for frame, label in nodes])


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_masks_hold_exactly_the_labels_of_the_lineage(scenario):
    movie, truth = simulate(scenario, frames=6)

    assert movie.frames.dtype == np.uint16
    for frame, mask in truth.markers.items():
        assert set(np.unique(mask)) - {0} == set(truth.lineage.label[truth.lineage.frame == frame])
        assert movie.frames[frame][mask > 0].mean() > movie.frames[frame][mask == 0].mean() + 10


def test_seed_decides_the_movie():
    first, again, other = (simulate("varied", seed, frames=2)[0].frames for seed in (0, 0, 1))

    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_cells_touch_enter_and_leave(default):
    lineage, mask = default[1].lineage, default[1].gold[20]
    ends = np.setdiff1d(np.arange(len(lineage)), lineage.predecessor)

    assert ndimage.label(mask)[1] < (lineage.frame == 20).sum()
    assert (lineage.frame[lineage.predecessor < 0] > 0).any()
    assert (lineage.frame[ends] < 39).any()


def test_mothers_are_bright_and_daughters_small(default):
    movie, truth = default
    area = measure(truth, lambda _, inside: inside.sum())
    light = measure(truth, lambda frame, inside: movie.frames[frame][inside].mean())
    daughters = truth.lineage.is_daughter()

    assert 5 <= truth.lineage.is_division().sum() <= 20
    assert np.median(area) == pytest.approx(np.pi * 10**2, rel=0.25)
    assert np.median(area[daughters] / area[truth.lineage.predecessor[daughters]]) == pytest.approx(
        0.55, abs=0.1
    )
    assert np.median(light[truth.lineage.is_division()]) > 1.15 * np.median(light)


def test_field_may_be_empty():
    assert len(simulate(cells=0, frames=2)[1].lineage) == 0


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        ("yeast", {}, "no scenario yeast"),
        ("cells", {"colour": 1}, "no setting colour"),
        ("cells", {"frames": 0}, "frames=0"),
        ("cells", {"noise": "low"}, "noise=low"),
        ("cells", {"shape": 64}, "shape=64"),
        ("cells", {"seed": -1}, "seed=-1"),
        ("split_cell", {"contrast": 1}, "no setting contrast"),
    ],
)
def test_unknown_or_impossible_request_is_refused(scenario, options, message):
    with pytest.raises(InputError, match=message):
        simulate(scenario, **options)
