"""Long movies. Here a movie counts as long from a few frames on."""

import gc
import json
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import jointtrack
from jointtrack.cli.command import main
from jointtrack.core.frames import LazyArray
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs
from jointtrack.io.ctc import read_result
from jointtrack.io.masks import read_masks
from jointtrack.io.movie import LazyMovie, read_movie
from jointtrack.pipeline.correction.cells import BLANK, Cells
from jointtrack.pipeline.windows.plan import plan
from jointtrack.pipeline.windows.seam import Seam
from jointtrack.pipeline.windows.stream import Stream
from jointtrack.sampling.kernel import HOST
from jointtrack.simulate.cells import simulate

WINDOW, IDS = 24, ["track_id", "frame", "parent_id", "lineage_id", "label"]


@pytest.fixture(scope="module")
def colony():
    return simulate("cells", seed=3, shape=(112, 112), frames=52, cells=5, division_rate=0.015)


@pytest.fixture
def long(monkeypatch):
    monkeypatch.setattr("jointtrack.core.frames.MOST_HELD", 40 * 112 * 112)


@pytest.fixture
def movie_file(colony, tmp_path):
    frames = np.stack([colony[0].frames, colony[0].frames[:, ::-1]], axis=1)
    tifffile.imwrite(tmp_path / "movie.tif", frames, imagej=True, truncate=True, metadata={"axes": "TCYX"})
    return tmp_path / "movie.tif"


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 3000), st.integers(1, 200), st.integers(0, 50))
def test_windows_cover_the_movie_and_no_frame_is_in_three(frames, length, max_gap):
    windows = plan((frames, 8, 8), length, max_gap)

    times = np.bincount(np.concatenate(windows))

    assert len(times) == frames and times.min() >= 1 and times.max() <= 2
    assert max(map(len, windows)) <= max(length, 12 * (max_gap + 1))


@pytest.mark.parametrize(
    "key",
    [
        *(3, -1, np.s_[4, ..., ::2], np.s_[..., 1]),
        *(np.s_[2:8], np.s_[1::3], np.s_[1:6, 0], np.s_[::-2], np.s_[5:5]),
        *([7, 0, 2], [1, 3, 5], [-3, -2, -1], np.arange(9) > 5, ([1, 6, 1], [0, 2, 1], [3, 3, 0])),
    ],
)
def test_spliced_stacks_are_indexed_like_an_array(key):
    stack = np.arange(120).reshape(10, 3, 4)

    lazy = LazyArray.spliced([(stack, range(1, 5)), (-stack, range(3, 8))])

    expected = np.concatenate([stack[1:5], -stack[3:8]])[key]
    np.testing.assert_array_equal(lazy[key], expected, strict=True)
    np.testing.assert_array_equal((lazy == 13)[key], expected == 13, strict=True)


def test_windows_link_given_masks_as_the_whole_movie_does(colony):
    masks = np.stack(list(colony[1].gold.values()))

    whole, windowed = (jointtrack.track(None, masks=masks, window=length) for length in (None, WINDOW))

    assert windowed.recorder.notes["windows"]["count"] == 3 and whole.lineage.is_division().any()
    pd.testing.assert_frame_equal(windowed.table[[*IDS, "input_label"]], whole.table[[*IDS, "input_label"]])
    np.testing.assert_array_equal(windowed.masks, whole.masks)
    pd.testing.assert_series_equal(windowed.frame_summary["count"], whole.frame_summary["count"])


def test_a_long_movie_is_never_read_whole_and_gets_the_same_tracks(colony, movie_file, monkeypatch, tmp_path):
    whole, pixels, lengths = jointtrack.track(movie_file, channel=0, truth=colony[1]), LazyMovie.pixels, []

    def spy(*arguments):
        lengths.append((read := pixels(*arguments)).shape[1])
        return read

    monkeypatch.setattr("jointtrack.core.frames.MOST_HELD", 40 * 112 * 112)
    monkeypatch.setattr(LazyMovie, "pixels", spy)
    result = jointtrack.track(movie_file, channel=0, truth=colony[1], window=WINDOW)
    result.save(tmp_path / "out")

    assert 1 < max(lengths) <= WINDOW
    assert result.scores["TRA"] >= whole.scores["TRA"] - 0.001
    assert jointtrack.evaluate(tmp_path / "out", colony[1]) == result.scores
    assert isinstance(result.masks, np.ndarray) and result.frame_summary["count_low"].notna().all()


def test_a_long_result_is_corrected_at_a_seam_and_measured_anew(colony, movie_file, long, tmp_path):
    jointtrack.track(movie_file, channel=0, window=WINDOW).save(tmp_path / "out")
    loaded = jointtrack.load(tmp_path / "out")
    cell = loaded.table[loaded.table["frame"] == 18].nlargest(1, "area_px").iloc[0]

    result = loaded.corrected([{"kind": "count", "frame": 18, "y": cell["y"], "x": cell["x"], "count": 4}])

    assert len(np.unique(result.masks[18])) > len(np.unique(loaded.masks[18]))
    np.testing.assert_array_equal(result.masks[45:] > 0, loaded.masks[45:] > 0)
    for t, rows in result.table[~result.table["interpolated"]].groupby("frame"):
        means = ndimage.mean(colony[0].frames[t, ::-1], result.masks[t], rows["label"])
        np.testing.assert_allclose(rows["mean_intensity_c1"], means)


def test_a_killed_run_goes_on_from_its_windows(movie_file, monkeypatch, tmp_path, snapshot):
    def run(name):
        return main(["track", str(movie_file), "-o", str(tmp_path / name), "channel=0", f"window={WINDOW}"])

    def until_the_last(stream, window, *rest):
        if window.stop == 52:
            raise KeyboardInterrupt
        track(stream, window, *rest)

    track = Stream._track
    run("unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Stream, "_track", until_the_last)
        run("out")
    assert not (tmp_path / "out").exists()
    next((tmp_path / "out.checkpoints").glob("*/0-*/arrays.zarr/own/c/0")).write_bytes(b"cut short")
    run("out")

    assert json.loads((tmp_path / "out/run.json").read_text())["windows"] == {"count": 3, "resumed": 1}
    assert snapshot(tmp_path / "out/ctc") == snapshot(tmp_path / "unbroken/ctc")
    assert (tmp_path / "out/tracks.csv").read_bytes() == (tmp_path / "unbroken/tracks.csv").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["movie.tif", "out", "unbroken"]


def test_a_resumed_run_keeps_its_warnings_and_may_have_other_pins(long, monkeypatch, tmp_path):
    masks = np.zeros((40, 24, 24), np.uint8)
    masks[:, 8:14, 8:14] = 7
    movie = masks.astype(np.float32)
    movie[4, 0, 0] = np.nan  # in none of the typical frames
    monkeypatch.chdir(tmp_path)
    np.save("movie.npy", movie)
    np.save("masks.npy", masks)

    def run(*counts):
        Path("pins.csv").write_text("kind,frame,y,x,count\n" + "".join(f"count,3,9,9,{n}\n" for n in counts))
        main(["track", "movie.npy", "-o", "out", "masks=masks.npy", "pins=pins.csv", f"window={WINDOW}"])

    with pytest.raises(SystemExit):
        run(0, 2)
    run(1)

    record = json.loads(Path("out/run.json").read_text())
    assert record["windows"] == {"count": 2, "resumed": 2}
    assert ["NaN" in warning for warning in record["warnings"]] == [True]


@pytest.mark.parametrize(
    "options", [{"window": 99}, {"window": WINDOW}, {"tracker": "conservation"}], ids=str
)
def test_another_process_can_return_a_result(colony, long, options):
    masks = np.stack(list(colony[1].gold.values()))[:30]
    result = jointtrack.track(colony[0].frames[:30], masks=masks, **options)
    sent, cell, cells, frames = (
        pickle.dumps(result),
        result.table.iloc[9],
        len(result.lineage),
        result.frame_summary,
    )
    del result
    gc.collect()

    received = pickle.loads(sent)

    pd.testing.assert_frame_equal(received.frame_summary, frames)
    np.testing.assert_array_equal(received.masks > 0, masks > 0)
    pin = {"kind": "count", "count": 0, **cell[["frame", "y", "x"]]}
    assert len(received.corrected([pin]).lineage) == cells - 1


def test_temporary_windows_go_with_the_result(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    masks = np.zeros((60, 24, 24), np.uint8)
    masks[50:, 8:14, 8:14] = 7  # so that some windows are empty

    result = jointtrack.track(None, masks=masks, window=WINDOW)

    assert result.table["track_id"].tolist() == [1] * 10 and any(tmp_path.glob("jointtrack-*"))
    del result
    gc.collect()
    assert not any(tmp_path.glob("jointtrack-*"))


@pytest.mark.parametrize("save", [lambda m: m, lambda m: 255 * (m > 0), lambda m: 0.1 + 0.8 * (m > 0)])
def test_long_masks_are_understood_as_short_ones_are(colony, long, save):
    masks = save(np.stack(list(colony[1].gold.values())))

    lazy = read_masks(masks, lazily=True).frames

    assert isinstance(lazy, LazyArray)
    np.testing.assert_array_equal(lazy, read_masks(masks).frames)


def test_a_long_movie_is_segmented_in_parts(colony, monkeypatch):
    whole = jointtrack.segment(colony[0])
    monkeypatch.setattr("jointtrack.core.frames.MOST_HELD", 40 * 112 * 112)

    parts = jointtrack.segment(colony[0])

    assert isinstance(read_movie(colony[0], lazily=True).frames, LazyArray)
    assert ((parts > 0) != (whole > 0)).sum() < 0.02 * (whole > 0).sum()


@pytest.mark.parametrize("given", [False, True])
def test_conservation_tracking_reads_a_long_movie_in_parts(scene, monkeypatch, given):
    options = {"tracker": "conservation", "masks": np.stack(list(scene[1].gold.values())) if given else None}
    whole = jointtrack.track(scene[0], **options)
    monkeypatch.setattr("jointtrack.core.frames.MOST_HELD", 10 * 96 * 96)

    parts = jointtrack.track(scene[0], **options)

    assert isinstance(parts.movie.frames, LazyArray)
    pd.testing.assert_frame_equal(parts.table, whole.table, atol=0.01)


def test_more_tracks_than_a_tiff_can_name_give_a_whole_result(tmp_path):
    y, x = np.indices((240, 240))
    squares = (y // 4 * 60 + x // 4 + 1) * (y % 4 < 3) * (x % 4 < 3)
    masks = squares * (np.arange(38) % 2)[:, None, None]  # 3,600 cells show in every other frame

    jointtrack.track(None, masks=masks, max_gap=0, window=WINDOW).save(tmp_path / "out")

    labels, lineage = read_result(tmp_path / "out")
    assert len(np.unique(labels)) - 1 == len(lineage.ctc_rows()) == 3600 * 19
    assert pd.read_csv(tmp_path / "out/tracks.csv")["track_id"].nunique() == 3600 * 19
    np.testing.assert_array_equal(labels > 0, masks > 0)


def cells_of(boxes, predecessor):
    """For each frame, the stretches of x that its cells cover."""
    masks = np.zeros((len(boxes), 3, 12), np.uint8)
    for mask, stretches in zip(masks, boxes, strict=True):
        for label, (start, stop) in enumerate(stretches, 1):
            mask[:, start:stop] = label
    columns = {name: np.full(len(predecessor), blank) for name, blank in BLANK.items()}
    objects = Pieces(Runs.of(masks, HOST).numbered()[0], HOST)
    return Cells(objects, np.array(predecessor), columns, (3, 12), (1.0, 1.0), 4.0)


def test_one_cell_that_the_next_window_sees_as_two_does_not_divide():
    one = cells_of([[(0, 12)]] * 8, np.arange(8) - 1)
    two = cells_of([[(0, 4), (4, 12)]] * 8, (np.arange(16) - 2).clip(min=-1))

    seam = Seam(one, two, shift=0, max_gap=1)

    assert np.array(seam.links()).T.tolist() == [[seam.frame - 1, 2 * seam.frame + 1]]  # to the larger


def test_the_seam_avoids_a_dispute_and_a_gap_crosses_it():
    whole = cells_of([[(0, 4)]] * 8, np.arange(8) - 1)
    blinking = cells_of([[(0, 4)] * (t != 4) for t in range(8)], np.arange(7) - 1)

    assert Seam(whole, blinking, 0, 1).frame == 3
    for earlier, later, expected in [(whole, blinking, [[4, 4]]), (blinking, whole, [[3, 5]])]:
        vars(seam := Seam(earlier, later, 0, 1))["frame"] = 5
        assert np.array(seam.links()).T.tolist() == expected
