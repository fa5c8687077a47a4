"""Checkpoints, from which the same command takes up a run that was killed.

They lie in OUTPUT.checkpoints until the run is whole, and hold only tensors and plain data.
"""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from jointtrack.core.errors import InputError
from jointtrack.io.folder import growing
from jointtrack.pipeline.stored import model_file, read_tensors, write_tensors
from jointtrack.training.timed import Endless, Timed

log = logging.getLogger(__name__)

_FREE_TO_CHANGE = ("output", "overwrite", "device", "trainer")
_DIGITS = 20
_EARLIER_EVENTS = "events.out.tfevents.0.resumed"


class Checkpoints:
    """A run's files, one for each fit. Their names stand for all that the fit depends on."""

    def __init__(self, folder: Path, settings: Any) -> None:
        self.folder = folder
        fixed = {key: value for key, value in asdict(settings).items() if key not in _FREE_TO_CHANGE}
        self._digest = hashlib.sha256(repr(fixed).encode())
        if settings.init:
            self._digest.update(model_file(settings.init).read_bytes())

    def next_file(self, data: Endless) -> Path:
        for example in data.examples:
            self._digest.update(example.cpu().contiguous().numpy().data)
        return self.folder / f"{self._digest.hexdigest()[:_DIGITS]}.ckpt"

    def remove(self) -> None:
        for file in self.folder.glob("[0-9a-f]" * _DIGITS + ".ckpt*"):
            file.unlink()
        with suppress(OSError):
            self.folder.rmdir()


@contextmanager
def training_folder(settings: Any) -> Iterator[tuple[Path | None, Checkpoints | None]]:
    """The growing output of a run and its checkpoints, if it has an output."""
    if not settings.output:
        yield None, None
        return
    with growing(settings.output, settings.overwrite, for_model=True) as folder:
        checkpoints = Checkpoints(folder.with_suffix(".checkpoints"), settings)
        yield folder, checkpoints
    checkpoints.remove()


class Keeper(pl.Callback):
    """Saves a fit every so many seconds. One that takes less leaves no file, and is simply done again."""

    def __init__(self, file: Path, seconds: float) -> None:
        self.file, self.seconds, self.saved = file, seconds, time.monotonic()
        self.optimizers: list[dict[str, Any]] = []

    def resume(self, module: Timed, data: Endless, log_folder: Path | None) -> None:
        """Put the module, its budget and its log where they stood at the checkpoint, if there is one."""
        if not self.file.exists():
            return
        try:
            stored = read_tensors(self.file)
            module.load_state_dict(stored["module"])
            self.optimizers, events = stored["optimizers"], stored["events"]
            module.budget = module.budget.after(float(stored["seconds"]))
        except Exception as error:  # reading a damaged file can raise anything
            raise InputError(f"The checkpoint {self.file} is damaged. Delete it to start afresh.") from error
        data.first_step = module.steps
        if log_folder and events:
            log_folder.mkdir(parents=True, exist_ok=True)
            (log_folder / _EARLIER_EVENTS).write_bytes(events)
        log.info("Resuming after step %d, from %s.", module.steps, self.file)

    def on_train_start(self, trainer: pl.Trainer, _: Any) -> None:
        for optimizer, state in zip(trainer.optimizers, self.optimizers, strict=False):
            optimizer.load_state_dict(state)

    def on_train_batch_start(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        if module.steps and time.monotonic() - self.saved >= self.seconds:
            self._save(trainer, module)

    def on_train_end(self, trainer: pl.Trainer, module: Any) -> None:
        if self.file.exists():
            self._save(trainer, module)

    def _save(self, trainer: pl.Trainer, module: Timed) -> None:
        if not trainer.is_global_zero:
            return
        stored = {
            "module": module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in trainer.optimizers],
            "seconds": time.monotonic() - module.budget.start,
            "events": _events(trainer.logger),
        }
        self.file.parent.mkdir(exist_ok=True)
        write_tensors(self.file, stored)
        self.saved = time.monotonic()


def _events(logger: Any) -> bytes | None:
    """TensorBoard's log so far, which goes with the unfinished folder. Its files can simply be joined."""
    if not logger:
        return None
    logger.experiment.flush()
    return b"".join(file.read_bytes() for file in sorted(Path(logger.log_dir).glob("events.out.*")))
