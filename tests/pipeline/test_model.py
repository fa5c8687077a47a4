from pathlib import Path

import pytest
import torch

import jointtrack
from jointtrack.pipeline.model import BUNDLED, Model

FORMAT_1 = Path(__file__).with_name("format1.pt")  # the bundled model of the release that wrote that format


def test_a_model_of_format_1_keeps_all_its_weights():
    stored, model = torch.load(FORMAT_1, weights_only=True), Model.load(FORMAT_1)

    assert stored["format"] == 1 and model.record == stored["record"]
    for part in ("detector", "potentials"):
        for name, weight in stored[part]["weights"].items():
            assert torch.equal(
                getattr(model, part).state_dict()[name].flatten()[: weight.numel()], weight.flatten()
            )


def test_a_model_of_format_1_still_tracks(scene):
    assert jointtrack.track(scene[0], FORMAT_1, truth=scene[1]).scores["AOGM"] == 0


@pytest.mark.parametrize("source", [FORMAT_1, BUNDLED])
def test_a_saved_model_gives_the_same_result(source, scene, tmp_path):
    Model.load(source).save(tmp_path / "model.pt")

    assert jointtrack.track(scene[0], source).table.equals(jointtrack.track(scene[0], tmp_path).table)
