"""Every pin holds, whatever the scene, the tracker and the pins."""

from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jointtrack
from jointtrack.pipeline.correction.canvas import Contradiction
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.scenes import SCENES

WAYS = {
    "joint": {},
    "border": {"border": 30},
    "only linked": {"feedback": False, "max_step": 4, "max_gap": 0, "divisions": False},
    "masks": {"masks": True},
    "conservation": {"tracker": "conservation", "border": 30},
    "conservation of masks": {"tracker": "conservation", "masks": True, "divisions": False},
}


@cache
def tracked(scene, way):
    (movie, truth), options = simulate(scene), dict(WAYS[way])
    if "masks" in options:
        options["masks"] = np.stack(list(truth.markers.values()))
    return jointtrack.track(movie, **options)


def random_pin(rng, result, pin):
    """Most points lie on cells, in a few frames, so that pins meet."""

    def point(t):
        pixels = np.argwhere(result.masks[t] >= (rng.random() < 0.75) * result.masks[t].any())
        return (t, *rng.choice(pixels))

    kind, t = rng.choice(["link", "link", "no_link", "cell", "no_cell", "count"]), rng.choice([0, 5, 6, 7, 8])
    if "link" in kind:
        return pin(kind, point(t), point(t + rng.choice([1, 1, 1, 2, 5])))
    return pin(kind, point(t), count=rng.integers(4) if kind == "count" else None)


@pytest.mark.parametrize("way", WAYS)
def test_every_pin_holds_also_after_further_pins(way, pin, broken):
    solved = []

    @settings(
        max_examples=3 if "conservation" in way else 8,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
    )
    @given(
        st.sampled_from(sorted(SCENES)[:4] if "conservation" in way else sorted(SCENES)),
        st.integers(0, 2**32),
    )
    def check(scene, seed):
        rng, result, pins = np.random.default_rng(seed), tracked(scene, way), []
        for _ in range(2):
            new = [random_pin(rng, result, pin) for _ in range(rng.integers(1, 8))]
            try:
                result, pins = result.corrected(new), pins + new
            except Contradiction as error:
                assert len(set(error.rows)) > 1
                continue
            assert not broken(result, pins)
            assert len(result.lineage.ctc_rows()) == result.table["label"].replace(0, None).nunique()
            assert result.masks[*result.review[["frame", "y", "x"]].to_numpy(int).T].all()
            assert np.bincount(result.lineage.predecessor + 1)[1:].max(initial=0) <= 2
            solved.extend(new)

    check()
    assert len(solved) > 5
