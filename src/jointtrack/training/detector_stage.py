"""The first stage: train the detector."""

import math
from dataclasses import asdict, replace
from typing import Any

from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.detect.pixels import ForestDetector
from jointtrack.detect.watershed import WatershedDetector, build_detector
from jointtrack.sampling.kernel import Launcher
from jointtrack.training.budget import Budget
from jointtrack.training.detector import Crops, DetectorTraining
from jointtrack.training.pixels import learn_from_outlines
from jointtrack.training.sequences import cell_diameter, outline_offset, spread_out
from jointtrack.training.settings import DetectorTrainingSettings
from jointtrack.training.stage import Run
from jointtrack.training.targets import examples
from jointtrack.training.watershed_search import search_flooding

_AMPLE_DIAMETER = 18  # pixels; larger cells are shrunk halfway to this, on a logarithmic scale
_LEAST_DIAMETER, _MOST_SCALE = 10, 0.83  # a microscope's finest detail spans more than one pixel
_SMALLEST_CROP = {2: 64, 3: 32}
_CHECKED_FRAMES = 3
_CHECK_EVERY = 500


def prepare_detector(run: Run, start: Detector | None) -> Detector:
    """A new detector, or `start`, of which the network and its working scale are kept."""
    wanted = run.settings.detector
    changes: dict[str, Any] = {
        "threshold": wanted.threshold,
        "outline": wanted.outline,
        "leeway": wanted.leeway,
        "any_size": wanted.any_size,
    }
    if "detector" in run.settings.stages:
        changes |= {"cell_diameter": cell_diameter(run.sequences), "offset": outline_offset(run.sequences)}
    elif start is not None and start.settings.any_size:
        changes["cell_diameter"] = cell_diameter(run.sequences)
    detector = start or new_detector(wanted, len(run.sequences[0].movie.shape), changes["cell_diameter"])
    detector.settings = replace(detector.settings, **changes)
    return detector


def new_detector(wanted: DetectorTrainingSettings, ndim: int, diameter: float) -> Detector:
    needed = max(min(_MOST_SCALE * diameter, math.sqrt(_AMPLE_DIAMETER * diameter)), _LEAST_DIAMETER)
    working = (
        diameter if wanted.working_diameter == "native" else wanted.working_diameter or min(diameter, needed)
    )
    lengths, levels = (diameter, working, wanted.truncation), (wanted.threshold, wanted.outline)
    settings = DetectorSettings(wanted.network, wanted.options, ndim, *lengths, *levels)
    try:
        return build_detector(replace(settings, leeway=wanted.leeway, flatten=wanted.flatten))
    except InputError:
        raise
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"detector.options do not suit the network {wanted.network}: {error}.") from error


def train_detector(detector: Detector, run: Run, budget: Budget) -> int:
    """Returns the steps reached."""
    wanted, settings = run.settings.detector, detector.settings
    if isinstance(detector, WatershedDetector):
        if wanted.network == settings.network and wanted.options:
            raise InputError("The watershed finds its options in the truth. Leave out detector.options.")
        # The offset is read from the foreground's edge, which a confluent layer lacks.
        detector.settings = settings = replace(settings, offset=(0, 0))
        flooding = search_flooding(detector, run.sequences, Launcher(run.device))
        detector.settings = replace(settings, options=asdict(flooding))
        return 0
    if isinstance(detector, ForestDetector):
        learn_from_outlines(detector, run.sequences, run.settings.seed, budget.share(1))
        return 0
    training: list[Tensor] = []
    held_back: list[Tensor] = []
    for sequence in run.sequences:
        pixels = math.prod(settings.grid(sequence.movie)[0])
        most = math.ceil(1e6 * wanted.megapixels / len(run.sequences) / pixels)
        unseen = sorted(set(sequence.outlined_frames).difference(sequence.training_frames))
        training += examples(sequence, sequence.surveyed_frames(most), settings, run.device)
        held_back += examples(sequence, spread_out(unseen, _CHECKED_FRAMES), settings, run.device)

    stride = detector.network.stride
    side = stride * round(
        max(wanted.crop * settings.working_diameter, _SMALLEST_CROP[settings.ndim]) / stride
    )
    crops = Crops(training, side, wanted.batch_size, wanted.augmentation.zoom, run.settings.seed)
    module = DetectorTraining(detector.train(), wanted.augmentation, crops.shape, wanted.lr, budget.share(1))
    options = {"val_check_interval": _CHECK_EVERY, **run.settings.trainer}
    run.fit(module, crops, held_back, checkpoints=run.checkpoints, **options)
    return module.steps
