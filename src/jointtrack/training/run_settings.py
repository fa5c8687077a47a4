"""The options of conf/train.yaml that do not depend on the system."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import MinLen

from jointtrack.core.errors import InputError
from jointtrack.core.limits import AtLeastOne, Count, Device, Gap, Positive


@dataclass(frozen=True)
class RunSettings:
    trainer: dict[str, Any]
    output: str | None
    overwrite: bool
    minutes: Positive
    steps: AtLeastOne | None
    init: str | None
    seed: Count
    device: Device


@dataclass(frozen=True)
class TrackerRunSettings(RunSettings):
    stages: Annotated[list[Literal["detector", "potentials"]], MinLen(1)]
    max_gap: Gap

    def require_every_part(self) -> None:
        if self.init is None and set(self.stages) != {"detector", "potentials"}:
            raise InputError(f"stages={self.stages} needs init=MODEL for the part that is not trained.")
