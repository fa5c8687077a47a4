"""Scoring the graphs of other trackers."""

import geff
import networkx as nx
import numpy as np
import pytest
import zarr
from geff_spec import RelatedObject

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import regions
from jointtrack.evaluation import evaluate


@pytest.fixture(scope="module")
def objects(scene):
    """The true objects under new labels in every frame: the masks, and a frame, label, y and x for each."""
    truth = scene[1]
    masks = np.stack([np.where(m > 0, (m + t) % 7 + 1, 0) for t, m in truth.markers.items()])
    centre = {(t, label): at for t, m in enumerate(masks) for label, _, at in zip(*regions(m), strict=True)}
    keys = zip(
        truth.lineage.frame.tolist(),
        ((truth.lineage.label + truth.lineage.frame) % 7 + 1).tolist(),
        strict=True,
    )
    return masks, [(t, label, *centre[t, label].tolist()) for t, label in keys]


@pytest.fixture
def write(scene, objects, tmp_path):
    """Writes the true graph less the link into its last node, with ids that run against time."""

    def write(properties, edit=lambda graph: graph, **options):
        graph = nx.DiGraph()
        graph.add_nodes_from((1000 - k, properties(*node)) for k, node in enumerate(objects[1]))
        before = scene[1].lineage.predecessor[:-1].tolist()
        graph.add_edges_from((1000 - b, 1000 - k) for k, b in enumerate(before) if b >= 0)
        geff.write(edit(graph), tmp_path / "run.zarr/tracks.geff", **options)
        zarr.open_group(tmp_path / "run.zarr", mode="a", zarr_format=2)
        return tmp_path / "run.zarr"

    return write


def plain(t, label, y, x):
    return {"t": t, "seg": label, "y": y, "x": x}


@pytest.mark.parametrize(
    ("properties", "options"),
    [
        (lambda t, _, y, x: {"frame": t, "coord-0": y + 2, "coord-1": x - 2}, {}),
        (lambda t, _, y, x: {"time": t, "pos": [y, x]}, {"edit": nx.Graph}),
        (
            lambda t, _, y, x: {"when": 2.5 * t, "row": y, "col": x},
            {
                "axis_names": ["when", "row", "col"],
                "axis_types": ["time", "space", "space"],
                "axis_units": ["minute", "pixel", "pixel"],
            },
        ),
    ],
)
def test_points_are_scored_under_any_names(properties, options, write, scene):
    scores = evaluate(write(properties, **options), scene[1])

    assert (scores["AOGM"], scores["AOGM_EA"], scores["DET"]) == (1.5, 1, 1) and "SEG" not in scores


def test_point_beyond_the_radius_is_false_and_its_cell_missed(write, scene):
    def stray(graph):
        graph.nodes[1000]["x"] += 4
        return graph

    scores = evaluate(write(plain, stray), scene[1], radius=3)

    assert (scores["AOGM_FP"], scores["AOGM_FN"]) == (1, 1)


@pytest.mark.parametrize("way", ["named", "unnamed", "given"])
def test_segmentation_is_scored_however_it_is_attached(way, write, objects, scene, tmp_path):
    labels = RelatedObject(type="labels", path="../masks", label_prop="seg" if way == "named" else None)
    metadata = geff.GeffMetadata(
        directed=True,
        node_props_metadata={},
        edge_props_metadata={},
        related_objects=[labels] * (way != "given"),
    )
    store = write(plain, metadata=metadata)
    masks = objects[0].copy()
    masks[2][masks[2] == objects[1][int(np.searchsorted(scene[1].lineage.frame, 2))][1]] = 0
    zarr.create_array(store / "masks", data=masks, zarr_format=2)

    scores = evaluate(store, scene[1], masks=masks if way == "given" else None)

    # The node that lost its object is a gap: one cell and its two links are missed, and one link is false.
    assert [scores[f"AOGM_{edit}"] for edit in ("FN", "FP", "EA", "ED")] == [1, 0, 3, 1]
    assert scores["SEG"] == pytest.approx(1 - 1 / len(objects[1]))


@pytest.mark.parametrize(
    ("properties", "options", "message"),
    [
        (
            plain,
            {"edit": lambda graph: nx.compose(graph, nx.DiGraph([(1000, 990), (999, 990)]))},
            "no merges",
        ),
        (lambda t, _, y, x: {"t": t + 1, "y": y, "x": x}, {}, "frames 0 to 13"),
        (lambda t, *_: {"t": t}, {}, "position in 2D"),
        (
            plain,
            {"axis_names": ["y", "x"], "axis_types": ["space"] * 2, "axis_units": ["micrometer"] * 2},
            "pixel_size=",
        ),
    ],
)
def test_graph_that_cannot_be_scored_is_refused(properties, options, message, write, scene):
    with pytest.raises(InputError, match=message):
        evaluate(write(properties, **options), scene[1])
