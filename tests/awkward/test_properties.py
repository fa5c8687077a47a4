"""What holds for any movie. These are crowded and full of faults, so that many choices are close."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

seeds = st.integers(0, 2**16)


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
    )


@pytest.fixture
def unruly(wandering):
    """Objects of any size that overlap, blink and leave, in a field that may jump or be empty."""

    def scene(seed):
        rng = np.random.default_rng(seed)
        shape, frames = tuple(rng.integers(50, 90, 2).tolist()), int(rng.integers(4, 8))
        scene = wandering(shape * rng.random((14, 2)), frames, rng.uniform(1, 4), shape, seed)
        rows = scene.rows.assign(radius=rng.uniform(4, 7, len(scene.rows)))
        rows = rows[(rng.random(len(rows)) > 0.15) & (rows["frame"] != rng.integers(2 * frames))]
        return replace(scene, rows=rows).moved(np.outer(np.arange(frames) > 2, rng.normal(0, 6, 2)))

    return scene


def options(tracker, seed):
    """With a size, a scene that looks little like nuclei is tracked all the same."""
    is_sized = tracker in ("joint-pixels", "conservation-pixels")
    return {"seed": seed, "max_gap": seed % 3, "device": "cpu"} | ({"cell_diameter": 11} if is_sized else {})


def assert_lineage(table, max_gap):
    for _, rows in table.groupby("track_id"):
        seen = rows["frame"][~rows["interpolated"]].to_numpy()
        assert rows["frame"].tolist() == list(range(seen[0], seen[-1] + 1))
        assert np.diff(seen).max(initial=1) <= max_gap + 1
        assert rows["parent_id"].nunique() == rows["lineage_id"].nunique() == 1
    tracks = table.groupby("track_id").agg(
        first=("frame", "min"),
        last=("frame", "max"),
        parent=("parent_id", "max"),
        family=("lineage_id", "max"),
    )
    daughters = tracks[tracks["parent"] > 0].join(tracks.add_suffix("_mother"), on="parent")
    assert (daughters["first"] == daughters["last_mother"] + 1).all()
    assert (daughters["family"] == daughters["family_mother"]).all()
    assert (daughters["parent"].value_counts() == 2).all()
    assert tracks["family"].nunique() == len(tracks) - len(daughters)


def assert_masks(table, masks):
    seen = table[~table["interpolated"]]
    t, y, x = np.nonzero(masks)
    pixels = pd.DataFrame({"frame": t, "label": masks[t, y, x].astype(int), "y": y, "x": x})
    objects = pixels.groupby(["frame", "label"]).agg(y=("y", "mean"), x=("x", "mean"), area_px=("y", "size"))
    rows = seen.set_index(["frame", "label"]).sort_index()
    assert rows.index.equals(objects.index)
    assert np.allclose(rows[["y", "x", "area_px"]].astype(float), objects)
    labels = seen.groupby("label")
    assert (labels["track_id"].nunique() == 1).all()
    assert (labels["frame"].max() - labels["frame"].min() + 1 == labels.size()).all()


@examples(5)
@given(seed=seeds)
def test_every_result_is_a_lineage_that_agrees_with_its_masks_and_its_input(seed, tracker, unruly):
    scene = unruly(seed)

    result = scene.tracked(tracker, **options(tracker, seed))

    table, seen = result.table, result.table[~result.table["interpolated"]]
    assume(table["track_id"].nunique() < len(seen))
    assert_lineage(table, seed % 3)
    assert not ((table[["p_object", "p_link", "p_division"]] - 0.5).abs() > 0.5).any(axis=None)
    if result.masks is not None:
        assert_masks(table, result.masks)
    if tracker.endswith("masks"):
        names = np.zeros((scene.frames, table["label"].max() + 1), int)
        names[seen["frame"], seen["label"]] = seen["input_label"]
        assert np.array_equal(names[np.arange(scene.frames)[:, None, None], result.masks], scene.masks())
    if tracker.endswith("table"):
        ours, theirs = (sorted(rows[["frame", "y", "x"]].to_numpy().tolist()) for rows in (seen, scene.rows))
        assert ours == theirs


@examples(2)
@given(seed=seeds)
def test_a_seed_gives_the_same_result_on_one_thread_or_two(seed, tracker, unruly, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    scene, results = unruly(seed), []

    for threads in (1, 2):
        torch.set_num_threads(threads)
        results.append(scene.tracked(tracker, **options(tracker, seed)))

    pd.testing.assert_frame_equal(results[0].table, results[1].table, check_exact=True)
    assert np.array_equal(results[0].masks, results[1].masks)


@pytest.mark.parametrize("tracker", ["joint-masks", "conservation-masks"])
@examples(5)
@given(seed=seeds, highest=st.sampled_from([200, 2**16 - 1, 2**32 - 1]))
def test_renumbering_the_masks_changes_only_the_input_labels(seed, highest, tracker, unruly):
    scene, rng = unruly(seed), np.random.default_rng(seed)
    names = np.append(0, 1 + rng.choice(highest, len(scene.rows), replace=False)).astype(np.uint32)

    one, other = (
        scene.tracked(tracker, masks=masks, **options(tracker, seed)).table
        for masks in (scene.masks(), names[scene.masks()])
    )

    pd.testing.assert_frame_equal(one.drop(columns="input_label"), other.drop(columns="input_label"))
    assert np.array_equal(names[one["input_label"].dropna().to_numpy(int)], other["input_label"].dropna())


@examples(5)
@given(seed=seeds, first=st.sampled_from([1, 300, 10**7]))
def test_shifting_a_tables_frame_numbers_shifts_its_tracks(seed, first, unruly):
    scene, tracker = unruly(seed), "particles-table"
    later = replace(scene, rows=scene.rows.assign(frame=scene.rows["frame"] + first))

    one, other = (s.tracked(tracker, **options(tracker, seed)).table for s in (scene, later))

    pd.testing.assert_frame_equal(one.assign(frame=one["frame"] + first), other)


@pytest.mark.parametrize("tracker", ["joint-pixels", "conservation-masks", "particles-pixels"])
@examples(2)
@given(seed=seeds, first=st.sampled_from([1, 98, 300]))
def test_the_number_of_a_folders_first_frame_changes_nothing(seed, first, tracker, unruly, tmp_path_factory):
    scene, folder = unruly(seed), tmp_path_factory.mktemp("frames")
    name = "masks" if tracker.endswith("masks") else "movie"
    for t, frame in enumerate(scene.given_to(tracker)[name], first):
        tifffile.imwrite(folder / f"t{t}.tif", frame)

    one, other = (
        scene.tracked(tracker, **options(tracker, seed), **source) for source in ({}, {name: folder})
    )

    pd.testing.assert_frame_equal(one.table, other.table)
