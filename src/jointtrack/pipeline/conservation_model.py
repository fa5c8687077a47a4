"""A trained model of Conservation Tracking."""

import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import torch

from jointtrack.conservation.classifiers import CLASSIFIERS, Classifier
from jointtrack.conservation.parameters import MOST_CELLS, Parameters, magnified
from jointtrack.detect.detector import Detector
from jointtrack.pipeline.model import built, packed
from jointtrack.pipeline.stored import opened, write_tensors

SYSTEM, FORMAT = "conservation", 1


@dataclass
class ConservationModel:
    """
    Attributes:
        parameters: Those of `Parameters` that training was given or learned.
        classifiers: Those of `CLASSIFIERS` that had examples. Rules stand in for the rest.
        single: The diameter of a detection that holds one cell, as a share of the detector's cell diameter.
        record: How the model was trained, and its scores on held-back frames.
    """

    system: ClassVar[str] = SYSTEM

    detector: Detector
    parameters: dict[str, Any] = field(default_factory=dict)
    classifiers: dict[str, Classifier] = field(default_factory=dict)
    single: float = 1.0
    record: dict[str, Any] = field(default_factory=lambda: {"held_back": {}})

    @property
    def summary(self) -> str:
        """What training prints, before the scores."""
        parts = [f"cells of {self.detector.settings.cell_diameter:.1f} px"]
        parts += [
            f"{name} from {found.examples.tolist()} examples" for name, found in self.classifiers.items()
        ]
        return ", ".join(parts) + (". On held-back frames:" if self.record["held_back"] else ".")

    def copied(self, device: torch.device, cell_diameter: float | None) -> "ConservationModel":
        """With its detector on a device, and for cells of another size if one is given."""
        detector, settings = copy.deepcopy(self.detector).to(device), self.detector.settings
        detector.settings = replace(settings, cell_diameter=cell_diameter or settings.cell_diameter)
        zoom = detector.settings.cell_diameter / settings.cell_diameter
        return replace(self, detector=detector, parameters=magnified(self.parameters, zoom, settings.ndim))

    def save(self, path: str | Path) -> None:
        classifiers = {name: found.state_dict() for name, found in self.classifiers.items()}
        plain = {"parameters": self.parameters, "single": self.single, "record": self.record}
        parts = {"detector": packed(self.detector), "classifiers": classifiers}
        write_tensors(path, {"system": SYSTEM, "format": FORMAT, **parts, **plain})

    @classmethod
    def load(cls, path: str | Path) -> "ConservationModel":
        """Open a model file, or the one in a training run's folder. Nothing in it is run."""
        with opened(path, SYSTEM, FORMAT) as stored:
            classifiers = {}
            for name, arrays in stored["classifiers"].items():
                classifiers[name] = CLASSIFIERS[name](min(len(arrays["examples"]), MOST_CELLS + 1))
                classifiers[name].load_state_dict(arrays)
            parameters = Parameters.checked(stored["parameters"]).given()
            detector = built("detector", **stored["detector"])
            return cls(detector, parameters, classifiers, float(stored["single"]), stored["record"])
