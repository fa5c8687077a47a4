"""Models and results as earlier code wrote them, which every later release must open.

Each archive is named for its day and never changes. When a format does, add one: a tiny model of each kind,
and what each gave for `movie.tif`, `spots.tif` or `disc.png`.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import jointtrack

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))
CELL_TRACKERS = ["joint", "conservation"]


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("stored"))
    return folder


def masks_in(folder):
    return np.stack([tifffile.imread(file) for file in sorted(folder.glob("mask*.tif"))])


def overlap(one, other):
    return ((one > 0) & (other > 0)).sum() / ((one > 0) | (other > 0)).sum()


@pytest.mark.parametrize("tracker", CELL_TRACKERS)
def test_cell_model_finds_what_it_found(tracker, stored):
    result = jointtrack.track(stored / "movie.tif", stored / f"{tracker}.pt", tracker=tracker)

    then = pd.read_csv(stored / tracker / "tracks.csv")
    assert overlap(result.masks, masks_in(stored / tracker / "ctc")) > 0.9
    assert len(result.table) == len(then) and result.table["track_id"].nunique() == then["track_id"].nunique()
    assert result.lineage.is_division().sum() == 1


def test_particle_model_finds_what_it_found(stored):
    network = {"tracker": "particles", "tracker.score": "network"}

    result = jointtrack.track(stored / "spots.tif", stored / "particles.pt", **network)

    assert jointtrack.evaluate(result, stored / "particles")["JSC"] > 0.9


def test_shape_model_finds_what_it_found(stored):
    found = jointtrack.segment(stored / "disc.png", stored / "shape.pt")

    assert overlap(found, masks_in(stored / "shape")) > 0.9


@pytest.mark.parametrize("tracker", CELL_TRACKERS)
def test_result_opens_with_its_masks_and_table(tracker, stored):
    result = jointtrack.load(stored / tracker, stored / "movie.tif")

    then = pd.read_csv(stored / tracker / "tracks.csv")
    assert np.array_equal(result.masks, masks_in(stored / tracker / "ctc"))
    columns = ["track_id", "frame", "y", "x", "parent_id", "label", "p_object", "p_link", "mean_intensity"]
    np.testing.assert_allclose(result.table[columns].astype(float), then[columns], atol=1e-3)


@pytest.mark.parametrize("tracker", CELL_TRACKERS)
def test_result_is_corrected_if_it_has_a_state(tracker, stored):
    result = jointtrack.load(stored / tracker)
    t, y, x = result.table.query("frame == 1")[["frame", "y", "x"]].round().astype(int).iloc[0]
    pins = [{"kind": "no_cell", "frame": t, "y": y, "x": x}]

    if (stored / tracker / "state").exists():
        assert result.masks[t, y, x] and not result.corrected(pins).masks[t, y, x]
    else:
        with pytest.raises(jointtrack.InputError, match="Track the movie once more"):
            result.corrected(pins)


def test_results_are_compared(stored):
    results = {name: stored / name for name in CELL_TRACKERS}

    comparison = jointtrack.compare(results, dict(zip(results, "ab", strict=True)), "count")

    assert comparison.movies["count"].tolist() == [21 / 6] * 2
