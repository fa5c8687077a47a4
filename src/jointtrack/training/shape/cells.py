"""Round cells with a nucleus (4.3.2): what the learned models draw, and what they add to a noisy image."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import torch
from annotated_types import Ge, Le
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.core.limits import AtLeastOne, Positive
from jointtrack.pipeline.shape_model import ShapeModel
from jointtrack.shape import sample
from jointtrack.simulate.discs import NUCLEUS, disc_cells, noisy_images
from jointtrack.training.shape.pictures import field_sheet, label_sheet
from jointtrack.training.shape.run import Run
from jointtrack.training.shape.settings import Batch, LearnerSettings, Settings

_SPECK = 4  # px; anything smaller is counted apart
_ROUND = 0.8
_OVERSIZED = 1.5  # cell areas
_BLURS = (0, 0.6, 0.8, 1, 1.2, 1.5, 2)  # px
_SHOWN = 4


@dataclass(frozen=True)
class Data:
    images: Batch
    diameter: Annotated[float, Ge(4), Le(100)]
    noise: Positive


@dataclass(frozen=True)
class Drawing:
    name: Literal["cells"]
    samples: Batch
    sweeps: AtLeastOne
    rival: LearnerSettings | None


@dataclass(frozen=True)
class CellSettings(Settings):
    data: Data
    study: Drawing


def objects(labels: np.ndarray) -> pd.DataFrame:
    """A row for each connected object, in images of shape (batch, y, x).

    `roundness` is its Jaccard index with the disc of the same area and centre. `has_nucleus` says that it
    has exactly one, which nowhere touches the background.
    """
    plane = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    owner, nucleus = ndimage.label(labels > 0, plane)[0], ndimage.label(labels == NUCLEUS, plane)[0]
    outer = ndimage.binary_dilation(labels == 0, plane)
    _, y, x = where = np.nonzero(owner)
    at_border = (y == 0) | (x == 0) | (y == labels.shape[1] - 1) | (x == labels.shape[2] - 1)
    pixels = pd.DataFrame({"y": y, "x": x, "cut": at_border, "nucleus": nucleus[where]})
    pixels["bare"] = outer[where] & (pixels["nucleus"] > 0)
    pixels["nucleus"] = pixels["nucleus"].where(pixels["nucleus"] > 0)
    each = pixels.groupby(owner[where])
    squares = (pixels[["y", "x"]] - each[["y", "x"]].transform("mean")).pow(2).sum(axis=1)
    area, inside = each.size(), (math.pi * squares <= each["y"].transform("size")).groupby(owner[where]).sum()
    has_nucleus = (each["nucleus"].nunique() == 1) & ~each["bare"].any()
    table = pd.DataFrame(
        {"area": area, "roundness": inside / (2 * area - inside), "has_nucleus": has_nucleus}
    )
    return table.assign(is_cut=each["cut"].any())


def cell_scores(labels: np.ndarray, diameter: float) -> dict[str, float]:
    """Counts are per image. What the border cuts is left out, unless it is too large to be part of a cell."""
    table = objects(labels)
    table = table[~table["is_cut"] | (table["area"] > _OVERSIZED * math.pi * diameter**2 / 4)]
    cells = table[table["area"] >= _SPECK]
    return {
        "cells": len(cells) / len(labels),
        "specks": (len(table) - len(cells)) / len(labels),
        "diameter": float(2 * np.sqrt(cells["area"].median() / math.pi)),
        "roundness": float(cells["roundness"].mean()),
        "with nucleus": float(cells["has_nucleus"].mean()),
        "round with nucleus": float((cells["has_nucleus"] & (cells["roundness"] >= _ROUND)).mean()),
    }


def study(run: Run, settings: CellSettings) -> ShapeModel:
    if settings.shape.atlases:
        raise InputError("Cells lie anywhere, so an atlas has nothing to learn. Use shape.atlases=0.")
    data, plan, side = settings.data, settings.study, settings.shape.side
    with run.recorder.stage("simulate"):
        rng = np.random.default_rng(settings.seed)
        seen, unseen = (disc_cells(count, side, data.diameter, rng) for count in (data.images, plan.samples))
    learners = {settings.learner.name: settings.learner}
    if plan.rival:
        learners.setdefault(plan.rival.name, replace(plan.rival, steps=settings.steps or plan.rival.steps))
    drawn, priors = {"true": unseen}, {}
    for name, learner in learners.items():
        with run.recorder.stage(name):
            prior = priors[name] = run.new_prior(3)
            share = 0.8 / (len(learners) + 1 - len(priors))
            run.learn(name, prior, torch.from_numpy(seen), share, learner, (), settings.init)
        with run.recorder.stage("sample"):
            drawn[name] = sample(prior, plan.samples, (side, side), plan.sweeps).cpu().numpy()
        run.picture(f"fields_{name}", field_sheet(prior))
    run.picture("samples", _rows(drawn.values()))
    scores = {
        f"{name} {key}": value
        for name in drawn
        for key, value in cell_scores(drawn[name], data.diameter).items()
    }

    name = settings.learner.name
    model = ShapeModel(priors[name], run.new_appearance(3), settings.shape.inference, data.diameter)
    with run.recorder.stage("segment"):
        scores |= _denoise(run, model.to(run.device), unseen, noisy_images(unseen, data.noise, rng))
    model.record = {"steps": run.steps[name], "held_back": scores}
    return model


def _denoise(run: Run, model: ShapeModel, labels: np.ndarray, images: np.ndarray) -> dict[str, float]:
    """The share of wrong pixels, beside that of the best blur, which is told each label's true grey value."""
    blurs = [ndimage.gaussian_filter(images, sigma, axes=(1, 2)).round().clip(0, 2) for sigma in _BLURS]
    blurred = min(blurs, key=lambda guess: (guess != labels).mean())
    found = model.marginals(torch.from_numpy(images)).argmax(1).cpu().numpy()
    run.picture("segmented", _rows([labels, blurs[0], blurred, found]))
    guesses = {"no blur": blurs[0], "best blur": blurred, "prior": found}
    return {f"wrong pixels, {name}": float((guess != labels).mean()) for name, guess in guesses.items()}


def _rows(batches: Iterable[np.ndarray]) -> np.ndarray:
    rows = [torch.from_numpy(batch[:_SHOWN]).long() for batch in batches]
    return label_sheet(torch.cat(rows), len(rows[0]))
