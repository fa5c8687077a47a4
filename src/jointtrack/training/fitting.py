"""Running Lightning's trainer."""

import logging
import signal
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch.utils.data import DataLoader

from jointtrack.core.errors import InputError
from jointtrack.core.progress import watching
from jointtrack.training.checkpoints import Checkpoints, Keeper
from jointtrack.training.timed import Timed


def fit(
    module: pl.LightningModule,
    data: Any,
    held_back: Any = None,
    *,
    device: torch.device,
    logger: TensorBoardLogger | None,
    checkpoints: Checkpoints | None = None,
    checkpoint_seconds: float | None = None,
    callbacks: Sequence[pl.Callback] = (),
    **options: Any,
) -> None:
    """Train on ready-made batches, on one device unless `options` say otherwise.

    With `checkpoints`, a `Timed` module that learns from `Endless` data goes on where it was stopped.
    """
    if not isinstance(checkpoint_seconds, int | float | None):
        raise InputError(f"trainer.checkpoint_seconds={checkpoint_seconds} is no number. Give one, or null.")
    if checkpoints and checkpoint_seconds is not None and isinstance(module, Timed):
        keeper = Keeper(checkpoints.next_file(data), checkpoint_seconds)
        keeper.resume(module, data, Path(logger.log_dir) if logger else None)
        callbacks = [*callbacks, keeper]
    if options.get("precision") == "auto":
        options["precision"] = _precision(module, device)
    if not (isinstance(module, Timed) and module.progress >= 1):
        given = {"accelerator": device.type, "logger": logger or False, "callbacks": list(callbacks)}
        with warnings.catch_warnings():
            # Lightning advises loader workers and the like, which batches that are in memory do not need.
            warnings.filterwarnings("ignore", module="pytorch_lightning")
            _run(_trainer(given | options), module, data, held_back)
    module.to(device)


def _precision(module: pl.LightningModule, device: torch.device) -> str:
    """bfloat16 needs no scaling of the loss. Many CPUs, and GPUs before Ampere, only emulate it."""
    is_fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bf16-mixed" if is_fast and getattr(module, "tolerates_rounding", False) else "32-true"


def _trainer(options: dict[str, Any]) -> pl.Trainer:
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    defaults: dict[str, Any] = {
        "devices": 1,
        "plugins": [LightningEnvironment()],  # under Slurm, Lightning would expect a task for each device
        "max_epochs": -1,
        "log_every_n_steps": 10,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": False,
    }
    try:
        trainer = pl.Trainer(**(defaults | options))
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise InputError(f"Lightning refuses the trainer options: {error}") from error
    if trainer.world_size > 1 and getattr(trainer.strategy, "_start_method", None) == "popen":
        raise InputError("That strategy would repeat the whole run for each device. Use trainer=ddp.")
    return trainer


def _run(trainer: pl.Trainer, module: pl.LightningModule, data: Any, held_back: Any) -> None:
    loaders: list[Any] = [
        DataLoader(batches, batch_size=None, collate_fn=_as_is) for batches in (data, held_back) if batches
    ]
    budget: Any = getattr(module, "budget", None)

    def share() -> float:
        counted = budget.progress(trainer.fit_loop.total_batch_idx)
        return max(counted, module.progress) if isinstance(module, Timed) else counted

    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with watching("steps", share) if budget else nullcontext():
            trainer.fit(module, *loaders)
    except SIGTERMException as error:  # which would end the program as a success
        raise SystemExit(128 + signal.SIGTERM) from error
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, on_interrupt)  # Lightning leaves it ignored, and would end a notebook
        raise KeyboardInterrupt from None


def _as_is(batch: Any) -> Any:
    return batch
