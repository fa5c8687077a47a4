"""What the studies of a shape prior share."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from matplotlib.figure import Figure
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.io.stills import write_png
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.shape_model import ShapeModel
from jointtrack.shape import Appearance, ShapePrior
from jointtrack.training.budget import Budget
from jointtrack.training.checkpoints import Checkpoints
from jointtrack.training.output import tensorboard
from jointtrack.training.shape.learning import initialise, learn
from jointtrack.training.shape.settings import AppearanceSettings, LearnerSettings, Settings, ShapeSettings


@dataclass
class Run:
    """
    Attributes:
        folder: Where logs and figures go, if anywhere.
        steps: Those that each named learner reached.
        details: What run.json gets beside the scores.
    """

    settings: Settings
    device: torch.device
    folder: Path | None
    deadline: float
    checkpoints: Checkpoints | None = None
    recorder: Recorder = field(default_factory=Recorder)
    steps: dict[str, int] = field(default_factory=dict)
    details: dict[str, object] = field(default_factory=dict)

    def logger(self, name: str | None) -> TensorBoardLogger | None:
        return tensorboard(self.folder, name) if name else None

    def budget(self, share: float) -> Budget:
        """A share of the time that is left."""
        return Budget(None, time.monotonic() + share * (self.deadline - time.monotonic()))

    def new_prior(self, labels: int, shape: ShapeSettings | None = None) -> ShapePrior:
        shape = shape or self.settings.shape
        return ShapePrior(labels, shape.latents, shape.field, shape.atlases, [shape.side] * 2).to(self.device)

    def new_appearance(self, labels: int, settings: AppearanceSettings | None = None) -> Appearance:
        shape = self.settings.shape
        settings = settings or shape.appearance
        grid = [shape.side] * 2 if settings.by_place and shape.atlases else None
        return Appearance(labels, settings.gaussians, settings.features, grid)

    def learn(
        self,
        name: str | None,
        prior: ShapePrior,
        labels: Tensor,
        share: float,
        settings: LearnerSettings | None = None,
        callbacks: Sequence[pl.Callback] = (),
        init: str | None = None,
    ) -> None:
        """From the start that `settings` describe, or from the model `init`. No name, no log."""
        settings, logger = settings or self.settings.learner, self.logger(name)
        if init:
            _take_over(prior, init)
        else:
            initialise(prior, labels, settings.start, logger)
        # No checkpoint holds what the callbacks have seen.
        options = {**self.settings.trainer, "checkpoints": None if callbacks else self.checkpoints}
        learner = learn(prior, labels, settings, logger, self.budget(share), callbacks, **options)
        if name:
            self.steps[name] = learner.steps

    def picture(self, name: str, picture: np.ndarray | Figure) -> None:
        if self.folder:
            path = self.folder / "figures" / f"{name}.png"
            path.parent.mkdir(exist_ok=True)
            picture.savefig(path, dpi=110) if isinstance(picture, Figure) else write_png(path, picture)


def _take_over(prior: ShapePrior, path: str) -> None:
    earlier = ShapeModel.load(path).prior
    if earlier.arguments != prior.arguments:
        raise InputError(
            f"init={path} has {earlier.arguments}, but this run needs {prior.arguments}. Match shape.*."
        )
    prior.load_state_dict(earlier.state_dict())
