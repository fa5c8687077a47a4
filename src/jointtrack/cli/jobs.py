"""A composed config in, files and a summary out."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jointtrack import api
from jointtrack.api.inputs import Options, open_inputs, read
from jointtrack.cli.console import print_scores
from jointtrack.core.errors import InputError
from jointtrack.io.ctc import write_masks
from jointtrack.io.folder import check_output, growing, write_run
from jointtrack.io.movie import LazyMovie
from jointtrack.pipeline.model import BUNDLED, BUNDLED_LINKING
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.result import spare_sources
from jointtrack.pipeline.stored import model_file

_NO_SETTINGS = ("input", "masks", "truth", "pins", "model", "output", "overwrite")


def track(config: dict[str, Any]) -> list[str]:
    """Returns the warnings that were given."""
    tracker = api.tracker(config)
    settings = tracker.check_tracking(config)
    movie: Any = settings.input
    truth: Any = settings.truth
    if settings.input is None and settings.masks is None:
        print("No input: tracking a simulated movie.")
        movie, truth = tracker.demo(settings.seed)
    elif settings.output is None:
        raise InputError("output is not set. Name a folder for the result: output=DIR.")
    if settings.output is not None:
        spare_sources(settings.output, config)
        check_output(settings.output, settings.overwrite)
    before = fingerprint(config, open_inputs(settings))  # the microscope may still be writing
    result = tracker.track(config, movie, settings.model, settings.masks, truth)
    result.recorder.notes["fingerprint"] = before
    if settings.output is not None:
        result.save(settings.output, settings.overwrite)
    print(f"{settings.output or 'Found'}: {result}")
    print_scores(result.scores or {})
    return result.recorder.warnings


def fingerprint(config: dict[str, Any], opened: Sequence[LazyMovie]) -> str:
    """Changes with the release, the settings, the model's bytes, and any input's header, size or date."""
    others = ("truth", "pins") if opened else ("input", "truth", "pins")
    paths = [path for movie in opened for path in movie.stored.files]
    paths += [Path(config[key]).expanduser() for key in others if config[key]]
    files = [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
    settings = {key: value for key, value in config.items() if key not in _NO_SETTINGS}
    dated = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    # OME-Zarr keeps these apart from the pixels.
    headers = [
        (movie.letters, movie.pixel_size, movie.frame_interval, movie.channel_names) for movie in opened
    ]
    text = json.dumps([version("jointtrack"), settings, dated, headers], sort_keys=True)
    models = [model_file(config["model"])] if config["model"] else [BUNDLED, BUNDLED_LINKING]
    return hashlib.sha256(text.encode() + b"".join(model.read_bytes() for model in models)).hexdigest()


def segment(config: dict[str, Any]) -> None:
    system, config = api.segmenter(config, config.get("model"))
    settings, recorder = system.check_tracking(config), Recorder()
    if settings.masks is not None or settings.truth is not None or settings.pins is not None:
        raise InputError("segment takes neither masks, truth nor pins. Use 'jointtrack track' for those.")
    output = str(settings.output)
    spare_sources(output, config)
    check_output(output, settings.overwrite)
    with ExitStack() as stack:
        with recorder.stage("segment"):
            has_own = hasattr(system, "segmentation_writer")
            write = system.segmentation_writer(settings) if has_own else _mask_writer(config, settings)
            folder = stack.enter_context(growing(output, settings.overwrite))  # once the input has opened
            record = write(folder)
        write_run(folder, {"config": asdict(settings), **recorder.record(), **record})
    print(f"{settings.output}: masks of {record['frames']} frames")


def _mask_writer(config: dict[str, Any], settings: Options) -> Callable[[Path], dict[str, Any]]:
    movie = read(settings.input, settings)
    chosen = {**config, "channel": None, "position": None}  # the movie is now that one alone
    masks = api.tracker(config).segment(chosen, movie, settings.model)

    def write(folder: Path) -> dict[str, Any]:
        write_masks(folder, masks, movie.digits)
        return {"frames": len(masks)}

    return write


def train(config: dict[str, Any], started: float) -> None:
    if config.get("output") is None:
        raise InputError("output is not set. Name a folder for the model: output=DIR.")
    model = api.train_with(config, started)
    print(f"{config['output']}/model.pt: {model.summary}")
    print_scores(model.record["held_back"])
