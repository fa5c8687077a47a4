"""The shape prior, from a composed config."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch

from jointtrack.api.inputs import Options, read
from jointtrack.config import check
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.imports import importing
from jointtrack.io.stills import list_stills, unique_names, write_labels_png
from jointtrack.io.tiff import write_image
from jointtrack.pipeline.shape_model import ShapeModel, enlarged, shrunk
from jointtrack.shape import Appearance, Segmentation, ShapePrior

_BATCH_PIXELS = 2**18


@dataclass(frozen=True)
class Frame:
    """`name` is that of its file, if the file holds no other."""

    pixels: np.ndarray
    name: str | None


def check_tracking(config: dict[str, Any]) -> Options:
    settings = check(Options, {key: value for key, value in config.items() if key != "tracker"})
    if settings.border:
        raise InputError(f"border={settings.border} leaves out objects, and a prior labels regions. Omit it.")
    return settings


def segment(config: dict[str, Any], movie: Any, model: Any) -> np.ndarray:
    settings = check_tracking(config)
    found = _segmented(_frames(movie, settings), _model(model, settings), settings)
    masks = [segmentation.labels.numpy().astype(np.uint16) for _, segmentation in found]
    if len(shapes := sorted({mask.shape for mask in masks})) > 1:
        raise InputError(f"Images of shapes {shapes[:3]} make no single array. Segment one at a time.")
    return np.stack(masks)


def segmentation_writer(settings: Options) -> Callable[[Path], dict[str, Any]]:
    """Opens the model and the first image now. The rest is written to a folder as soon as it is done."""
    found = _segmented(_frames(settings.input, settings), _model(settings.model, settings), settings)
    return partial(_write, chain([next(found)], found))


def _write(found: Iterable[tuple[Frame, Segmentation]], folder: Path) -> dict[str, Any]:
    """Returns what run.json says of the files."""
    names: list[str | None] = []
    (folder / "marginals").mkdir()
    for frame, (labels, marginals) in found:
        number = len(names)
        names.append(frame.name)
        write_image(folder / f"mask{number}.tif", labels.numpy().astype(np.uint16))
        tifffile.imwrite(
            folder / "marginals" / f"marginals{number}.tif",
            marginals.mul(255).round().byte().numpy(),
            photometric="minisblack",
            compression="zlib",
            metadata={"axes": "C" + "ZYX"[-labels.ndim :]},
        )
        if frame.name and labels.ndim == 2:
            write_labels_png(folder / "masks" / f"{frame.name}.png", labels.numpy(), len(marginals))
    digits = max(3, len(str(len(names) - 1)))  # known only now, since a file may hold many frames
    for stem in (folder / "mask", folder / "marginals" / "marginals"):
        for number in range(len(names)):
            Path(f"{stem}{number}.tif").rename(f"{stem}{number:0{digits}}.tif")
    return {"frames": len(names), "names": names}


def train(config: dict[str, Any], started: float) -> ShapeModel:
    with importing():
        from jointtrack.training.shape import studies

    name = config["study"].get("name") if isinstance(config.get("study"), dict) else None
    if name not in studies.STUDIES:
        raise InputError("The config has no tracker and no known study. For a prior, use experiment=shapes.")
    schema, study = studies.STUDIES[name]
    return studies.train(check(schema, config), study, started)


def _model(model: Any, settings: Options) -> ShapeModel:
    """On the chosen device. The caller's stays as it is."""
    if isinstance(model, ShapePrior):
        model = ShapeModel(model, Appearance(model.labels))
    model = copy.deepcopy(model) if isinstance(model, ShapeModel) else ShapeModel.load(model)
    return model.to(choose_device(settings.device))


def _frames(source: Any, settings: Options) -> Iterator[Frame]:
    """A folder's files are read one at a time, since nothing ties one image to the next."""
    sources: list[Any] = [source]
    names: list[Any] = [None]
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        sources = list_stills(path) if path.is_dir() else [path]
        names = unique_names(sources)
        if len(sources) > 1 and settings.axes:  # as for a movie, the files are the axis T
            settings = replace(settings, axes=settings.axes.upper().removeprefix("T"))
    for each, name in zip(sources, names, strict=True):
        frames = read(each, settings).frames
        yield from (Frame(pixels, name if len(frames) == 1 else None) for pixels in frames)


def _segmented(
    frames: Iterable[Frame], model: ShapeModel, settings: Options
) -> Iterator[tuple[Frame, Segmentation]]:
    generator = torch.Generator(model.prior.fields.device).manual_seed(settings.seed)
    for shape, alike in groupby(frames, lambda frame: frame.pixels.shape):
        working = model.working_shape(shape, settings.cell_diameter)
        size = max(_BATCH_PIXELS // max(math.prod(working), math.prod(shape) // 64), 1)
        while batch := list(islice(alike, size)):
            images = torch.stack([shrunk(frame.pixels, working) for frame in batch])
            for frame, marginals in zip(batch, model.marginals(images, generator), strict=True):
                yield frame, enlarged(marginals, shape)
