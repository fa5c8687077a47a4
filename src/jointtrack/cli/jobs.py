"""A composed config in, files and a summary out."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jointtrack import api
from jointtrack.api.fingerprint import fingerprint
from jointtrack.api.inputs import Options, open_inputs, read
from jointtrack.cli.console import print_scores
from jointtrack.core.errors import InputError, naming
from jointtrack.io.ctc import write_masks
from jointtrack.io.folder import check_output, growing, write_run
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.result import spare_sources
from jointtrack.pipeline.windows.folder import forget_windows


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
    with naming(settings.model):
        result = tracker.track(config, movie, settings.model, settings.masks, truth)
    result.recorder.notes["fingerprint"] = before
    if settings.output is not None:
        result.save(settings.output, settings.overwrite)
        forget_windows(settings.output)
    print(f"{settings.output or 'Found'}: {result}")
    print_scores(result.scores or {})
    return result.recorder.warnings


def segment(config: dict[str, Any]) -> None:
    system, config = api.segmenter(config, config.get("model"))
    settings, recorder = system.check_tracking(config), Recorder()
    if settings.masks is not None or settings.truth is not None or settings.pins is not None:
        raise InputError("segment takes neither masks, truth nor pins. Use 'jointtrack track' for those.")
    output = str(settings.output)
    spare_sources(output, config)
    check_output(output, settings.overwrite)
    with naming(settings.model), ExitStack() as stack:
        with recorder.stage("segment"):
            has_own = hasattr(system, "segmentation_writer")
            write = system.segmentation_writer(settings) if has_own else _mask_writer(config, settings)
            folder = stack.enter_context(growing(output, settings.overwrite))  # once the input has opened
            record = write(folder)
        write_run(folder, {"config": asdict(settings), **recorder.record(), **record})
    print(f"{settings.output}: masks of {record['frames']} frames")


def _mask_writer(config: dict[str, Any], settings: Options) -> Callable[[Path], dict[str, Any]]:
    movie = read(settings.input, settings, lazily=True)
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
