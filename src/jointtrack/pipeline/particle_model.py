"""A trained model of the particle tracker."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from jointtrack.particles.model import Weights
from jointtrack.particles.network import SpotNetwork
from jointtrack.pipeline.stored import opened, restored, write_tensors

FORMAT = 1


@dataclass
class ParticleModel:
    """With no arguments, the untrained tracker.

    Attributes:
        score: The score map that did best on held-back frames, which `tracker.score=auto` stands for.
        record: How it was trained.
    """

    system: ClassVar[str] = "particles"

    weights: Weights = field(default_factory=Weights)
    network: SpotNetwork | None = None
    score: str = "matched"
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """What training prints, before the scores."""
        steps = (self.record.get(f"{stage}_steps", 0) for stage in ("detector", "loss_decrease"))
        return "{} network steps, {} steps of loss decrease. On held-back frames:".format(*steps)

    def save(self, path: str | Path) -> None:
        stored = {
            "system": self.system,
            "format": FORMAT,
            "weights": asdict(self.weights),
            "score": self.score,
            "record": self.record,
        }
        if network := self.network:
            state = {name: value.cpu() for name, value in network.state_dict().items()}
            stored["network"] = {"ndim": network.ndim, "widths": network.widths, "state": state}
        write_tensors(path, stored)

    @classmethod
    def load(cls, path: str | Path) -> "ParticleModel":
        """Open a model file, or the one in a training run's folder. Nothing in it is run."""
        with opened(path, cls.system, FORMAT) as stored:
            if not all(map(math.isfinite, stored["weights"].values())):
                raise ValueError("a weight is not finite")
            network = None
            if found := stored.get("network"):
                network = restored(lambda: SpotNetwork(found["ndim"], found["widths"]), found["state"])
            return cls(Weights(**stored["weights"]), network, stored["score"], stored["record"])
