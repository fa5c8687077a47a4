"""Running Lightning's trainer."""

import logging
import warnings
from contextlib import nullcontext
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from torch.utils.data import DataLoader

from jointtrack.core.errors import InputError
from jointtrack.core.progress import watching


def fit(
    module: pl.LightningModule,
    data: Any,
    held_back: Any = None,
    *,
    device: torch.device,
    logger: TensorBoardLogger | None,
    **options: Any,
) -> None:
    """Train on ready-made batches, on one device unless `options` say otherwise."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    defaults = {
        "accelerator": device.type,
        "devices": 1,
        "logger": logger or False,
        "max_epochs": -1,
        "log_every_n_steps": 10,
        "num_sanity_val_steps": 0,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": False,
    }
    loaders: list[Any] = [
        DataLoader(batches, batch_size=None, collate_fn=_as_is) for batches in (data, held_back) if batches
    ]
    with warnings.catch_warnings():
        # Lightning advises loader workers and the like, which batches that are in memory do not need.
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        try:
            trainer = pl.Trainer(**{**defaults, **options})
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise InputError(f"Lightning refuses the trainer options: {error}") from error
        budget: Any = getattr(module, "budget", None)
        bar = watching("steps", lambda: budget.progress(trainer.fit_loop.total_batch_idx))
        with bar if budget else nullcontext():
            trainer.fit(module, *loaders)
    module.to(device)


def _as_is(batch: Any) -> Any:
    return batch
