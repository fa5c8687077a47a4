"""The first stage: train the detector."""

import math

import numpy as np
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.training.budget import Budget
from jointtrack.training.detector import Crops, DetectorTraining
from jointtrack.training.sequences import Annotated, outline_offset, spread_out
from jointtrack.training.stage import Run
from jointtrack.training.targets import examples

_AMPLE_DIAMETER = 18  # pixels; larger cells are shrunk halfway to this, on a logarithmic scale
_SMALLEST_CROP = {2: 64, 3: 32}
_CHECKED_FRAMES = 3
_CHECK_EVERY = 500


def new_detector(run: Run) -> Detector:
    wanted = run.settings.detector
    diameter = float(np.median([sequence.cell_diameter for sequence in run.sequences]))
    working = wanted.working_diameter or min(diameter, math.sqrt(_AMPLE_DIAMETER * diameter))
    ndim = len(run.sequences[0].movie.shape)
    settings = DetectorSettings(
        wanted.network,
        wanted.options,
        ndim,
        diameter,
        working,
        wanted.truncation,
        wanted.threshold,
        wanted.outline,
        outline_offset(run.sequences),
    )
    try:
        return Detector(settings)
    except TypeError as error:
        raise InputError(f"detector.options do not suit the network {wanted.network}: {error}.") from error


def _frames(sequence: Annotated) -> tuple[list[int], list[int]]:
    """Outlined frames to train on and to check on. If there are only a few, training takes them all."""
    outlined = sequence.outlined_frames
    training = sorted(set(outlined).intersection(sequence.training_frames))
    if len(training) < 4 and sequence.training_frames:
        return outlined, []
    return training, spread_out(sorted(set(outlined) - set(training)), _CHECKED_FRAMES)


def train_detector(detector: Detector, run: Run, budget: Budget) -> int:
    """Returns the steps reached."""
    wanted, settings = run.settings.detector, detector.settings
    training: list[Tensor] = []
    held_back: list[Tensor] = []
    for sequence in run.sequences:
        frames, checked = _frames(sequence)
        pixels = math.prod(settings.grid(sequence.movie)[0])
        most = math.ceil(1e6 * wanted.megapixels / len(run.sequences) / pixels)
        training += examples(sequence, spread_out(frames, most), settings, run.device)
        held_back += examples(sequence, checked, settings, run.device)

    stride = detector.network.stride
    side = stride * round(
        max(wanted.crop * settings.working_diameter, _SMALLEST_CROP[settings.ndim]) / stride
    )
    crops = Crops(training, side, wanted.batch_size, wanted.augmentation.zoom, run.settings.seed)
    module = DetectorTraining(detector.train(), wanted.augmentation, crops.shape, wanted.lr, budget.share(1))
    run.fit(module, crops, held_back, **{"val_check_interval": _CHECK_EVERY, **run.settings.trainer})
    return int(module.steps)
