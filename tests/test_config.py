import pytest

from jointtrack import InputError
from jointtrack.config import CONF, check, compose
from jointtrack.training.settings import TrainingSettings

CHOICES = [f"{file.parent.name}={file.stem}" for file in sorted(CONF.glob("*/*.yaml")) if file.stem != "base"]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_choice_of_every_group_composes_and_is_valid(choice):
    assert isinstance(check(TrainingSettings, compose("train", [choice])), TrainingSettings)


def test_values_are_not_interpolated():
    assert compose("track", values={"input": "${oc.env:HOME}"})["input"] == "${oc.env:HOME}"


def test_unquoted_sequence_name_is_refused_with_the_cure():
    with pytest.raises(InputError, match=r"data.train=\['02'\]"):
        check(TrainingSettings, compose("train", ["data.train=[2]"]))
