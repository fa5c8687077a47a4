"""The benchmark's cases, and the folder in which each keeps what has been made and measured."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.api import joint
from jointtrack.config import compose
from jointtrack.core.backend import choose_device
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.detect.maps import Maps
from jointtrack.io.ctc import read_truth
from jointtrack.io.movie import read_movie
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking
from jointtrack.sampling.kernel import Launcher

ROOT = Path(__file__).parents[1]
BORDERS = {"DIC-C2DH-HeLa": 50, "Fluo-N2DH-SIM+": 0, "Fluo-N2DL-HeLa": 25, "PhC-C2DL-PSC": 25}
OTHER = {"01": "02", "02": "01"}


@dataclass(frozen=True)
class Case:
    """A set, with the sequence that is tracked. The other one is trained and tuned on."""

    data: Path
    work: Path
    name: str
    tracked: str

    @property
    def folder(self) -> Path:
        return self.work / f"{self.name}-{self.tracked}"

    @property
    def border(self) -> int:
        return BORDERS[self.name]

    def movie(self, sequence: str | None = None) -> Movie:
        return read_movie(self.data / self.name / (sequence or self.tracked))

    def truth(self, sequence: str | None = None) -> Truth:
        return read_truth(self.data / self.name / f"{sequence or self.tracked}_GT")

    def train(self, model: str, *options: str) -> None:
        """Run train.py, unless the model is there."""
        if not (self.folder / model).exists():
            data = [f"data.root='{self.data / self.name}'", f"data.train=['{OTHER[self.tracked]}']"]
            command = [sys.executable, ROOT / "train.py", f"output='{self.folder / model}'", *data, *options]
            subprocess.run(command, check=True, stdout=sys.stderr)

    def relearn(self, model: str, *options: str) -> None:
        """New potentials for the cached detector."""
        self.train(model, f"init='{self.folder / 'detector'}'", "stages=[potentials]", *options)

    def model(self, name: str = "model") -> Model:
        return Model.load(self.folder / name)

    def tracking(self, model: Model, **options: Any) -> Tracking:
        settings = joint.check_tracking(compose("track", values={"border": self.border, **options}))
        device = choose_device(settings.device)
        return Tracking(model.to(device), settings, Launcher(device), Recorder(quiet=True))

    def array(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if not (path := self.folder / f"{name}.npy").exists():
            np.save(partial := path.with_suffix(".partial.npy"), make())
            partial.rename(path)
        return np.load(path)

    def maps(self, detector: str = "detector") -> Maps:
        model, movie = self.model(detector), self.movie()

        levels = self.array(f"{detector}-maps", lambda: np.stack(model.detector.maps(movie).layers))
        return model.detector.wrap(levels, movie)

    def masks(self) -> np.ndarray:
        """What `jointtrack segment` gives. The border is applied after linking, to all trackers alike."""
        tracking = self.tracking(self.model(), border=0)
        return self.array("masks", lambda: tracking.segment(self.maps(), self.movie().shape))

    def result(self, name: str) -> dict[str, Any] | None:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def keep(self, name: str, result: dict[str, Any]) -> None:
        (self.folder / f"{name}.json").write_text(json.dumps(result, indent=1))


def in_memory(truth: Truth) -> Truth:
    """For scoring many times."""
    return replace(truth, markers=dict(truth.markers), gold=dict(truth.gold))
