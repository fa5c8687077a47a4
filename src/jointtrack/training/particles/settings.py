"""The shape of the particle tracker's training config. The values, and what they mean, are in conf/."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le, MinLen

from jointtrack.core.limits import AtLeastOne, Count, Positive, Share
from jointtrack.particles.tracker import TrackerSettings
from jointtrack.training.run_settings import TrackerRunSettings


@dataclass(frozen=True)
class DataSettings:
    root: str | None
    train: list[str] | None
    val: list[str]
    held_back: Share
    axes: str | None
    channel: Count | None
    pixel_size: Positive | list[Positive] | None
    scenario: str
    snr: Annotated[list[Annotated[Positive, Le(100)]], MinLen(1)]
    density: Annotated[list[Literal["low", "medium", "high"]], MinLen(1)]
    frames: Annotated[int, Ge(16)]
    side: Annotated[int, Ge(32)]


@dataclass(frozen=True)
class NetworkSettings:
    widths: Annotated[list[AtLeastOne], MinLen(1)]
    crop: Annotated[int, Ge(8)]
    batch_size: Annotated[int, Ge(2)]
    lr: Positive


@dataclass(frozen=True)
class LearnerSettings:
    name: Literal["particles"]
    lr: Positive
    steps: AtLeastOne
    check_every: AtLeastOne


@dataclass(frozen=True)
class TrainingSettings(TrackerRunSettings):
    data: DataSettings
    detector: NetworkSettings
    tracker: TrackerSettings
    learner: LearnerSettings
