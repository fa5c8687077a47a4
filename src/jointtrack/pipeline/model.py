"""A trained model, and its file: tensors and plain data with a format number."""

import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from jointtrack.core.errors import InputError
from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.joint.potentials import Potentials, PotentialSettings

FORMAT = 1
BUNDLED = Path(__file__).with_name("bundled.pt")


@dataclass
class Model:
    """
    Attributes:
        max_step: How far a cell can move in a frame, in cell diameters.
        record: How the model was trained: steps reached, and scores on held-back frames.
    """

    detector: Detector
    potentials: Potentials
    max_step: float
    record: dict[str, Any] = field(default_factory=dict)

    def to(self, device: torch.device) -> "Model":
        self.detector.to(device)
        self.potentials.to(device)
        return self

    def save(self, path: str | Path) -> None:
        modules: dict[str, Detector | Potentials] = {"detector": self.detector, "potentials": self.potentials}
        parts = {
            name: {
                "settings": asdict(part.settings),
                "weights": {k: v.cpu() for k, v in part.state_dict().items()},
            }
            for name, part in modules.items()
        }
        torch.save({"format": FORMAT, **parts, "max_step": self.max_step, "record": self.record}, path)

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        """Open a model file, or the one in a training run's folder. Nothing in it is run."""
        path = model_file(path)
        try:
            with warnings.catch_warnings(action="ignore"):  # about foreign pickles, which are then refused
                stored = dict(torch.load(path, map_location="cpu", weights_only=True).items())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} has model format {stored['format']}. Upgrade jointtrack to open it."
                )
            detector = Detector(DetectorSettings(**stored["detector"]["settings"]))
            detector.load_state_dict(stored["detector"]["weights"])
            potentials = Potentials(PotentialSettings(**stored["potentials"]["settings"]))
            potentials.load_state_dict(stored["potentials"]["weights"])
            return cls(detector, potentials, stored["max_step"], stored["record"])
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(f"The model {path} cannot be read: {error.strerror}.") from error
        except Exception as error:  # unpickling a damaged file can raise anything
            raise InputError(
                f"{path} is not a whole jointtrack model. Give a model.pt from training."
            ) from error


def model_file(path: str | Path) -> Path:
    path = Path(path).expanduser()
    path = path / "model.pt" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"The model {path} does not exist. Give a model.pt from training.")
    return path
