"""A trained model of the joint tracker."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.detect.watershed import build_detector
from jointtrack.joint.confidence import Confidence, ConfidenceSettings
from jointtrack.joint.potentials import Potentials, PotentialSettings
from jointtrack.pipeline.stored import opened, restored, write_tensors

FORMAT = 3
BUNDLED = Path(__file__).with_name("bundled.pt")
BUNDLED_LINKING = BUNDLED.with_name("bundled_linking.pt")  # its terms are for given masks of any cell
_PARTS: dict[str, tuple[Any, Any]] = {
    "detector": (build_detector, DetectorSettings),
    "potentials": (Potentials, PotentialSettings),
    "confidence": (Confidence, ConfidenceSettings),
}


@dataclass
class Model:
    """
    Attributes:
        max_step: How far a cell can move in a frame, in cell diameters.
        record: How the model was trained: steps reached, and scores on held-back frames.
        confidence: Without it, probabilities are the samples' raw frequencies.
    """

    detector: Detector
    potentials: Potentials
    max_step: float
    record: dict[str, Any] = field(default_factory=dict)
    confidence: Confidence | None = None

    @property
    def summary(self) -> str:
        """What training prints, before the scores."""
        scores = " On held-back frames:" if self.record["held_back"] else ""
        return f"{self.record['detector_steps']} detector steps.{scores}"

    def _parts(self) -> dict[str, Detector | Potentials | Confidence]:
        parts: dict[str, Any] = {name: getattr(self, name) for name in _PARTS}
        return {name: part for name, part in parts.items() if part is not None}

    def to(self, device: torch.device) -> "Model":
        for part in self._parts().values():
            part.to(device)
        return self

    def save(self, path: str | Path) -> None:
        parts = {name: packed(part) for name, part in self._parts().items()}
        write_tensors(path, {"format": FORMAT, **parts, "max_step": self.max_step, "record": self.record})

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        """Open a model file, or the one in a training run's folder. Nothing in it is run."""
        with opened(path, "joint", FORMAT) as stored:
            if stored["format"] == 1:
                _upgrade(stored)
            parts = {name: built(name, **stored[name]) for name in _PARTS if name in stored}
            return cls(**parts, max_step=stored["max_step"], record=stored["record"])


def packed(part: Detector | Potentials | Confidence) -> dict[str, Any]:
    weights = {name: value.cpu() for name, value in part.state_dict().items()}
    return {"settings": asdict(part.settings), "weights": weights}


def built(name: str, settings: dict[str, Any], weights: dict[str, torch.Tensor]) -> Any:
    """The part of that name, from what `packed` gave."""
    module, schema = _PARTS[name]
    return restored(lambda: module(schema(**settings)), weights)


def _upgrade(stored: dict[str, Any]) -> None:
    """From format 1, whose cells were not charged for their foreground."""
    potentials = stored["potentials"]
    potentials["settings"]["costs"]["foreground"] = 0.0
    potentials["weights"]["costs"] = torch.cat([potentials["weights"]["costs"], torch.zeros(1)])
