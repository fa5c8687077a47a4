"""What the stages of a training run share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger

from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking, TrackingOptions
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.checkpoints import Checkpoints
from jointtrack.training.fitting import fit
from jointtrack.training.matching import Window
from jointtrack.training.sequences import Annotated
from jointtrack.training.settings import TrainingSettings


@dataclass(frozen=True)
class Run:
    """`folder` is where logs and maps go, if anywhere."""

    settings: TrainingSettings
    sequences: list[Annotated]
    device: torch.device
    folder: Path | None
    logger: TensorBoardLogger | None
    checkpoints: Checkpoints | None = None

    def tracking(self, model: Model, border: int = 0, feedback: bool = True) -> Tracking:
        settings = self.settings
        divisions = settings.tracker.divisions > 0
        options = TrackingOptions(
            settings.tracker, feedback, border, settings.seed, None, settings.max_gap, divisions
        )
        return Tracking(model, options, Launcher(self.device), Recorder(quiet=True))

    def track(self, model: Model, window: Window, feedback: bool = True) -> Tracked:
        tracking = self.tracking(model, window.sequence.margin, feedback)
        if window.masks is not None:
            return tracking.of_masks(window.masks, window.sequence.movie if feedback else None)
        return tracking.of_maps(window.maps, window.sequence.movie.shape)

    def fit(self, module: pl.LightningModule, data: Any, held_back: Any = None, **options: Any) -> None:
        fit(module, data, held_back, **{"device": self.device, "logger": self.logger, **options})
