import pytest

from jointtrack import InputError
from jointtrack.config import check, compose
from jointtrack.training.settings import TrainingSettings

# The other systems' tests check their own.
JOINT = {
    "data": "ctc",
    "detector": "multiresolution unet watershed window",
    "experiment": "bundled ctc dic_hela endothelial fluo_hela gowt1 msc psc sim thesis u373 window_sweep",
    "learner": "gaussian neural",
    "tracker": "joint thesis",
    "trainer": "ddp default",
}
CHOICES = [f"{group}={name}" for group, names in JOINT.items() for name in names.split()]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_choice_of_every_group_composes_and_is_valid(choice):
    assert isinstance(check(TrainingSettings, compose("train", [choice])), TrainingSettings)


def test_values_are_not_interpolated():
    assert compose("track", values={"input": "${oc.env:HOME}"})["input"] == "${oc.env:HOME}"


def test_unquoted_sequence_name_is_refused_with_the_cure():
    with pytest.raises(InputError, match=r"data.train=\['02'\]"):
        check(TrainingSettings, compose("train", ["data.train=[2]"]))
