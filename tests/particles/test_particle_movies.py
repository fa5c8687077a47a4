import json

import numpy as np
import pandas as pd
import pytest

import jointtrack
from jointtrack import InputError
from jointtrack.analysis.particle_scores import particle_scores
from jointtrack.cli import command
from jointtrack.simulate.particles import Recording, simulate_particles


def track(movie, **options):
    return jointtrack.track(movie, **{"tracker": "particles", **options})


def light(paths, amplitude, width=1.4, shape=(64, 64)):
    """`paths` has shape (particles, frames, 2), with NaN where a particle is dark."""
    y, x = (np.arange(size) - paths[..., axis, None] for axis, size in enumerate(shape))
    return amplitude * np.nansum(np.exp(-(y[..., None] ** 2 + x[..., None, :] ** 2) / (2 * width**2)), axis=0)


def four_walks(rng, frames=30, step=0.5):
    corners = np.array([[16, 16], [16, 48], [48, 16], [48, 48]])
    return corners[:, None] + rng.normal(0, step, (4, frames, 2)).cumsum(axis=1)


def cell(side, shift=0):
    """A disc with a soft edge, from 0 to 1."""
    y, x = np.indices((side, side)) - side / 2
    return (1 + np.tanh((0.35 * side - np.hypot(y, x - shift)) / 2)) / 2


def registered(frames):
    """With a border of zeros that changes from frame to frame."""
    t, y, x = np.indices(frames.shape)
    return frames * ((x > t // 3) & (y > 5 * t % 4))


def as_truth(paths):
    rows = [(i, t, *paths[i, t]) for i, t in np.ndindex(paths.shape[:2])]
    return pd.DataFrame(rows, columns=["track_id", "frame", "y", "x"])


@pytest.mark.parametrize(
    ("scenario", "snr", "least"),
    [
        ("vesicle", 1, 0.35),
        ("vesicle", 4, 0.8),
        ("receptor", 2, 0.75),
        ("microtubule", 4, 0.9),
        ("virus", 4, 0.85),
    ],
)
def test_simulated_movie_is_tracked_with_no_settings(scenario, snr, least):
    movie, truth = simulate_particles(scenario, Recording(snr, frames=24, shape=(200, 200), seed=5))

    assert track(movie, truth=truth).scores["beta"] > least


def test_switching_motion_is_read_from_a_crowded_movie():
    movie, truth = simulate_particles("receptor", Recording(4, "high", frames=30, shape=(160, 160)))

    motion = track(movie).estimates["motion"]

    assert (motion["slow"] ** 0.5, motion["speed"]) == pytest.approx((0.62, 4.6), rel=0.15)
    steps = truth.groupby("track_id")[["y", "x"]].diff().dropna()
    assert motion["switch"][-1, -1] == pytest.approx((np.hypot(steps["y"], steps["x"]) > 2.5).mean(), abs=0.1)


def test_thesis_filter_tracks_too():
    movie, truth = simulate_particles("vesicle", Recording(4, frames=16, shape=(160, 160)))

    assert track(movie, truth=truth, **{"tracker.score": "filter"}).scores["beta"] > 0.75


@pytest.mark.parametrize(
    "kind",
    [
        *("photons", "few photons", "single photons", "normal", "shaded", "blurred", "flat"),
        *("bleaching", "half blank", "registered", "cell", "saturated cell", "moving cell"),
    ],
)
def test_pure_noise_gives_no_tracks(kind, tmp_path):
    rng, shape = np.random.default_rng(0), (30, 128, 128)
    frames = {
        "photons": lambda: rng.poisson(13, shape),
        "few photons": lambda: rng.poisson(0.5, shape),
        "single photons": lambda: rng.poisson(0.05, shape),
        "normal": lambda: rng.normal(0, 1e-3, shape),
        "shaded": lambda: rng.poisson(np.linspace(20, 200, 128), shape),
        "blurred": lambda: np.lib.stride_tricks.sliding_window_view(rng.random(shape), (3, 3), (1, 2)).sum(
            (3, 4)
        ),
        "flat": lambda: np.full(shape, 7),
        "bleaching": lambda: rng.poisson(np.geomspace(200, 20, 30)[:, None, None], shape),
        "half blank": lambda: rng.poisson(100, shape) * (np.arange(30) < 15)[:, None, None],
        "registered": lambda: registered(rng.poisson(100, shape)),
        "cell": lambda: rng.poisson(20 + 80 * cell(128), shape),
        "saturated cell": lambda: rng.poisson(50 + 400 * cell(128), shape).clip(max=255),
        "moving cell": lambda: rng.poisson([20 + 80 * cell(128, t / 5) for t in range(30)]),
    }[kind]()

    result = track(frames)

    assert result.table.empty
    result.save(tmp_path / "out")


@pytest.mark.parametrize(("amplitude", "width"), [(60, 1.4), (-25, 1.4), (30, 3.0)])
def test_errors_are_as_reported_and_near_the_cramer_rao_bound(amplitude, width):
    rng = np.random.default_rng(1)
    paths = four_walks(rng, 120, 0.3)

    result = track(rng.poisson(40 + light(paths, amplitude, width)))

    table = result.table.sort_values(["track_id", "frame"])
    measured = table[["measured_y_px", "measured_x_px"]].to_numpy().reshape(4, 120, 2)
    nearest = np.abs(measured[:, None] - paths).sum(axis=(2, 3)).argmin(axis=1)
    error = np.sqrt(np.square(measured - paths[nearest]).mean())
    spot = light(np.array([[[32.2, 32.3]]]), amplitude, width)[0]
    bound = (np.square(spot * (np.arange(64) - 32.3) / width**2) / (40 + spot)).sum() ** -0.5
    assert error < 1.2 * bound
    assert table["error_x_px"].mean() == pytest.approx(error, rel=0.2)
    assert result.estimates["dark"] == (amplitude < 0)
    assert result.estimates["widths"] == pytest.approx((width, width), rel=0.12)


def test_blink_is_bridged_and_marked():
    rng = np.random.default_rng(2)
    paths = four_walks(rng)
    seen = paths.copy()
    seen[0, 10:12] = np.nan
    movie = rng.poisson(13 + light(seen, 60))

    result = track(movie, truth=as_truth(paths))

    gap = result.table[result.table["interpolated"]]
    assert result.table["track_id"].nunique() == 4 and result.scores["JSC"] == 1
    assert gap["frame"].tolist() == [10, 11] and gap[["error_x_px", "p_object"]].isna().all(axis=None)
    assert track(movie, max_gap=1).table["track_id"].nunique() == 5


def test_spots_that_merge_into_one_peak_stay_two_particles():
    rng = np.random.default_rng(3)
    paths = four_walks(rng)
    beside = paths[0] + np.column_stack([np.full(30, 2.6), np.clip(np.abs(np.arange(30) - 15) - 5, 0, None)])
    paths = np.concatenate([paths, beside[None]])

    result = track(rng.poisson(13 + light(paths, 80)), truth=as_truth(paths))

    assert result.scores["JSC"] == 1 and result.scores["RMSE"] < 0.3
    assert not result.table["interpolated"].any()


def test_hot_pixels_bleaching_and_shading_do_no_harm():
    rng = np.random.default_rng(5)
    paths, fading = four_walks(rng), np.linspace(1, 0.4, 30)[:, None, None]
    movie = rng.poisson(fading * (np.linspace(20, 60, 64) + light(paths, 90)))
    movie[:, 30, 31], movie[7, 5, 40] = 900, 65535

    assert track(movie, truth=as_truth(paths)).scores["JSC"] == 1


@pytest.mark.parametrize("kind", ["cell", "dark cell", "registered"])
def test_edges_in_the_background_cost_no_more_than_its_noise(kind):
    movie, truth = simulate_particles("vesicle", Recording(4, "medium", frames=20, shape=(128, 128), seed=3))
    rng, shape = np.random.default_rng(6), movie.frames.shape
    even, uneven = (movie.frames + rng.poisson(40 * share, shape) for share in (1, cell(128)))
    frames = {"cell": uneven, "dark cell": 1000 - uneven, "registered": registered(even)}[kind]

    plain, result = track(even, truth=truth), track(frames, truth=truth)

    assert result.estimates["edges"] and not plain.estimates["edges"]
    assert result.scores["beta"] > 0.85 * plain.scores["beta"] > 0.5


@pytest.mark.parametrize("width", [1.4, 3])
def test_spots_that_stand_still_in_a_cell_are_not_taken_for_background(width):
    rng = np.random.default_rng(7)
    paths = four_walks(rng, step=0.01)
    movie = rng.poisson(20 + 60 * (np.arange(64) < 32) + light(paths, 60, width))

    result = track(movie, truth=as_truth(paths))

    assert result.estimates["edges"] and result.scores["JSC"] == 1


def test_drawing_without_noise_is_tracked():
    paths = four_walks(np.random.default_rng(4))

    scores = track(light(paths, 1.0), truth=as_truth(paths)).scores

    assert scores["JSC"] == 1 and scores["RMSE"] < 0.05


def test_threads_do_not_change_the_result():
    import torch

    movie, _ = simulate_particles("vesicle", Recording(2, "high", frames=70, shape=(64, 64)))
    threads, tables = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            tables.append(track(movie).table)
    finally:
        torch.set_num_threads(threads)

    pd.testing.assert_frame_equal(*tables)


def test_a_single_frame_gives_its_spots_and_no_noise_along_the_border():
    movie, truth = simulate_particles("vesicle", Recording(snr=7, frames=4, shape=(256, 256), seed=5))

    table = track(movie.frames[:1]).table

    assert particle_scores(table, truth[truth["frame"] == 0])["JSC"] == 1
    assert table["track_id"].is_unique and table["p_object"].isna().all()


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((9, 6, 32), {}, "need at least"),
        ((5, 32, 32), {"tracker.width": [1, 1, 1]}, "a width for each axis"),
        ((5, 32, 32), {"tracker.score": "network"}, "needs a model"),
        ((5, 32, 32), {"tracker.score": "filter", "tracker.clip": [3, 2]}, "leaves nothing"),
        ((5, 32, 32), {"border": 3}, "option for cells"),
        ((5, 32, 32), {"masks": np.zeros((5, 32, 32))}, "no masks"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(shape, options, message):
    with pytest.raises(InputError, match=message):
        track(np.zeros(shape), **options)


def test_simulate_track_and_evaluate_from_the_command_line(tmp_path, monkeypatch, capsys):
    import geff

    monkeypatch.chdir(tmp_path)
    command.main(
        ["simulate", "vesicle", "-o", "sim", "snr=7", "density=medium", "frames=30", "shape=[96,96]"]
    )
    options = ["tracker=particles", "pixel_size=0.1", "frame_interval=0.05"]
    command.main(["track", "sim/01", "-o", "out", "--truth", "sim/01_GT", *options])
    assert "µm²/s" in capsys.readouterr().out
    command.main(["evaluate", "out", "sim/01_GT/isbi.xml"])

    printed = {name: float(value) for name, value in map(str.split, capsys.readouterr().out.splitlines())}
    record, table = json.loads((tmp_path / "out/run.json").read_text()), pd.read_csv("out/tracks.csv")
    assert record["files"] == [
        *("frame_summary.csv", "isbi.xml", "msd.csv", "report.html", "review.csv", "run.json"),
        *("track_summary.csv", "trackmate.xml", "tracks.csv", "tracks.geff"),
    ]
    assert printed == pytest.approx(record["scores"], abs=1e-3) and printed["beta"] > 0.5
    assert jointtrack.evaluate("out/tracks.csv", "sim/01_GT/tracks.csv") == pytest.approx(printed, abs=1e-3)
    assert record["diffusion"]["coefficient"] == pytest.approx(1.99**2 / 2 * 0.1**2 / 0.05, rel=0.25)
    assert list(pd.read_csv("out/msd.csv")) == ["lag_frames", "lag_s", "pairs", "msd_px2", "msd_um2"]
    graph, measured = geff.read("out/tracks.geff")[0], table[~table["interpolated"]]
    assert graph.number_of_edges() == len(measured) - table["track_id"].nunique()
