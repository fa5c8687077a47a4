import json
import shutil
import xml.etree.ElementTree as ET
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

import jointtrack
from jointtrack import InputError
from jointtrack.analysis.effects import effect
from jointtrack.analysis.study import Study
from jointtrack.comparison import compare
from jointtrack.io.folder import write_run
from jointtrack.io.plate import read_groups
from jointtrack.pipeline.measured import read_measured
from jointtrack.simulate.cells import simulate

TREATMENTS = {"control": {"speed": 1.0, "aspect": 1.3}, "<b>=$x$": {"speed": 2.0, "aspect": 2.4}}
NAMES = {f"{group[0]}{seed}": group for group in ("control", "treated") for seed in range(3)}


def made_up(speeds, interval=None, column="speed_px_per_frame"):
    """A result whose cells have these speeds, shape (frames, cells)."""
    speeds = np.asarray(speeds, float)
    frames = pd.DataFrame({"frame": range(len(speeds))})
    if interval:
        frames["time_s"] = frames.frame * interval
    table = pd.DataFrame({"frame": np.repeat(frames.frame, speeds.shape[1]), column: speeds.ravel()})
    tracks = pd.DataFrame({"last_frame": [0, 0, 1], "cycle_length_frames": [1, 2, 6], "duration_frames": 1})
    return SimpleNamespace(table=table, frame_summary=frames, track_summary=tracks)


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """A folder of results, three for each treatment, and each movie's true speed and elongation."""
    root, rows = tmp_path_factory.mktemp("plate"), []
    for seed in range(6):
        name, group = ["A1", "A2", "A3", "=1+1", "B2", "B3"][seed], list(TREATMENTS)[seed // 3]
        truth = simulate("monolayer", seed, shape=(96, 96), frames=8, diameter=16, **TREATMENTS[group])[1]
        masks = np.stack(list(truth.gold.values()))
        cells = [ndimage.value_indices(mask, ignore_value=0) for mask in masks]
        steps = [
            np.linalg.norm(np.mean(now[label], axis=1) - np.mean(before[label], axis=1))
            for before, now in pairwise(cells)
            for label in now.keys() & before.keys()
        ]
        spreads = np.array([np.linalg.eigvalsh(np.cov(each)) for frame in cells for each in frame.values()])
        spreads = spreads[spreads[:, 0] > 1e-6]
        rows.append((name, group, np.mean(steps) * 0.5 / 5, np.sqrt(spreads[:, 1] / spreads[:, 0]).mean()))
        jointtrack.track(None, masks=masks, pixel_size=0.5, frame_interval=300).save(root / name)
    return root, pd.DataFrame(rows, columns=["movie", "group", "speed_um_per_min", "elongation"])


@pytest.mark.parametrize("measure", ["speed_um_per_min", "elongation"])
def test_known_difference_is_recovered(plate, measure):
    root, truth = plate
    control, treated = truth.groupby("group", sort=False)[measure].mean()

    found = compare(root, truth).effects.set_index("measure").loc[measure]

    assert found.difference == pytest.approx(treated - control, rel=0.1)
    assert 0 < found.difference_low < treated - control < found.difference_high


def test_files_are_written_and_names_stay_text(plate, tmp_path):
    compare(*plate).save(tmp_path / "out")

    assert json.loads((tmp_path / "out/run.json").read_text())["files"] == [
        *("count.svg", "curves.csv", "effects.csv", "elongation.svg", "movies.csv", "run.json", "series.csv"),
        "speed_um_per_min.svg",
    ]
    texts = {text.text for text in ET.parse(tmp_path / "out/speed_um_per_min.svg").findall(".//{*}text")}
    assert {"<b>=$x$", "Speed (µm/min)", "Time (min)"} <= texts
    assert "'=1+1" in pd.read_csv(tmp_path / "out/movies.csv").movie.tolist()
    assert compare(plate[0], tmp_path / "out/movies.csv").effects.equals(compare(*plate).effects)


def test_a_result_is_never_replaced_by_a_comparison(plate):
    with pytest.raises(InputError, match="would be lost"):
        compare(*plate).save(plate[0] / "A1", overwrite=True)


def test_nor_is_a_model(plate, tmp_path):
    (tmp_path / "model.pt").touch()
    write_run(tmp_path, {})

    with pytest.raises(InputError, match="would be lost"):
        compare(*plate).save(tmp_path, overwrite=True)


def test_results_from_before_the_measurements_give_the_same(plate, tmp_path):
    shutil.copytree(plate[0], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*_summary.csv"))
    for file in tmp_path.glob("*/tracks.csv"):
        pd.read_csv(file).loc[:, :"time_s"].to_csv(file, index=False)

    pd.testing.assert_frame_equal(compare(tmp_path, plate[1]).movies, compare(*plate).movies, rtol=1e-3)


def test_intervals_cover_zero_though_movies_differ_more_than_their_many_cells_suggest():
    rng, draws = np.random.default_rng(0), 600
    columns = [f"draw{draw}" for draw in range(draws)]
    results = {name: made_up(np.zeros((4, 50))) for name in NAMES}
    for result in results.values():
        speeds = rng.lognormal(0, 0.2, draws) * rng.exponential(1, (200, draws))
        result.table = pd.DataFrame(speeds, columns=columns).assign(frame=result.table.frame.array)
    study = Study(
        {name: read_measured(result, columns) for name, result in results.items()}, NAMES, "control"
    )

    effects = study.effects(study.means(columns), columns)

    assert 0.93 < ((effects.difference_low < 0) & (effects.difference_high > 0)).mean() < 0.985


def test_effect_agrees_with_scipy():
    group, control = np.array([3.1, 4.5, 5.9, 4.4]), np.array([2.0, 2.6, 2.1])
    welch = stats.ttest_ind(group, control, equal_var=False)
    spread = np.sqrt((3 * group.var(ddof=1) + 2 * control.var(ddof=1)) / 5)

    found = effect(group, control)

    assert (found["difference_low"], found["difference_high"]) == pytest.approx(welch.confidence_interval())
    assert found["p_value"] == pytest.approx(welch.pvalue)
    assert found["hedges_g"] == pytest.approx((1 - 3 / (4 * 5 - 1)) * found["difference"] / spread, rel=0.002)
    shifts = np.array([found["hedges_g_low"], found["hedges_g_high"]]) * spread / found["difference"]
    assert stats.nct.cdf(welch.statistic, welch.df, shifts * welch.statistic) == pytest.approx(
        [0.975, 0.025], abs=1e-5
    )


def test_longer_or_more_densely_imaged_movie_shows_no_effect_of_a_trend():
    def speeding_up(frames, interval):
        return made_up(np.arange(frames)[:, None] * interval, interval)

    results = {"a": speeding_up(5, 60), "b": speeding_up(30, 30)}

    found = compare(results, {"a": "short", "b": "long"}, "speed")

    assert found.movies.speed_px_per_frame.tolist() == [120, 120]
    assert set(found.curves.time_s) == set(range(0, 901, 60))
    assert all(words in " ".join(found.notes) for words in ("first 240 s", "30 to 60 s", "no interval"))
    assert found.effects.difference_low.isna().all() and "no interval" in repr(found)
    with pytest.raises(InputError, match="differ in length"):
        compare(results, {"a": "short", "b": "long"}, "duration_frames")


def test_unlike_units_are_never_mixed():
    results = {"a": made_up([[1], [1]]), "b": made_up([[1], [1]], 60, "speed_um_per_min")}
    groups = {"a": "x", "b": "y"}

    with pytest.raises(InputError, match="speed_px_per_frame in a and speed_um_per_min in b"):
        compare(results, groups, "speed")
    assert list(compare(results, groups).figures) == ["count"]


def test_control_is_found_by_name_and_tracks_count_alike():
    results = dict.fromkeys("abc", made_up([[1], [2]]))

    found = compare(results, {"a": "drug", "b": "Control"}, "cycle_length")

    assert found.effects[["control", "mean"]].to_numpy().tolist() == [["Control", 3]]
    assert "no group: c" in found.notes[-1]
    assert compare(results, {"a": "drug", "b": "Control"}, control="drug").effects.group[0] == "Control"


@pytest.mark.parametrize(
    "text",
    [
        "movie,group\nA01,ctrl\nµ 2,10 µM\n",
        "A01,ctrl\x02\nµ 2,10 µM\n",
        "Well;Drug\r\na1 ;ctrl\r\n;\r\nµ 2;10  µM\r\n",
        "Plate 7,,,\n,,,\n,Treatment,File,Dose\n1,ctrl,D:\\raw\\A01.ome.tif,0\n2,10 µM,µ 2.nd2,10\n",
    ],
)
def test_plate_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "plate.csv").write_bytes(text.encode("cp1252"))

    assert read_groups(tmp_path / "plate.csv", ["A01", "µ 2"]) == {"A01": "ctrl", "µ 2": "10 µM"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("movie,group\nZ,a\nA,a\n", "movie 'Z'"),
        ("well,drug\nZ,a\nA,a\n", "movie 'Z'"),
        ("movie,group\nA,a\nB,\n", "'B' no group"),
        ("movie,group\nA,a\nA,b\n", "both a and b"),
        ("movie,drug,dose\nA,a,1\n", "none is headed group"),
        ("movie,group\nY,x\n", "names none of the results"),
    ],
)
def test_doubtful_plate_is_refused(text, message, tmp_path):
    (tmp_path / "plate.csv").write_text(text)

    with pytest.raises(InputError, match=message):
        read_groups(tmp_path / "plate.csv", ["A", "B"])
