"""Learning a prior from label maps, in one call."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.shape.prior import ShapePrior
from jointtrack.shape.sampler import sample
from jointtrack.training.budget import Budget
from jointtrack.training.fitting import fit
from jointtrack.training.shape.learners import LEARNERS, GradientLearner, NaiveBayes
from jointtrack.training.shape.pictures import field_sheet, label_sheet
from jointtrack.training.shape.settings import LearnerSettings, Start
from jointtrack.training.timed import Endless

_NOISE = 0.1  # the deviation of a random start
_PICTURES, _PICTURE_SWEEPS = 4, 100


class Batches(Endless):
    """Endless random batches of the rows of a tensor."""

    examples: Tensor

    def __init__(self, examples: Tensor, size: int) -> None:
        self.examples, self.size = examples, size

    def __iter__(self) -> Iterator[Tensor]:
        while True:
            yield self.examples[torch.randint(len(self.examples), (self.size,))]


class Pictures(pl.Callback):
    """Shows TensorBoard the fields and some samples, a few times in a run."""

    def __init__(self, grid: Sequence[int]) -> None:
        self.grid, self.shown = grid, 0

    def on_train_batch_end(self, trainer: pl.Trainer, learner: Any, *_: Any) -> None:
        if (due := int(learner.progress * _PICTURES)) > self.shown and trainer.is_global_zero:
            self.shown, board = due, learner.logger.experiment
            generator = torch.Generator(learner.device).manual_seed(0)  # watching must not change the run
            samples = sample(learner.prior, 2, self.grid, _PICTURE_SWEEPS, generator)
            for name, sheet in {
                "samples": label_sheet(samples),
                "fields": field_sheet(learner.prior),
            }.items():
                board.add_image(name, sheet, learner.steps, dataformats="HWC")


def initialise(
    prior: ShapePrior, labels: Tensor, start: Start | None = None, logger: TensorBoardLogger | None = None
) -> None:
    """By naive Bayes, or at random near the origin if `start.iterations` is 0."""
    _check(prior, labels)
    start = start or Start()
    if start.iterations or prior.grid:  # the atlases also say what to clamp, so they are always fitted
        fit(NaiveBayes(prior, start), [labels], device=prior.fields.device, logger=logger)
    if not start.iterations:
        torch.nn.init.normal_(prior.fields, std=_NOISE)
        torch.nn.init.zeros_(prior.latent_bias)


def learn(
    prior: ShapePrior,
    labels: Tensor,
    settings: LearnerSettings | None = None,
    logger: TensorBoardLogger | None = None,
    budget: Budget | None = None,
    callbacks: Sequence[pl.Callback] = (),
    **trainer: Any,
) -> GradientLearner:
    """Improve an initialised prior in place, on its device, with PyTorch's global random numbers.

    Args:
        labels: Shape (examples, *grid).
        trainer: Further arguments of `fit`.
    """
    _check(prior, labels)
    settings = settings or LearnerSettings()
    learner = LEARNERS[settings.name](prior, settings, budget or Budget(None, math.inf))
    if settings.steps:
        watchers = [*callbacks, *([Pictures(labels.shape[1:])] if logger and labels.ndim == 3 else [])]
        batches = Batches(labels.long(), settings.batch_size)
        fit(learner, batches, device=prior.fields.device, logger=logger, callbacks=watchers, **trainer)
    if not all(weight.isfinite().all() for weight in prior.parameters()):
        raise InputError(f"Learning diverged at learner.lr={settings.lr:g}. Give a smaller one.")
    return learner


def _check(prior: ShapePrior, labels: Tensor) -> None:
    prior.check_grid(labels.shape[1:])
    if not len(labels) or any(side < size for side, size in zip(labels.shape[1:], prior.field, strict=True)):
        raise InputError(
            f"Label maps of shape {tuple(labels.shape)} hold no field of {prior.field}. "
            "Give larger maps or a smaller field."
        )
    if labels.is_floating_point() or labels.min() < 0 or labels.max() >= prior.labels:
        raise InputError(
            f"The labels are {labels.dtype} from {labels.min():g} to {labels.max():g}. "
            f"Give integers from 0 to {prior.labels - 1}."
        )
