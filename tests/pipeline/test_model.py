from pathlib import Path

import pytest
import torch

import jointtrack
from jointtrack.pipeline.model import BUNDLED, Model

# The bundled models of the releases that wrote these formats.
EARLIER = {number: Path(__file__).with_name(f"format{number}.pt") for number in (1, 2)}


@pytest.mark.parametrize("number", EARLIER)
def test_a_model_of_an_earlier_format_keeps_all_its_weights(number):
    stored, model = torch.load(EARLIER[number], weights_only=True), Model.load(EARLIER[number])

    assert stored["format"] == number and model.record == stored["record"]
    for part in ("detector", "potentials"):
        for name, weight in stored[part]["weights"].items():
            assert torch.equal(
                getattr(model, part).state_dict()[name].flatten()[: weight.numel()], weight.flatten()
            )


@pytest.mark.parametrize("number", EARLIER)
def test_a_model_of_an_earlier_format_still_tracks(number, scene):
    assert jointtrack.track(scene[0], EARLIER[number], truth=scene[1]).scores["AOGM"] == 0


@pytest.mark.parametrize("source", [EARLIER[1], BUNDLED])
def test_a_saved_model_gives_the_same_result(source, scene, tmp_path):
    Model.load(source).save(tmp_path / "model.pt")

    assert jointtrack.track(scene[0], source).table.equals(jointtrack.track(scene[0], tmp_path).table)
