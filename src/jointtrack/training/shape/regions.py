"""A prior from a folder of images and masks, such as the lungs (4.3.3), scored on held-back ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.io.stills import write_labels_png
from jointtrack.pipeline.shape_model import ShapeModel, enlarged, shrunk
from jointtrack.shape import sample
from jointtrack.training.shape.comparisons import Table, Views, network_rows, table_rows
from jointtrack.training.shape.examples import Data, Examples, object_diameters, tiles, warn_of_background
from jointtrack.training.shape.network import NetworkSettings
from jointtrack.training.shape.pictures import blended, field_sheet, label_sheet, sheet
from jointtrack.training.shape.run import Run
from jointtrack.training.shape.settings import Settings

_MAIN = "model"
_SAMPLE_SWEEPS = 200


@dataclass(frozen=True)
class Comparisons:
    name: Literal["regions"]
    table: Table | None
    network: NetworkSettings | None


@dataclass(frozen=True)
class RegionSettings(Settings):
    data: Data
    study: Comparisons


def dice(found: np.ndarray, wanted: np.ndarray, labels: int) -> float:
    """The mean over the labels other than background that either map holds; 1 if there is none."""
    pairs = [(found == label, wanted == label) for label in range(1, labels)]
    counts = np.array([[np.count_nonzero(part) for part in (a & b, a, b)] for a, b in pairs])
    counts = counts[counts.any(1)]
    return float((2 * counts[:, 0] / counts[:, 1:].sum(1)).mean()) if len(counts) else 1.0


def study(run: Run, settings: RegionSettings) -> ShapeModel:
    plan, shape = settings.study, settings.shape
    with run.recorder.stage("read"):
        examples = Examples(settings.data, settings.seed)
        if shape.atlases and not examples.are_aligned():
            shape = replace(shape, atlases=0, appearance=replace(shape.appearance, features=["grey"]))
            run.settings = replace(settings, shape=shape)
        run.details["atlases"] = shape.atlases
        if (plan.table or plan.network) and not (shape.atlases and examples.test):
            raise InputError(
                "study.table and study.network need atlases and held-back images. Set them to null."
            )
        if examples.labels < 2:
            raise InputError("The masks hold a single value. Give masks that show the regions.")
        model = ShapeModel(
            run.new_prior(examples.labels), run.new_appearance(examples.labels), shape.inference
        )
        sides = {shape.side, *([plan.network.side] if plan.network else [])}
        views = {side: Views() for side in sides}
        images, labels = (
            _whole(examples, views, shape.side) if shape.atlases else _tiled(examples, model, shape.side)
        )
        if len(seen := labels.unique()) < examples.labels:
            raise InputError(
                f"At the working size the training masks hold only {len(seen)} of {examples.labels} labels. "
                "Give masks that show each, or a larger shape.side."
            )
        warn_of_background(labels)
    with run.recorder.stage("prior"):
        model.appearance.learn(images, labels)  # type: ignore[operator]
        share = 0.1 if plan.table or plan.network else 0.8
        run.learn(_MAIN, model.to(run.device).prior, labels, share, init=settings.init)
    _draw(run, model, shape.side)
    with run.recorder.stage("segment"):
        rows: dict[str, Sequence[Tensor] | Tensor] = {_MAIN: _held_back(examples, model, views[shape.side])}
    if plan.table:
        rows |= table_rows(run, model, views[shape.side], plan.table)
    if plan.network:
        rows |= network_rows(run, model, views[shape.side], views[plan.network.side], plan.network)
    with run.recorder.stage("score"):
        model.record = {"steps": run.steps[_MAIN], "held_back": _score(run, examples, rows)}
    return model


def _whole(examples: Examples, views: Mapping[int, Views], side: int) -> tuple[Tensor, Tensor]:
    """Each file is read once, for all sizes."""
    for name in examples.train:
        image, mask = examples.pair(name)
        for size, view in views.items():
            view.seen.append(
                torch.cat([shrunk(image, (size, size))[None], examples.chances(mask, (size, size))])
            )
    for name in examples.test:
        image = examples.pair(name)[0]
        for size, view in views.items():
            view.unseen.append(shrunk(image, (size, size)))
    return views[side].images(), views[side].labels()


def _tiled(examples: Examples, model: ShapeModel, side: int) -> tuple[Tensor, Tensor]:
    """Without atlases, a typical object is shrunk to fit a field. Sets the model's scale."""
    pairs = [examples.pair(name) for name in examples.train]
    sizes = np.concatenate([object_diameters(mask) * len(image) / len(mask) for image, mask in pairs])
    if not len(sizes):
        raise InputError("The training masks are empty. Give masks that show the regions.")
    # Weighted by area, so that specks do not count.
    model.diameter = float(np.quantile(sizes, 0.5, weights=sizes**2, method="inverted_cdf"))
    model.zoom = min(max(model.prior.field[0] - 1, 1) / model.diameter, 1.0)
    shapes = [model.working_shape(image.shape) for image, _ in pairs]
    side = min(side, *map(min, shapes))
    images = [tiles(shrunk(image, shape), side) for (image, _), shape in zip(pairs, shapes, strict=True)]
    labels = [examples.chances(mask, shape).argmax(0) for (_, mask), shape in zip(pairs, shapes, strict=True)]
    return torch.cat(images), torch.cat([tiles(each, side) for each in labels])


def _held_back(examples: Examples, model: ShapeModel, view: Views) -> Sequence[Tensor] | Tensor:
    if view.unseen:
        return view.segmented(model)
    images = (examples.pair(name)[0] for name in examples.test)
    return [model.marginals(shrunk(image, model.working_shape(image.shape))[None])[0] for image in images]


def _draw(run: Run, model: ShapeModel, side: int) -> None:
    run.picture("fields", field_sheet(model.prior))
    run.picture("samples", label_sheet(sample(model.prior, 8, (side, side), _SAMPLE_SWEEPS)))
    if model.prior.atlases:
        run.picture("atlases", sheet(blended(model.prior.atlases.chances), 6, max(128 // side, 1)))


def _score(run: Run, examples: Examples, rows: Mapping[str, Sequence[Tensor] | Tensor]) -> dict[str, float]:
    """Each row's mean Dice, at the true masks' own resolution. Writes the model's masks."""
    each: dict[str, list[float]] = {row: [] for row in rows}
    for index, name in enumerate(examples.test):
        wanted = examples.mask(name)
        for row, marginals in rows.items():
            found = enlarged(marginals[index], wanted.shape).labels.numpy()
            each[row].append(dice(found, wanted, examples.labels))
            if row == _MAIN and run.folder:
                write_labels_png(run.folder / "masks" / f"{name}.png", found, examples.labels)
    run.details |= {"train": sorted(examples.train), "test": examples.test, "values": examples.values}
    if not examples.test:
        return {}
    run.details["dice_by_image"] = {row: np.round(values, 4) for row, values in each.items()}
    figure = Figure(figsize=(7, 1 + 0.3 * len(each)), layout="constrained")
    axes = figure.add_subplot(xlabel="Dice of each held-back image")
    axes.boxplot(list(each.values()), orientation="horizontal", tick_labels=list(each))
    axes.invert_yaxis()
    run.picture("dice", figure)
    return {f"Dice {row}": float(np.mean(values)) for row, values in each.items()}
