"""A movie of volumes with thick slices, through each tracker and into every output."""

import xml.etree.ElementTree as ET

import geff
import numpy as np
import pandas as pd
import pytest
import tifffile

import jointtrack
from jointtrack.pipeline.layers import layer_data
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.particles import Recording, simulate_particles

VOXEL = (2.5, 0.5, 0.5)


@pytest.mark.parametrize("tracker", ["joint", "conservation"])
def test_every_output_keeps_z_and_its_pixel_size(tracker, tmp_path):
    movie, truth = simulate("cells3d", shape=(10, 64, 64), z_step=5, diameter=20, cells=5, frames=6)
    masks, options = np.stack(list(truth.markers.values())), {"axes": "TZYX", "pixel_size": list(VOXEL)}

    result = jointtrack.track(movie.frames, masks=masks, truth=truth, tracker=tracker, **options)
    result.save(out := tmp_path / "out")

    table = pd.read_csv(out / "tracks.csv")
    depths = np.sort(table["z"])
    assert result.scores["TRA"] > 0.97
    assert np.array_equal(tifffile.imread(out / "ctc/mask003.tif") > 0, masks[3] > 0)
    assert table["volume_um3"].sum() == pytest.approx(np.count_nonzero(masks) * np.prod(VOXEL), rel=1e-3)
    spots = [float(spot.get("POSITION_Z")) for spot in ET.parse(out / "trackmate.xml").iter("Spot")]
    assert np.sort(spots) == pytest.approx(depths * VOXEL[0], abs=0.01)
    graph, metadata = geff.read(out / "tracks.geff")
    assert sorted(z for _, z in graph.nodes(data="z")) == pytest.approx(depths, abs=0.01)
    assert [axis.scale for axis in metadata.axes[1:]] == list(VOXEL)
    layers = layer_data(result.table, result.source, result.movie, result.masks)
    assert {attributes["scale"] for _, attributes, _ in layers} == {(1, *VOXEL)}
    assert layers[-1][0].shape == (len(table), 5)
    assert "z" in pd.read_csv(out / "review.csv") and (out / "report.html").exists()
    assert np.array_equal(jointtrack.load(out).masks, result.masks)


def test_particles_keep_z_and_its_pixel_size(tmp_path):
    movie, _ = simulate_particles("virus", Recording(7, "high", frames=8, shape=(48, 48)))

    result = jointtrack.track(movie, tracker="particles")
    result.save(tmp_path / "out")

    spots = [float(spot.get("POSITION_Z")) for spot in ET.parse(tmp_path / "out/trackmate.xml").iter("Spot")]
    assert spots and np.sort(spots) == pytest.approx(
        np.sort(result.table["z"]) * movie.pixel_size[0], abs=0.01
    )
    assert [axis.scale for axis in geff.read(tmp_path / "out/tracks.geff")[1].axes[1:]] == [*movie.pixel_size]
