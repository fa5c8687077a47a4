"""A whole training run of a shape prior."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch

from jointtrack.core.backend import choose_device
from jointtrack.io.folder import write_run
from jointtrack.pipeline.shape_model import ShapeModel
from jointtrack.training.checkpoints import training_folder
from jointtrack.training.output import close_log
from jointtrack.training.shape import cells, p9, regions
from jointtrack.training.shape.run import Run
from jointtrack.training.shape.settings import Settings

Study = Callable[[Run, Any], ShapeModel]

STUDIES: dict[str | None, tuple[type[Settings], Study]] = {
    "p9": (p9.P9Settings, p9.study),
    "cells": (cells.CellSettings, cells.study),
    "regions": (regions.RegionSettings, regions.study),
}


def train(settings: Settings, study: Study, started: float) -> ShapeModel:
    """`minutes` count from `started`, on `time.monotonic`."""
    config, deadline = asdict(settings), math.inf if settings.steps else started + 60 * settings.minutes
    settings = replace(
        settings, learner=replace(settings.learner, steps=settings.steps or settings.learner.steps)
    )
    device = choose_device(settings.device)
    with training_folder(settings) as (folder, checkpoints):
        run = Run(settings, device, folder, deadline, checkpoints)
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(settings.seed)
            model = study(run, settings).to(torch.device("cpu"))
        scores = model.record["held_back"]
        if logger := run.logger("scores"):
            close_log(logger, settings, scores)
        if folder:
            model.save(folder / "model.pt")
            training = {"steps": run.steps, **run.details}
            record = {"config": config, **run.recorder.record(), "scores": scores}
            write_run(folder, {**record, "training": training})
    return model
