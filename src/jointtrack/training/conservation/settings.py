"""The shape of the training config. The values, and what they mean, are in conf/."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge

from jointtrack.conservation.parameters import TrackerSettings
from jointtrack.core.limits import Count, Positive
from jointtrack.training.settings import DataSettings, TrainingSettings


@dataclass(frozen=True)
class MarkedData(DataSettings):
    strokes: str | None = None
    examples: str | None = None
    cell_diameter: Annotated[float, Ge(2)] | None = None


@dataclass(frozen=True)
class LearnerSettings:
    megapixels: Positive
    clip: Annotated[int, Ge(3)]
    steps: Count
    lr: Positive
    for_masks: ClassVar[bool] = False  # the forests always learn from the detector's maps


@dataclass(frozen=True)
class Settings(TrainingSettings):
    data: MarkedData
    tracker: TrackerSettings  # type: ignore[assignment]
    learner: LearnerSettings  # type: ignore[assignment]
