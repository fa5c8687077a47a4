"""Each output, as the readers of its own ecosystem see it."""

from dataclasses import replace
from xml.etree import ElementTree

import geff
import numpy as np
import pandas as pd
import pytest
import tifffile

import jointtrack
from jointtrack.pipeline.findings import write_findings
from jointtrack.pipeline.layers import layer_data, show_layers

pytestmark = pytest.mark.filterwarnings("ignore")  # those of the other libraries


@pytest.fixture(scope="module")
def saved(scene, tmp_path_factory):
    """A result with a division and a gap, and its folder."""
    folder, masks = tmp_path_factory.mktemp("exports"), np.stack(list(scene[1].markers.values()))
    lasting = np.intersect1d(masks[0], masks[-1]).max()
    masks[2][masks[2] == lasting] = 0
    tifffile.imwrite(folder / '<b>&"µ.tif', scene[0].frames)
    result = jointtrack.track(
        folder / '<b>&"µ.tif', masks=masks, truth=scene[1], pixel_size=[0.5, 0.25], frame_interval=60
    )
    result.save(folder / "out")
    assert result.table.interpolated.sum() == 1 and result.lineage.is_division().any()
    return result, folder / "out"


def links(result):
    """Pairs of rows of the table."""
    row = {(t, label): k for k, (t, label) in enumerate(result.table[["frame", "label"]].to_numpy())}
    rows = [row[key] for key in zip(result.lineage.frame, result.lineage.label, strict=True)]
    return {(rows[before], rows[k]) for k, before in enumerate(result.lineage.predecessor) if before >= 0}


def test_geff_has_the_links_and_the_calibration(saved):
    result, folder = saved

    graph, metadata = geff.read(folder / "tracks.geff")

    assert set(graph.edges) == links(result)
    assert [(axis.scale, axis.scaled_unit) for axis in metadata.axes] == [
        (60, "second"),
        (0.5, "micrometer"),
        (0.25, "micrometer"),
    ]


def test_trackmate_file_is_read_by_geffs_converter(saved, data, tmp_path):
    from geff.convert import from_trackmate_xml_to_geff

    result, folder = saved

    from_trackmate_xml_to_geff(folder / "trackmate.xml", tmp_path / "back.geff", discard_filtered_tracks=True)

    graph, metadata = geff.read(tmp_path / "back.geff")
    assert set(graph.edges) == links(result)
    for node, spot in graph.nodes(data=True):
        row = result.table.iloc[node]
        assert [spot[f"POSITION_{axis}"] for axis in "TYX"] == pytest.approx(
            [row.time_s, row.y / 2, row.x / 4]
        )
        assert np.pi * spot["RADIUS"] ** 2 == pytest.approx(row.area_um2)
    assert {axis.unit for axis in metadata.axes} == {"micron", "sec"}
    assert (
        ElementTree.parse(folder / "trackmate.xml").find("Settings/ImageData").get("filename") == '<b>&"µ.tif'
    )
    scores = jointtrack.evaluate(tmp_path / "back.geff", data / "01_GT", pixel_size=[0.5, 0.25])
    assert scores["AOGM"] == result.scores["AOGM"]


def test_py_ctcmetrics_accepts_and_scores_the_ctc_folder(saved, data):
    from ctc_metrics import evaluate_sequence

    scores = evaluate_sequence(str(saved[1] / "ctc"), str(data / "01_GT"), ["Valid", "TRA"], threads=1)

    assert scores["Valid"] and scores["TRA"] == pytest.approx(saved[0].scores["TRA"])


def test_traccuracy_reads_the_ctc_folder_and_the_geff(saved):
    loaders = pytest.importorskip("traccuracy.loaders")
    result, folder = saved

    from_ctc = loaders.load_ctc_data(str(folder / "ctc"), run_checks=True)
    from_geff = loaders.load_geff_data(str(folder / "tracks.geff"))

    assert len(from_ctc.nodes) == len(result.lineage) and len(from_ctc.edges) == len(links(result))
    assert set(from_geff.edges) == links(result)
    assert (
        len(from_ctc.get_divisions()) == len(from_geff.get_divisions()) == result.lineage.is_division().sum()
    )


def test_napari_takes_the_layers(saved):
    viewer = pytest.importorskip("napari.components").ViewerModel()
    result, table = saved[0], saved[0].table

    image, masks, tracks = show_layers(
        layer_data(table, result.source, result.movie, result.masks), viewer
    ).layers

    assert all(list(layer.scale) == [1, 0.5, 0.25] for layer in (image, masks, tracks))
    assert tracks.graph == {row.track_id: [row.parent_id] for row in table.itertuples() if row.parent_id}
    for row, point in zip(table.itertuples(), tracks.data, strict=True):
        pixel = np.round(masks.world_to_data(tracks.data_to_world(point[1:]))).astype(int)
        assert masks.data[tuple(pixel)] == row.label
    assert [kind for *_, kind in layer_data(table[:0], result.source, None, result.masks)] == ["labels"]


def test_small_intensities_keep_their_digits(saved, tmp_path):
    table = saved[0].table.assign(mean_intensity=saved[0].table.mean_intensity * 1e-9)

    write_findings(tmp_path, replace(saved[0], table=table))

    written = pd.read_csv(tmp_path / "tracks.csv").mean_intensity
    np.testing.assert_allclose(written, table.mean_intensity, rtol=0.01)
