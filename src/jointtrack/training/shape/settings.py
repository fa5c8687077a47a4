"""The shape of a shape prior's training config. The values, and what they mean, are in conf/."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le, MinLen

from jointtrack.core.limits import AtLeastOne, Count, Positive
from jointtrack.shape.features import Feature
from jointtrack.shape.segmentation import Inference
from jointtrack.training.run_settings import RunSettings

Fraction = Annotated[float, Ge(0), Le(1)]
Side = Annotated[int, Ge(8), Le(512)]
Field = Annotated[int, Ge(1), Le(101)]
Values = Annotated[int, Ge(2), Le(256)]
AtlasCount = Annotated[int, Ge(0), Le(256)]
Batch = Annotated[int, Ge(1), Le(4096)]
LearnerName = Literal["em", "pcd"]


@dataclass(frozen=True)
class Start:
    """See conf/learner/em.yaml."""

    iterations: Count = 15
    strength: Positive = 0.03
    smoothing: Annotated[float, Ge(0), Le(50)] = 1.0


@dataclass(frozen=True)
class LearnerSettings:
    """See conf/learner/em.yaml."""

    name: LearnerName = "em"
    steps: Count = 600
    batch_size: Batch = 2
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: Positive = 0.003
    decay: Fraction = 0.5
    m_steps: AtLeastOne = 1
    sweeps: AtLeastOne = 1
    restart: Count = 0
    start: Start = Start()


@dataclass(frozen=True)
class AppearanceSettings:
    gaussians: Annotated[int, Ge(1), Le(32)]
    features: Annotated[list[Feature], MinLen(1)]
    by_place: bool


@dataclass(frozen=True)
class ShapeSettings:
    latents: Values
    field: Field
    atlases: AtlasCount
    side: Side
    appearance: AppearanceSettings
    inference: Inference


@dataclass(frozen=True)
class Settings(RunSettings):
    """Each experiment adds `data` and `study`."""

    shape: ShapeSettings
    learner: LearnerSettings
    stages: None
    max_gap: None
