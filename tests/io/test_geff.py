import geff
import numpy as np
import pytest
import torch
from geff.validate.data import ValidationConfig

from jointtrack.analysis.table import PROBABILITIES, object_table
from jointtrack.core.lineage import Lineage
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs
from jointtrack.io.geff import write_geff
from jointtrack.sampling.kernel import Launcher


def table_of(rows, shape=(2, 9)):
    lineage = Lineage.from_ctc_rows(np.array(rows, int).reshape(-1, 4))
    masks = np.zeros((5, *shape), np.uint16)
    masks[lineage.frame, ..., lineage.label] = lineage.label.reshape(-1, *[1] * (len(shape) - 1))
    cpu = Launcher(torch.device("cpu"))
    objects, piece = Pieces(Runs.of(masks, cpu).numbered()[0], cpu), np.arange(len(lineage)) + 1
    columns = dict.fromkeys(PROBABILITIES, np.ones(len(lineage)))
    return object_table(objects, piece, lineage, masks.ndim - 1, {}, columns)


@pytest.mark.parametrize("shape", [(2, 9), (2, 2, 9)])
def test_graph_is_valid_and_spans_gaps(tmp_path, shape):
    rows = [[1, 0, 1, 0], [2, 2, 2, 1], [3, 3, 4, 1], [4, 4, 4, 2], [5, 0, 0, 0]]
    write_geff(tmp_path / "tracks.geff", table_of(rows, shape))

    checks = ValidationConfig(graph=True, lineage=True, tracklet=True)
    graph, metadata = geff.read(tmp_path / "tracks.geff", data_validation=checks)

    name = {node: (values["frame"], values["x"]) for node, values in graph.nodes(data=True)}
    assert len(name) == 7
    assert {(name[a], name[b]) for a, b in graph.edges} == {
        ((0, 1), (1, 1)),
        ((1, 1), (2, 2)),
        ((1, 1), (3, 3)),
        ((2, 2), (4, 4)),
        ((3, 3), (4, 3)),
    }
    assert [axis.name for axis in metadata.axes] == ["frame", *"zyx"[-len(shape) :]]


@pytest.mark.parametrize("rows", [[], [[1, 0, 0, 0]]])
def test_graph_without_edges_is_valid(tmp_path, rows):
    write_geff(tmp_path / "tracks.geff", table_of(rows))

    assert len(geff.read(tmp_path / "tracks.geff")[0]) == len(rows)


def test_same_table_gives_the_same_bytes(tmp_path):
    stores = []
    for store in (tmp_path / "a.geff", tmp_path / "b.geff"):
        write_geff(store, table_of([[1, 0, 3, 0]]))
        stores.append(
            {file.relative_to(store): file.read_bytes() for file in store.rglob("*") if file.is_file()}
        )

    assert stores[0] == stores[1]
