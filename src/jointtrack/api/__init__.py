"""What users call. Both front ends do too.

Each system has a module here that takes a composed config. It offers those that suit it of:

- `check_tracking(config)`, which refuses bad options, and returns them as `Options`;
- `track(config, movie, model, masks, truth)`, and `demo(seed)`, a simulated movie with its truth;
- `segment(config, movie, model)`, and `segmentation_writer(settings)` if it writes more than masks;
- `train(config, started)`, where `minutes` count from `started`, on `time.monotonic`.
"""

import os
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jointtrack.config import compose
from jointtrack.core.errors import InputError, naming
from jointtrack.core.imports import importing
from jointtrack.pipeline.result import Result, spare_sources
from jointtrack.pipeline.stored import system_of

if TYPE_CHECKING:
    from jointtrack.pipeline.model import Model

SYSTEMS = ("joint", "particles", "conservation", "shape")


def track(
    movie: Any,
    model: Any = None,
    masks: Any = None,
    seed: int = 0,
    truth: Any = None,
    pins: Any = None,
    **options: Any,
) -> Result:
    """Segment and track a movie, or link given masks.

    Args:
        movie: A TIFF stack or folder, or a NumPy, torch, zarr or dask array. May be None if there are masks.
        model: A `Model` or its file; by default the bundled one, for fluorescent nuclei or any masks.
        masks: Label images to link, in the same forms as the movie.
        seed: The same seed gives the same result.
        truth: A Cell Tracking Challenge truth folder to score against.
        pins: What must hold in the result: a CSV file or a DataFrame; see docs/review.md.
        options: Any option of conf/track.yaml, such as `border=25` or `tracker={"samples": 50}`.
    """
    _refuse(options, "input")
    given = {"input": movie, "model": model, "masks": masks, "truth": truth, "pins": pins}
    paths = {name: value for name, value in given.items() if isinstance(value, str | os.PathLike)}
    config = _composed({**options, **paths, "seed": seed})
    with naming(model):
        if pins is None or "pins" in paths:
            return tracker(config).track(config, movie, model, masks, truth)
        result = tracker(config | {"pins": "a table"}).track(config, movie, model, masks, None)
    return result.corrected(pins, truth)


def segment(movie: Any, model: Any = None, **options: Any) -> np.ndarray:
    """The detector's own masks, frame by frame, or the labels that a shape prior gives.

    Arguments are as for `track`. The model may also be a `ShapeModel`, its file, or a bare `ShapePrior`.
    """
    _refuse(options, "input", "masks", "truth", "pins")
    return segment_with(_composed(options), movie, model)


def train(data: Any, minutes: float = 10, labels: Any = None, **options: Any) -> "Model":
    """Train on a folder in Cell Tracking Challenge layout, or on a few labelled frames of a movie.

    Args:
        data: The folder, or with `labels` the movie, in any form that `track` takes.
        minutes: Bounds the whole run, unless `steps` is given.
        labels: A dictionary from frame numbers to label images, a stack whose other frames are empty, or a
            folder of numbered files. Cells may be left out. Training then starts from the bundled model.
        options: Any option of conf/train.yaml, such as `output="run"` or `**{"data.train": ["01"]}`.
    """
    started, given = time.monotonic(), {"data.root": data, "data.labels": labels}
    paths = {name: value for name, value in given.items() if isinstance(value, str | os.PathLike)}
    config = compose("train", values={**options, **paths, "minutes": minutes})
    if labels is None and "data.root" not in paths and data is not None:
        raise InputError("A movie alone teaches nothing. Give labels=, or the path of an annotated folder.")
    if labels is not None and _tracker_name(config) != "joint":
        raise InputError("labels= train the joint tracker only. Leave out experiment= and tracker=.")
    return train_with(config, started, *([] if labels is None else [data, labels]))


def tracker(config: dict[str, Any]) -> Any:
    """The module of the tracker that a config chooses."""
    if config.get("pins") is not None and _tracker_name(config) == "particles":
        raise InputError("The particle tracker takes no pins. Leave them out, or use a cell tracker.")
    return _system(_tracker_name(config), SYSTEMS[:-1])


def segment_with(config: dict[str, Any], movie: Any, model: Any) -> np.ndarray:
    module, config = segmenter(config, model)
    with naming(model):
        return np.asarray(module.segment(config, movie, model))


def segmenter(config: dict[str, Any], model: Any) -> tuple[Any, dict[str, Any]]:
    """The module that segments with a model, and its config. The model says which system that is."""
    system = system_of(Path(model)) if isinstance(model, str | os.PathLike) else getattr(model, "system", "")
    if system == "shape":
        return _system(system), config
    if system in SYSTEMS and system != _tracker_name(config):
        config = {**config, "tracker": _composed({"tracker": system})["tracker"]}
    if not hasattr(module := tracker(config), "segment"):
        raise InputError("The particle tracker finds points, not masks. Use 'jointtrack track' for it.")
    return module, config


def train_with(config: dict[str, Any], started: float, *in_memory: Any) -> Any:
    """A config with no tracker trains a shape prior."""
    if isinstance(config.get("output"), str):
        spare_sources(config["output"], config)
    system = tracker(config) if "tracker" in config else _system("shape")
    with naming(config.get("init")):
        return system.train(config, started, *in_memory)


def _tracker_name(config: dict[str, Any]) -> Any:
    section = config.get("tracker")
    return section.get("name") if isinstance(section, dict) else section


def _system(name: Any, choices: tuple[str, ...] = SYSTEMS) -> Any:
    if name not in choices:
        raise InputError(f"tracker={name} is unknown. Choose from {', '.join(choices)}.")
    with importing():
        return import_module(f"{__name__}.{name}")  # each takes seconds to import


def _refuse(options: dict[str, Any], *names: str) -> None:
    if given := [name for name in names if options.get(name) is not None]:
        cure = "Give the movie as the first argument" if given[0] == "input" else "Use jointtrack.track"
        raise InputError(f"{given[0]} is no option here. {cure}.")


def _composed(options: dict[str, Any]) -> dict[str, Any]:
    if written := {"output", "overwrite"} & set(options):
        raise InputError(
            f"{min(written)} is no option here. Call result.save(folder, overwrite) on the result."
        )
    return compose("track", values=options)
