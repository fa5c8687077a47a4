import numpy as np
import pytest
from scipy import ndimage

from jointtrack.core.movie import Movie
from jointtrack.detect.candidates import Origin
from jointtrack.detect.detector import DetectorSettings
from jointtrack.detect.outline import draw_cells
from jointtrack.detect.pieces import COUNT
from jointtrack.detect.propose import Cuts, Requests, Searches
from jointtrack.detect.watershed import build_detector
from jointtrack.simulate.cells import simulate


def detect(movie, launcher, streak=6, diameter=14):
    options = {"dark": True, "smoothing": 0.05, "smallest": 0.2, "largest": 2.5, "streak": streak}
    detector = build_detector(
        DetectorSettings("watershed", options, len(movie.shape), diameter, diameter, 0.4, 0.2, 0.5)
    )
    return detector, detector.candidates(detector.maps(movie), launcher)


def pixel_sets(candidates):
    row, pixels = candidates.pixels_of(np.arange(len(candidates)))
    return [frozenset(pixels[row == index].tolist()) for index in range(len(candidates))]


def assert_are_whole_basins(detector, candidates):
    """Each is a connected part of what lies below its highest pixel."""
    maps = candidates.maps
    heights = np.stack([detector.flooding.heights(f, maps.spacing, candidates.unit) for f in maps.brightness])
    for t, pixels in zip(candidates.frame, pixel_sets(candidates), strict=True):
        inside = np.isin(np.arange(heights.size), list(pixels)).reshape(heights.shape)[t]
        parts = ndimage.label(heights[t] <= heights[t][inside].max())[0]
        assert np.array_equal(parts == parts[inside][0], inside)


def searches(candidates, template, frame):
    nothing = np.zeros(0, int)
    wanted = Searches(template, frame, candidates.position[template], np.zeros(len(candidates.pieces), bool))
    return Requests(Cuts(nothing, np.zeros((0, 3)), nothing), np.zeros((0, 2), int), wanted)


@pytest.fixture(scope="module", params=[(48, 56), (8, 28, 28)], ids=["2D", "3D"])
def layer(request):
    return simulate("monolayer", shape=request.param, frames=2, diameter=14)[0]


def test_candidates_are_whole_basins_and_the_first_choice_is_drawn_as_flooded(layer, cpu):
    detector, candidates = detect(layer, cpu)
    first, sets = np.flatnonzero(candidates.origin == Origin.FIRST_CHOICE), pixel_sets(candidates)

    drawn = draw_cells(candidates, first, np.zeros((len(first), 0), int), layer.shape, 0.5, 0)

    assert_are_whole_basins(detector, candidates)
    assert 4 < len(first) < len(candidates)
    for label, cell in enumerate(first, start=1):
        assert (drawn.at(np.array(list(sets[cell]))) == label).all()


def test_feedback_adds_basins_and_leaves_the_old_candidates_whole(layer, cpu):
    detector, candidates = detect(layer, cpu, streak=15)
    before, every = pixel_sets(candidates), np.arange(len(candidates))

    detector.propose(candidates, searches(candidates, every, 1 - candidates.frame))

    after = pixel_sets(candidates)
    assert after[: len(before)] == before and len(set(after)) == len(after) > len(before)
    assert_are_whole_basins(detector, candidates)
    assert (candidates.pieces.moments[1:, COUNT] > 0).all()
    assert np.isfinite(candidates.sums["stability"]).all()


def test_feedback_finds_a_cell_whose_floor_is_too_rough_for_the_streak(cpu):
    y, x = np.indices((40, 40))
    bowl = np.hypot(y - 20.2, x - 19.7).clip(max=9)
    rough = np.random.default_rng(0).normal(0, 1, (2, 40, 40))
    frames = 100 + 10 * bowl + rough * [[[0.01]], [[15]]] + 15 * rough[1] * (bowl == 9)
    detector, candidates = detect(Movie(frames), cpu, streak=150)
    assert set(candidates.frame) == {0}
    template = np.flatnonzero(candidates.origin == Origin.FIRST_CHOICE)

    detector.propose(candidates, searches(candidates, template, np.ones_like(template)))

    found = candidates.position[candidates.frame == 1]
    assert len(found) and np.abs(found - [0, 20, 20]).max() < 2


def test_streak_longer_than_any_flood_gives_no_candidates(cpu):
    assert len(detect(Movie(np.zeros((2, 20, 20))), cpu, streak=1000)[1]) == 0
