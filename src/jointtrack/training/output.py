"""What a training run leaves in its folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import TensorBoardLogger

from jointtrack.io.folder import write_run
from jointtrack.pipeline.record import Recorder
from jointtrack.training.run_settings import RunSettings


def tensorboard(folder: Path | None, name: str = "") -> TensorBoardLogger | None:
    """TensorBoard lays the curves of different names over each other."""
    return TensorBoardLogger(folder, "tensorboard", name, default_hp_metric=False) if folder else None


def close_log(logger: TensorBoardLogger, settings: RunSettings, scores: dict[str, float]) -> None:
    logger.log_hyperparams(asdict(settings), scores)
    logger.finalize("success")


def write_tracker(
    folder: Path,
    logger: TensorBoardLogger,
    settings: RunSettings,
    recorder: Recorder,
    model: Any,
    **more: Any,
) -> None:
    """A tracker's model.pt, and run.json with the model's record and `more`."""
    scores = model.record["held_back"]
    close_log(logger, settings, {f"held_back/{name}": value for name, value in scores.items()})
    model.save(folder / "model.pt")
    write_run(folder, {"config": asdict(settings), **recorder.record(), "training": model.record | more})
