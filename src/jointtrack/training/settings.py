"""The shape of the training config. The values, and what they mean, are in conf/."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Lt

from jointtrack.core.limits import AtLeastOne, Count, Positive, Share
from jointtrack.joint.confidence import ConfidenceSettings
from jointtrack.joint.potentials import PotentialSettings
from jointtrack.joint.tracker import TrackerSettings
from jointtrack.training.augment import Augmentation
from jointtrack.training.run_settings import TrackerRunSettings


@dataclass(frozen=True)
class DataSettings:
    root: str | None
    train: list[str] | None
    val: list[str]
    simulated: Count
    nuclei: str | None
    labels: str | None
    lineage: bool | str | None
    scenario: str
    border: Count | None
    axes: str | None
    channel: Count | None
    pixel_size: Positive | list[Positive] | None
    held_back: Annotated[float, Ge(0), Lt(0.6)]
    blocks: AtLeastOne


@dataclass(frozen=True)
class DetectorTrainingSettings:
    network: str
    options: dict[str, Any]
    working_diameter: Positive | Literal["native"] | None
    truncation: Positive
    threshold: Share
    outline: Share
    flatten: bool
    any_size: bool
    leeway: Annotated[float, Ge(0), Lt(10)]
    megapixels: Positive
    crop: Positive
    batch_size: AtLeastOne
    lr: Positive
    augmentation: Augmentation


@dataclass(frozen=True)
class LearnerSettings:
    potentials: PotentialSettings
    confidence: ConfidenceSettings | None
    for_masks: bool
    megapixels: Positive
    logistic_steps: AtLeastOne
    prior: Positive
    optimizer: Literal["adam", "line_search"]
    lr: Positive
    steps: Count
    check_every: AtLeastOne
    batch_size: AtLeastOne


@dataclass(frozen=True)
class TrainingSettings(TrackerRunSettings):
    data: DataSettings
    detector: DetectorTrainingSettings
    tracker: TrackerSettings
    learner: LearnerSettings
