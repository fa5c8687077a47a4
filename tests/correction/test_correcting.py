import numpy as np
import pandas as pd
import pytest

import jointtrack
from jointtrack import InputError
from jointtrack.napari.answers import accepted, overruled
from jointtrack.pipeline.correction.cells import handed_down
from jointtrack.simulate.cells import simulate

FRAMES, ROWS = 60, (12, 36, 140)


def discs(centres, shape=(FRAMES, 160, 120)):
    """Masks from a list of (frame, *place) for each label."""
    masks, grid = np.zeros(shape, np.uint16), np.moveaxis(np.indices(shape[1:]), 0, -1)
    for label, points in enumerate(centres, 1):
        for t, *place in points:
            masks[t][np.linalg.norm(grid - place, axis=-1) < 8] = label
    return masks


def at(track, t):
    return t, ROWS[track], 20 + t


@pytest.fixture(scope="module", params=["joint", "conservation"])
def lanes(request):
    """Two cells side by side, and a third far off, move to the right."""
    masks = discs([[at(track, t) for t in range(FRAMES)] for track in range(3)])
    return jointtrack.track(None, masks=masks, tracker=request.param)


def id_at(result, point, column="track_id"):
    return result.table.set_index(["frame", "label"])[column][point[0], result.masks[point]]


def test_one_link_swaps_two_tracks_and_the_rest_keeps_its_ids(lanes, pin):
    result = lanes.corrected([pin("link", at(0, 30), at(1, 31)), pin("no_link", at(0, 30), at(0, 31))])

    assert id_at(result, at(1, 59)) == id_at(result, at(0, 0)) == id_at(lanes, at(0, 0))
    assert np.array_equal(result.masks[:31], lanes.masks[:31])
    assert np.array_equal(result.masks[:, 100:], lanes.masks[:, 100:])
    far = [table[table["y"] > 100].reset_index(drop=True) for table in (result.table, lanes.table)]
    pd.testing.assert_frame_equal(*far)


def test_a_broken_track_is_listed_until_a_link_across_the_gap_mends_it(lanes, pin):
    broken = lanes.corrected([pin("no_cell", at(2, t)) for t in range(20, 45)])
    first = broken.review.head(2).set_index("kind")
    assert first.loc[["end", "start"], ["frame", "y", "x"]].to_numpy().tolist() == [
        [*at(2, 19)],
        [*at(2, 45)],
    ]
    assert first["p_choice"].isna().all() and broken.review["impact"].is_monotonic_decreasing

    mended = broken.corrected([pin("link", at(2, 45), at(2, 19))])

    assert id_at(mended, at(2, 59)) == id_at(lanes, at(2, 0))
    assert mended.table["interpolated"].sum() == 25 and len(mended.pins) == 26
    assert not mended.review["kind"].isin(["start", "end", "gap"]).any()


def test_two_links_from_one_cell_are_a_division(lanes, pin):
    result = lanes.corrected([pin("link", at(0, 30), at(track, 31)) for track in (0, 2)])

    parents = {id_at(result, at(track, 40), "parent_id") for track in (0, 2)}
    assert parents == {id_at(lanes, at(0, 0))} and id_at(result, at(0, 30), "p_division") == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("cell", at(0, 3)), ("no_cell", (3, 13, 24))),
        (("link", at(0, 3), at(0, 4)), ("no_link", (3, 15, 20), (4, 8, 26))),
        (("link", at(0, 3), at(0, 4)), ("link", at(1, 3), at(0, 4))),
        (("link", at(0, 3), at(0, 4)), ("no_cell", at(0, 4))),
        (("count", at(0, 3), (), 2), ("count", (3, 15, 20), (), 3)),
        (("count", at(0, 3), (), 0), ("cell", (3, 17, 20))),
    ],
)
def test_a_contradiction_names_both_rows(lanes, pin, one, other):
    with pytest.raises(InputError, match="contradict") as error:
        lanes.corrected([pin(*one), pin("cell", at(2, 9)), pin(*other)])
    assert {"data row 1 of the pins", "data row 3 of the pins"} == set(error.value.rows)


def test_a_contradiction_may_be_with_an_earlier_pin(lanes, pin):
    with pytest.raises(InputError, match=r"row 1 of the result's pins\.csv and data row 1 of the pins"):
        lanes.corrected([pin("cell", at(0, 3))]).corrected([pin("no_cell", at(0, 3))])


def test_a_new_pin_that_misses_its_cell_is_warned_of_once(lanes, pin):
    pins = [pin("no_cell", (3, 90, 90)), pin("cell", (5, 90, 90)), pin("link", at(2, 40), (41, 140, 75))]

    result = lanes.corrected(pins)

    idle, drawn = result.recorder.warnings
    assert "row 1 " in idle and "removes nothing" in idle and "row 3 " in drawn and "is drawn" in drawn
    assert not result.corrected([*pins, pin("no_cell", at(0, 3))]).recorder.warnings


def test_ids_go_to_the_earliest_part_that_had_them():
    part, old = np.array([1, 2, 1, 3, 2, 4]), np.array([7, 5, 5, 5, 9, 0])
    assert handed_down(part, old).tolist() == [7, 5, 7, 10, 5, 11]


def test_a_cut_in_one_frame_is_carried_on_through_the_next(pin):
    merged = simulate("merged_pair")[0].frames[[5, 6, 7, 8, 7, 6, 5, 6]]  # one smooth ellipse throughout
    result = jointtrack.track(merged, cell_diameter=20)

    corrected = result.corrected([pin("count", (1, 47, 47), count=2)])

    before, after = (r.table.query("35 < y < 60").groupby("frame").size() for r in (result, corrected))
    assert before[1:].tolist() == [1] * 7 and after[1:].tolist() == [2] * 7


@pytest.mark.parametrize("answer", [accepted, overruled])
@pytest.mark.parametrize("kind", ["start", "end"])
def test_an_answered_decision_leaves_the_list(lanes, pin, kind, answer):
    broken = lanes.corrected([pin("no_cell", at(0, t)) for t in (20, 21, 22)])

    result = broken.corrected(answer(broken.review.set_index("kind", drop=False).loc[kind]))

    assert kind not in set(result.review["kind"])
    assert (id_at(result, at(0, 59)) == id_at(result, at(0, 0))) == (answer is overruled)


def test_pins_hold_in_volumes(pin, broken):
    masks = discs([[(t, 9, y, 12 + t) for t in range(5)] for y in (12, 36)], (5, 18, 48, 48))
    pins = [
        pin("link", (1, 9, 12, 13), (2, 9, 36, 14)),
        pin("cell", (3, 2, 24, 40)),
        pin("count", (0, 9, 36, 12), count=2),
    ]

    result = jointtrack.track(None, masks=masks, pins=pins, axes="TZYX", pixel_size=[2, 1, 1])

    assert not broken(result, pins) and "z3" in result.review


def test_the_particle_tracker_refuses_pins(pin):
    for pins in ("pins.csv", [pin("cell", (0, 1, 1))]):
        with pytest.raises(InputError, match="particle tracker takes no pins"):
            jointtrack.track(np.zeros((3, 9, 9)), tracker="particles", pins=pins)
