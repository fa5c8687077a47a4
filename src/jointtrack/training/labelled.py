"""Training from a few frames, in which perhaps only some cells are outlined, on top of a trained model."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.core.lineage import Lineage
from jointtrack.core.truth import Truth
from jointtrack.io.ctc import read_tracks
from jointtrack.io.labelled import read_labelled
from jointtrack.io.movie import open_movie, read_training_movie
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.training.budget import Budget
from jointtrack.training.detector_stage import prepare_detector, train_detector
from jointtrack.training.matching import Window
from jointtrack.training.potentials_stage import adjust_transitions
from jointtrack.training.sequences import Annotated, longest_step
from jointtrack.training.settings import DataSettings
from jointtrack.training.stage import Run

log = logging.getLogger(__name__)

_UNLABELLED_WEIGHT = 0.1  # so that a cell looks like one if a tenth of its kind are outlined
_FIRST_LOOK, _REST = 0.25, 0.85  # shares of the budget
_BRIEF = 100  # steps; after more, a trained network has learned by heart which cells are outlined
_GENTLE = 0.25  # of the learning rate
_BRIGHT = 0.8  # of the outlined pixels, above their frame's median
_NEARLY_ALL = 0.85  # of the found cells' pixels; with more of them outlined, a frame counts as complete


def labelled_sequence(movie: Any, labels: Any, data: DataSettings) -> Annotated:
    files, movie = (
        open_movie(movie, data.axes, data.channel, data.pixel_size).stored.frame_files,
        read_training_movie(movie, data),
    )
    outlines = read_labelled(labels, movie, files)
    lineage = _lineage(outlines, _mothers(labels, data.lineage, len(movie.frames)))
    return Annotated(movie.name, movie, Truth(lineage, outlines, outlines, {}), [], data.border or 0)


def _mothers(labels: Any, lineage: str | bool | None, frames: int) -> dict[int, int] | None:
    """None if labels do not keep their meaning from frame to frame."""
    if lineage is None and isinstance(labels, str | Path):
        lineage = next(map(str, Path(labels).expanduser().glob("*_track.txt")), None)
    if not isinstance(lineage, str):
        return {} if lineage else None
    return dict(read_tracks(Path(lineage).expanduser(), frames).ctc_rows()[:, [0, 3]].tolist())


def _lineage(outlines: Mapping[int, np.ndarray], mothers: dict[int, int] | None) -> Lineage:
    nodes = [(t, label) for t, image in outlines.items() for label in np.unique(image[image > 0]).tolist()]
    index = {} if mothers is None else {node: number for number, node in enumerate(nodes)}
    before = [
        index.get((t - 1, label), index.get((t - 1, (mothers or {}).get(label, 0)), -1)) for t, label in nodes
    ]
    if mothers is not None and max(before) < 0:
        raise InputError(
            "The lineage links no labelled cells. Label consecutive frames, or give data.lineage=false."
        )
    frame, label = np.array(nodes).T
    return Lineage(frame, label, np.array(before))


def learn_from_labels(run: Run, budget: Budget, recorder: Recorder) -> Model:
    (sequence,), model = run.sequences, Model.load(run.settings.init or BUNDLED)
    suits = run.settings.init or model.detector.settings.ndim == len(sequence.movie.shape)
    model.detector = prepare_detector(run, model.detector if suits else None)
    model.to(run.device)
    first = run
    if suits:  # what the network knows must survive so few examples
        wanted = replace(run.settings.detector, lr=_GENTLE * run.settings.detector.lr)
        run = replace(run, settings=replace(run.settings, detector=wanted))
    if run.settings.init or _are_bright(sequence):
        first = run
    else:
        model.detector.settings = replace(model.detector.settings, flatten=False)
    with recorder.stage("detector"):
        doubting = replace(first, sequences=[replace(sequence, background=_UNLABELLED_WEIGHT)])
        look = budget.share(_FIRST_LOOK, math.ceil(_FIRST_LOOK * (budget.steps or 0)))
        if suits:
            look = replace(look, steps=min(look.steps or _BRIEF, _BRIEF))
        steps = train_detector(model.detector, doubting, look)
        marked = replace(run, sequences=[_with_unlabelled_cells(model, sequence, run)])
        rest = budget.share(_REST, (budget.steps or 0) - steps)
        model.record = {
            "detector_steps": steps + train_detector(model.detector, marked, rest),
            "held_back": {},
        }
    if (sequence.truth.lineage.predecessor >= 0).any():
        with recorder.stage("logistic"):
            frames = np.array(sequence.outlined_frames)
            runs = [
                range(r[0], r[-1] + 1)
                for r in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
                if len(r) > 1
            ]
            model.max_step = max(
                model.max_step, longest_step([sequence]) / model.detector.settings.cell_diameter
            )
            adjust_transitions(
                model, [Window(sequence, r, model.detector.maps(sequence.movie, r)) for r in runs], run
            )
    return model


def _are_bright(sequence: Annotated) -> bool:
    """Of other cells the bundled network knows little, and its way of taking off uneven light spoils them."""
    frames = {t: sequence.movie.frames[t] for t in sequence.outlined_frames}
    above = [frame[sequence.outlines(t) > 0] > np.median(frame) for t, frame in frames.items()]
    return bool(np.concatenate(above).mean() > _BRIGHT)


def _with_unlabelled_cells(model: Model, sequence: Annotated, run: Run) -> Annotated:
    """The cells that the detector finds beside the outlined ones get a marker, so that they teach nothing."""
    markers, movie = dict(sequence.truth.markers), sequence.movie
    pixel = math.ceil(max(model.detector.settings.grid(movie)[1][-2:]))
    for t, outlines in sequence.truth.gold.items():
        (found,) = run.tracking(model).segment(model.detector.maps(movie, range(t, t + 1)), movie.shape)
        size = np.bincount(found.ravel())
        is_unlabelled = 2 * np.bincount(found[outlines > 0], minlength=len(size)) < size
        is_unlabelled[0] = False
        if size[is_unlabelled].sum() > (1 - _NEARLY_ALL) * size[1:].sum():
            log.info(
                "Frame %d is partly labelled: about %d other cells are left out.", t, is_unlabelled.sum()
            )
            # On the working grid a marker that touches an outline would pass for that cell's own.
            is_bare = is_unlabelled[found] & ~ndimage.maximum_filter(outlines > 0, 2 * pixel + 1)
            markers[t] = np.where(is_bare, int(outlines.max()) + 1, outlines.astype(np.int64))
    return replace(sequence, truth=replace(sequence.truth, markers=markers))
