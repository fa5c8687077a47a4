"""Awkward but ordinary movies. Every tracker must find exactly the scene's objects and links."""

from dataclasses import replace

import numpy as np
import pytest

from jointtrack.api.conservation import train_on_marks

FRAMES = np.arange(10)
JUMP = np.outer(FRAMES > 4, [10, -30])  # further than to a neighbour; three cells go out of view


def only(*trackers):
    return pytest.mark.parametrize("tracker", trackers)


from_pixels = only("joint-pixels", "conservation-pixels", "particles-pixels")


def assert_right(scene, tracker, **options):
    result = scene.tracked(tracker, **options)
    assert scene.errors(result) == []
    return result


def test_empty_first_middle_and_last_frames(wandering, tracker):
    table = assert_right(wandering().without("frame in (0, 5, 9)"), tracker).table

    assert table["interpolated"].equals(table["frame"] == 5) and table["interpolated"].sum() == 9


@only("joint-pixels", "joint-masks", "conservation-pixels", "conservation-masks", "particles-pixels")
def test_all_frames_empty(wandering, tracker):
    assert wandering([], frames=4, shape=(60, 60)).tracked(tracker).table.empty


def test_one_frame(wandering, tracker):
    assert_right(wandering(frames=1), tracker)


def test_one_object_in_a_field_smaller_than_the_networks(wandering, tracker):
    assert_right(wandering([(8, 9)], step=0.3, shape=(17, 19)), tracker)


def test_a_long_thin_field_of_odd_size(wandering, tracker):
    assert_right(wandering([(9, 20), (9, 60), (9, 105)], frames=5, step=0.3, shape=(19, 131)), tracker)


@from_pixels
def test_constant_and_saturated_frames_and_unknown_pixels(wandering, tracker):
    scene = wandering().without("frame in (2, 6)")
    frames = scene.given_to(tracker)["movie"].astype(np.float32)
    frames[2], frames[6], frames[:, 40], frames[4, ::7, ::9], frames[8, :8, :30] = 500, 65535, *[np.nan] * 3

    assert_right(scene, tracker, movie=frames)


def test_cells_that_blink_out_for_a_frame_or_two(wandering, tracker):
    scene = wandering().without("track == 5 and frame in (5, 6) or track == 2 and frame == 3")

    assert assert_right(scene, tracker, max_gap=2).table["interpolated"].sum() == 3


@only("joint-masks", "conservation-masks")
def test_a_blink_beyond_max_gap_only_breaks_its_own_track(wandering, tracker):
    scene = wandering().without("track == 5 and frame in (5, 6)")

    assert scene.errors(scene.tracked(tracker)) == ["missed link ((5, 4), (5, 7))"]


@only("joint-masks", "conservation-masks")
def test_a_label_in_several_pieces_is_one_cell(wandering, tracker):
    scene = wandering()
    masks = scene.masks()
    masks[3:6, :, ::5] = masks[7, ::3] = 0

    result = assert_right(scene, tracker, masks=masks)

    assert np.array_equal(result.masks > 0, masks > 0)


def test_a_cell_that_enters_is_not_the_one_that_just_left_nearby(wandering, tracker):
    outwards = 100 + 4 * FRAMES[:5]
    scene = wandering().without("track == 6").plus(10, FRAMES[:5], 50, outwards)

    assert_right(scene.plus(11, FRAMES[5:], 68, outwards[::-1]), tracker)


def test_a_stage_jump(wandering, tracker):
    result = assert_right(wandering().moved(JUMP).without("track == 4 and frame > 4"), tracker)

    assert any("stage" in warning for warning in result.recorder.warnings)


def test_steady_drift_of_a_cells_width_in_each_frame(wandering, tracker):
    assert_right(wandering(frames=6, shape=(120, 180)).moved(np.outer(FRAMES, [0, 14])), tracker)


@only("joint-masks", "conservation-masks")
def test_a_correction_keeps_the_links_across_a_jump_and_a_gap(wandering, tracker):
    scene = wandering().moved(JUMP).without("track == 4 and frame > 4 or track == 5 and frame == 7")

    corrected = scene.tracked(tracker).corrected([{"kind": "no_cell", "frame": 0, "y": 66, "x": 68}])

    assert scene.without("track == 5 and frame == 0").errors(corrected) == []


@only("particles-table")
def test_a_jump_leaves_the_diffusion_coefficient_as_it_is(wandering, tracker):
    still = wandering(shape=(200, 200)).moved(np.full((10, 2), 40)).without("track == 5 and frame == 5")

    found = [scene.tracked(tracker).diffusion["coefficient"] for scene in (still, still.moved(JUMP))]

    assert found[1] == pytest.approx(found[0], rel=0.05)


@from_pixels
def test_bleaching_to_a_fifth(wandering, tracker):
    assert_right(replace(wandering(), light=tuple(np.geomspace(1, 0.2, 10))), tracker)


def test_a_forest_that_saw_only_the_first_frame_copes_with_bleaching(wandering):
    scene = replace(wandering(), light=tuple(np.geomspace(1, 0.2, 10)))
    strokes = (1 + (scene.masks()[0] > 0)) * (np.arange(120) % 4 == 0)
    model = train_on_marks(wandering().nuclei(), {0: strokes}, data={"cell_diameter": 14})

    assert_right(scene, "conservation-pixels", model=model)


def test_a_time_step_three_times_coarser(wandering, tracker):
    scene = wandering(frames=18, step=1.7, shape=(140, 140)).without("frame % 3 > 0")
    scene = replace(scene, rows=scene.rows.assign(frame=scene.rows["frame"] // 3), frames=6)

    assert not assert_right(scene.moved(np.full((6, 2), 10)), tracker).recorder.warnings


def broken_up(scene, track, frames, *pieces):
    """In these frames, the cell is pieces of (dy, dx, radius)."""
    y, x = scene.at(track, frames[0])
    scene = scene.without(f"track == {track} and frame in {list(frames)}")
    for dy, dx, radius in pieces:
        scene = scene.plus(0, frames, y + dy, x + dx, radius)
    return scene


def test_only_a_real_division_is_one_beside_cells_that_are_split_for_a_frame_or_two(wandering, cell_tracker):
    scene, halves = wandering(step=0.5), [(0, -5, 5), (0, 5, 5)]
    y, x = scene.at(5, 4)
    scene = broken_up(broken_up(scene, 1, [3], *halves), 9, [5, 6], *halves).without(
        "track == 5 and frame > 4"
    )
    for track, side in [(10, -1), (11, 1)]:
        scene = scene.plus(track, FRAMES[5:], y, x + side * (7 + FRAMES[:5]), 5.3, mother=5)

    assert_right(scene, cell_tracker)


@only("joint-masks", "conservation-masks")
def test_two_cells_that_share_a_label_for_a_frame_do_not_divide(wandering, tracker):
    scene = wandering([(30, 30), (30, 45), (70, 60), (80, 20)], step=0.2)
    masks = scene.masks()
    masks[4, :50] = masks[4, :50].max() * (masks[4, :50] > 0)

    table = scene.tracked(tracker, masks=masks).table

    assert not table["parent_id"].any()
    assert (table.query("frame != 4").groupby("track_id")["x"].std() < 1).all()


def test_a_dying_cells_fragments_are_not_daughters(wandering, cell_tracker):
    scene = wandering(step=0.5).without("track == 5 and frame > 5")
    scene = broken_up(scene, 5, [3, 4, 5], (0, -5, 4), (1, 5, 4))
    scene = broken_up(scene, 1, range(4, 10), (0, -6, 3), (1, 6, 3), (6, 0, 2.5), (-6, 1, 3))

    assert_right(scene, cell_tracker)


@only("joint-masks", "conservation-masks")
def test_a_pin_makes_daughters_of_what_looks_like_fragments(wandering, tracker):
    scene = wandering(step=0.5).without("track == 5 and frame > 5")
    (y0, x0), (y, x) = scene.at(5, 2), scene.at(5, 3)
    scene = broken_up(scene, 5, [3, 4, 5], (0, -5, 4), (1, 5, 4))
    link = {"kind": "link", "frame": 2, "y": y0, "x": x0, "frame2": 3, "y2": y}

    corrected = scene.tracked(tracker).corrected([link | {"x2": x - 5}, link | {"x2": x + 5}])

    assert corrected.lineage.is_division().sum() == 1
