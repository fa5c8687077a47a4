"""Training that runs until its budget is spent, in one process or several, and can be taken up again."""

import atexit
import math
import multiprocessing
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from jointtrack.training.budget import Budget


class Endless(IterableDataset):
    """Random batches from `examples`. Each process draws its own, and so does a resumed run."""

    examples: Sequence[Tensor] | Tensor
    first_step = 0

    def generator(self, seed: int) -> np.random.Generator:
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        return np.random.default_rng([seed, rank, self.first_step])


class Timed(pl.LightningModule):
    """Stops at the end of the budget, or after `most_steps` if that comes first.

    Attributes:
        progress: Towards that end, from 0 to 1.
        tolerates_rounding: Whether `precision=auto` may be mixed.
    """

    tolerates_rounding = True

    def __init__(self, budget: Budget, most_steps: float = math.inf) -> None:
        super().__init__()
        self.budget, self.most_steps, self.seed = budget, most_steps, torch.initial_seed()
        self.steps, self.progress = 0, 0.0

    def advance(self) -> None:
        """Count a step. All processes follow the first one's clock, or one would wait for ever."""
        self.steps += 1
        progress = max(self.steps / self.most_steps, self.budget.progress(self.steps))
        self.progress = self.trainer.strategy.broadcast(progress)
        self.trainer.should_stop = self.progress >= 1

    def report(self, values: Mapping[str, Tensor], **options: Any) -> None:
        """Log against `steps`, since Lightning's own count starts afresh in a resumed run."""
        self.log_dict({**values, "step": float(self.steps)}, **options)

    def get_extra_state(self) -> dict[str, float]:
        """Goes into checkpoints, and comes back from spawned workers."""
        return {"steps": self.steps, "progress": self.progress}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.steps, self.progress = state["steps"], state["progress"]

    def on_fit_start(self) -> None:
        if self.trainer.world_size > 1 or self.steps:
            torch.manual_seed(hash((self.seed, self.global_rank, self.steps)))

    def on_fit_end(self) -> None:
        if self.trainer.world_size > 1 and multiprocessing.parent_process():
            # Gloo's threads can abort a finished worker while Python shuts down, which would fail the run.
            atexit.register(os._exit, 0)
