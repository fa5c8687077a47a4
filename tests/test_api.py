import json
from functools import partial

import geff
import numpy as np
import pandas as pd
import pytest
import torch
from ctc_metrics import evaluate_sequence, validate_sequence

import jointtrack
from jointtrack import InputError, Model
from jointtrack.joint import graph
from jointtrack.joint.sampler import chain
from jointtrack.pipeline.model import BUNDLED
from jointtrack.simulate.cells import simulate


@pytest.fixture(scope="module")
def result(scene):
    movie, truth = scene
    return jointtrack.track(movie.frames, truth=truth, device="cpu")


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results") / "out"
    result.save(folder)
    return folder


@pytest.fixture(scope="module")
def masks(scene):
    return np.stack(list(scene[1].markers.values()))


def discs(*frames, shape=(64, 96)):
    """Masks with a disc at each (y, x) of each frame."""
    y, x = np.indices(shape)
    masks = np.zeros((len(frames), *shape), np.uint16)
    for mask, centres in zip(masks, frames, strict=True):
        for label, (cy, cx) in enumerate(centres, start=1):
            mask[np.hypot(y - cy, x - cx) < 9] = label
    return masks


def as_input_labels(result):
    painted = np.zeros(result.masks.shape, np.int64)
    for row in result.table[~result.table.interpolated].itertuples():
        painted[row.frame][result.masks[row.frame] == row.label] = row.input_label
    return painted


def test_bundled_model_tracks_a_simulated_movie(result):
    assert result.scores["TRA"] > 0.9
    assert result.scores["SEG"] > 0.7


@pytest.mark.parametrize("form", ["stack", "folder", "torch"])
def test_every_form_of_a_movie_gives_the_same_masks(form, scene, data, result):
    tensor = torch.from_numpy(scene[0].frames.astype(np.float32)).requires_grad_()
    movie = {"stack": str(data / "movie.tif"), "folder": data / "01", "torch": tensor}[form]

    assert np.array_equal(jointtrack.track(movie, device="cpu").masks, result.masks)


def test_the_callers_arrays_and_model_stay_as_they_are(scene, masks):
    frames, given, model = scene[0].frames.copy(), masks.copy(), Model.load(BUNDLED)
    settings = model.detector.settings

    jointtrack.track(frames, model, given, cell_diameter=33)

    assert np.array_equal(frames, scene[0].frames) and np.array_equal(given, masks)
    assert model.detector.settings == settings


@pytest.mark.parametrize("with_movie", [True, False])
def test_given_masks_keep_their_pixels_and_are_linked(with_movie, scene, masks):
    renamed = np.where(masks > 0, 70_000 + (masks + np.arange(len(masks))[:, None, None]) % 5, 0)
    renamed[3, 0, 0] = 9  # a speck that no tracker would choose
    renamed[0][(masks[0] == 1) & (np.arange(96) == 48)] = 0  # an object in two parts

    result = jointtrack.track(scene[0].frames if with_movie else None, masks=renamed, truth=scene[1])

    assert np.array_equal(as_input_labels(result), renamed)
    assert result.scores["LNK"] > 0.9
    assert ("mean_intensity" in result.table) == with_movie


def test_masks_in_3d_are_linked_with_their_own_pixel_size():
    _, truth = simulate("cells3d", shape=(12, 48, 48), frames=4, cells=3, division_rate=0)
    masks = np.stack(list(truth.markers.values()))

    result = jointtrack.track(None, masks=masks, truth=truth, axes="TZYX", pixel_size=[1.25, 0.5, 0.5])

    assert np.array_equal(as_input_labels(result), masks)
    assert result.scores["TRA"] > 0.95
    assert result.table.volume_um3.sum() == pytest.approx((masks > 0).sum() * 1.25 * 0.25)


@pytest.mark.parametrize(("border", "kept"), [(10, 2), (11, 1)])
def test_border_leaves_out_objects_with_no_pixel_beyond_it(border, kept):
    masks = discs(*[[(32, 48), (2, 20)]] * 3)  # the second reaches row 10

    result = jointtrack.track(None, masks=masks, border=border)

    assert np.array_equal(as_input_labels(result), masks * (masks <= kept))


def test_without_feedback_the_cells_are_those_of_segment():
    frames = simulate("split_cell")[0].frames

    linked, alone = jointtrack.track(frames, feedback=False).masks, jointtrack.segment(frames)

    for one, other in zip(linked, alone, strict=True):
        pairs = np.unique(np.stack([one.ravel(), other.ravel()]), axis=1)
        assert pairs.shape[1] == len(np.unique(one)) == len(np.unique(other)) > 1


@pytest.mark.parametrize("divisions", [True, False])
def test_divisions_can_be_switched_off(divisions, scene, masks):
    result = jointtrack.track(scene[0].frames, masks=masks, divisions=divisions)

    assert result.table.parent_id.any() == divisions


@pytest.mark.parametrize(("max_step", "tracks"), [(4.1, 1), (3.9, 5)])
def test_max_step_is_in_pixels(max_step, tracks):
    masks = discs(*[[(32, 30 + 4 * t)] for t in range(5)])

    table = jointtrack.track(None, masks=masks, max_step=max_step, max_gap=0).table

    assert table.track_id.nunique() == tracks


@pytest.mark.parametrize(("max_gap", "tracks", "interpolated"), [(1, 1, [3]), (0, 2, [])])
def test_max_gap_bridges_a_missing_frame(max_gap, tracks, interpolated):
    masks = discs(*[[(32, 40 + t)] * (t != 3) for t in range(7)])

    table = jointtrack.track(None, masks=masks, max_gap=max_gap).table

    assert table.track_id.nunique() == tracks
    assert table.frame[table.interpolated].tolist() == interpolated


@pytest.mark.parametrize("length", [1, 2])
def test_a_very_short_movie_keeps_its_cells(length, scene):
    movie, truth = scene

    scores = jointtrack.track(movie.frames[:length], truth=truth.window(range(length))).scores

    assert scores["AOGM_FN"] == scores["AOGM_EA"] == 0


NOISE = np.random.default_rng(0).normal(100, 10, (5, 64, 64))
ODD_INPUTS = {
    "blank": {"movie": np.zeros((5, 40, 40), np.uint8)},
    "constant": {"movie": np.full((5, 40, 40), 7.5)},
    "noise": {"movie": NOISE},
    "one pixel": {"movie": NOISE[:, :1, :1], "axes": "TYX"},
    "tiny": {"movie": NOISE[:, :5, :7]},
    "one row": {"movie": NOISE[:, :1], "axes": "TYX"},
    "no feedback on nothing": {"movie": np.zeros((5, 40, 40)), "feedback": False},
    "empty masks": {"movie": None, "masks": np.zeros((5, 40, 40), int)},
    "empty masks of a movie": {"movie": NOISE, "masks": np.zeros(NOISE.shape, int)},
    "masks of one frame": {"movie": None, "masks": discs([(30, 30)])},
    "masks in the last frame": {"movie": None, "masks": discs([], [], [(30, 30)])},
    "masks that fill the frame": {"movie": None, "masks": np.full((5, 8, 8), 3)},
    "all in the border": {"movie": None, "masks": discs(*[[(2, 2)]] * 2), "border": 20},
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ODD_INPUTS)
def test_odd_input_gives_a_whole_and_consistent_result(name, tmp_path):
    result = jointtrack.track(**ODD_INPUTS[name])
    result.save(tmp_path / "out")

    table = pd.read_csv(tmp_path / "out/tracks.csv")
    in_masks = {(t, label) for t, mask in enumerate(result.masks) for label in np.unique(mask[mask > 0])}
    assert {(row.frame, row.label) for row in table.itertuples() if not row.interpolated} == in_masks
    assert len(list((tmp_path / "out/ctc").glob("mask*.tif"))) == len(result.masks)


@pytest.mark.parametrize("name", ["blank", "constant", "empty masks"])
def test_nothing_is_found_in_nothing(name):
    assert jointtrack.track(**ODD_INPUTS[name]).table.empty


def test_official_tools_accept_the_folder_and_agree_on_the_scores(saved, result, data):
    official = evaluate_sequence(str(saved / "ctc"), str(data / "01_GT"), ["TRA", "SEG"], threads=1)

    assert validate_sequence(str(saved / "ctc"), threads=1)["Valid"]
    for name in ("TRA", "SEG"):
        assert official[name] == pytest.approx(result.scores[name])
    assert jointtrack.evaluate(saved, data / "01_GT") == pytest.approx(result.scores)


def test_geff_reads_the_lineage(saved, result):
    lineage, _ = geff.read(saved / "tracks.geff")

    assert lineage.number_of_edges() >= (result.lineage.predecessor >= 0).sum() > 0
    assert lineage.number_of_nodes() - lineage.number_of_edges() == result.table.lineage_id.nunique()


def test_table_starts_with_the_promised_columns(saved):
    promised = "track_id,frame,y,x,parent_id,lineage_id,label,input_label,interpolated,"
    assert (saved / "tracks.csv").read_text().startswith(promised + "p_object,p_link,p_division,")


def test_run_json_records_the_run(saved, result):
    run = json.loads((saved / "run.json").read_text())

    assert {"format", "config", "versions", "seconds", "peak_memory_mb", "scores"} <= set(run)
    assert run["config"]["tracker"]["name"] == "joint"
    assert run["seconds"].pop("total") == pytest.approx(sum(run["seconds"].values()), abs=0.01)
    assert run["scores"] == pytest.approx(result.scores)


def test_same_seed_gives_the_same_files_on_one_thread_or_two(tmp_path, monkeypatch, request, snapshot):
    frames = simulate("crowded", shape=(160, 160), frames=20, cells=35)[0].frames
    monkeypatch.setattr(graph, "_BATCH", 256)
    sites, assign = [], chain.assign_sites
    monkeypatch.setattr(chain, "assign_sites", lambda *given: sites.append(assign(*given)) or sites[-1])
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))

    def files(name, threads, seed):
        torch.set_num_threads(threads)
        small_sites = {"tracker": {"sites": {"frames": 6, "tile": 4}}, "max_step": 15}
        jointtrack.track(frames, seed=seed, device="cpu", **small_sites).save(tmp_path / name)
        run = json.loads((tmp_path / name / "run.json").read_text())
        return snapshot(tmp_path / name) | {"run.json": run | {"seconds": None, "peak_memory_mb": None}}

    one = files("one", threads=1, seed=0)
    assert files("two", threads=2, seed=0) == one
    assert files("other", threads=1, seed=1)["tracks.csv"] != one["tracks.csv"]
    assert np.median([site.max() for site, _ in sites]) > 4


def test_saving_never_replaces_the_result_that_gave_the_masks(result, tmp_path, snapshot):
    result.save(tmp_path / "out")
    before, again = snapshot(tmp_path), jointtrack.track(None, masks=tmp_path / "out/ctc")

    with pytest.raises(InputError, match="would be lost"):
        again.save(tmp_path / "out", overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"movie": None}, "nothing to track"),
        ({"foo": 1}, "Unknown option foo"),
        ({"tracker": {"sites": {"foo": 1}}}, "Unknown option tracker.sites.foo"),
        ({"tracker": "magic"}, r"Choose from .*joint"),
        ({"output": "out"}, "result.save"),
        ({"seed": -1}, "seed=-1"),
        ({"border": 32}, "leaves nothing"),
        ({"cell_diameter": 0.01}, "cell_diameter=0.01"),
        ({"cell_diameter": 1e6}, "larger than frames"),
        ({"model": 3}, "Give a Model"),
        ({"model": ""}, "does not exist"),
        ({"truth": NOISE}, "truth folder"),
        ({"masks": np.zeros((4, 64, 64), int)}, "masks of this movie"),
        ({"masks": NOISE}, "not labels"),
        ({"movie": np.zeros((5, 6, 20, 20)), "axes": "TZYX"}, "model is for 2D"),
    ],
)
def test_bad_argument_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        jointtrack.track(**{"movie": NOISE, **arguments})
