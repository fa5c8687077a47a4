"""The notebooks' cells run in this process, which has the imports and kernels at hand."""

from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# What replaces the values of the cell tagged `parameters`, and what must hold at the end.
SMALL = {
    "1_first_tracks": ({"FRAMES": 8, "SIDE": 96, "CELLS": 5}, "result.scores['TRA'] > 0.8"),
    "2_training": ({"FRAMES": 4, "SIDE": 96, "BUDGET": {"steps": 2}}, "len(result.masks) == FRAMES"),
    "3_particles": ({"FRAMES": 20, "SIDE": 192}, "0.2 < result.diffusion['coefficient'] < 0.6"),
    "4_shape_prior": (
        {"MASKS": 16, "SIDE": 32, "STEPS": 100, "SWEEPS": 5},
        "(with_prior != truth).sum() < (alone != truth).sum()",
    ),
    "5_comparing_treatments": (
        {"MOVIES": 2, "FRAMES": 4, "SIDE": 80},
        "comparison.effects.difference[0] < 0",
    ),
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_stores_no_output(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    notebook, (sizes, outcome), names = nbformat.read(path, 4), SMALL[path.stem], {}
    nbformat.validate(notebook)

    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        assert not cell.outputs
        exec(compile(cell.source, f"{path.name}, {cell.id}", "exec"), names)
        if "parameters" in cell.metadata.get("tags", []):
            assert set(sizes) <= set(names)
            names.update(sizes)

    plt.close("all")
    assert eval(outcome, names)
