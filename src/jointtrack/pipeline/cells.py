"""The steps from maps to labelled masks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from jointtrack.core.frames import Frames, LazyArray
from jointtrack.core.geometry import edge_distance
from jointtrack.core.lineage import Lineage
from jointtrack.core.sample import Sample
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.joint.confidence import PROBABILITIES, Confidence
from jointtrack.joint.tracker import Solution
from jointtrack.sampling.kernel import HOST

if TYPE_CHECKING:
    from jointtrack.pipeline.correction.state import State

AROUND = 2  # frames on either side whose sizes bear on an outline


def _stateless() -> "State":
    raise ValueError("These cells do not come from a whole run of a tracker.")


@dataclass(frozen=True)
class Tracked:
    """Masks that hold the lineage's labels, and columns and clues with a value per node.

    Attributes:
        objects: The same pixels, as pieces.
        piece: That of each node.
        state: Gives what a correction starts from.
        light: Intensities of each node that are already known, or NaN.
    """

    masks: Frames
    lineage: Lineage
    columns: dict[str, np.ndarray]
    clues: dict[str, np.ndarray]
    objects: Pieces
    piece: np.ndarray
    samples: Callable[[], list[Sample]] = list
    state: Callable[[], "State"] = _stateless
    light: dict[str, np.ndarray] = field(default_factory=dict)


def is_seen(objects: Pieces, border: int) -> np.ndarray:
    """Whether each piece has a pixel inside the border."""
    if not border:
        return objects.moments[:, COUNT] > 0
    runs, (*_, rows, columns) = objects.runs.table, objects.runs.shape
    is_inside = np.zeros(objects.runs.shape[:-1], bool)
    is_inside[..., border : rows - border] = True
    inside = (
        is_inside.ravel().take(runs["row"]) & (runs["stop"] > border) & (runs["start"] < columns - border)
    )
    return np.bincount(runs["label"][inside], minlength=len(objects)) > 0


def paint(objects: Pieces, piece: np.ndarray, label: np.ndarray, shape: tuple[int, ...]) -> LazyArray:
    runs, values = objects.runs, np.zeros(len(objects), np.min_scalar_type(label.max(initial=256)))
    values[piece] = label

    def load(frames: range) -> np.ndarray:
        painted = runs.frames(frames.start, frames.stop).paint(values, HOST)
        return painted.reshape(-1, *shape)[:: frames.step]

    return LazyArray((runs.shape[0], *shape), values.dtype, load)


def label_frames(objects: Pieces, shape: tuple[int, ...], border: int) -> LazyArray:
    """Masks of the objects, given in frame order, that reach over the border. Each frame counts from 1."""
    piece = np.flatnonzero(is_seen(objects, border))
    frame = objects.frame[piece]
    return paint(objects, piece, np.arange(len(piece)) - np.searchsorted(frame, frame) + 1, shape)


def label_cells(objects: Pieces, lineage: Lineage, shape: tuple[int, ...], border: int) -> Tracked:
    """Leave out the cells within the border, and give the rest their track's label.

    The objects are the lineage's nodes, in order.
    """
    piece = np.flatnonzero(is_seen(objects, border))
    lineage = lineage.select(np.isin(np.arange(1, len(lineage) + 1), piece))
    lineage = replace(lineage, label=lineage.ctc_labels())
    return Tracked(paint(objects, piece, lineage.label, shape), lineage, {}, {}, objects, piece)


def probabilities(clues: dict[str, np.ndarray], confidence: Confidence | None) -> dict[str, np.ndarray]:
    return confidence(clues) if confidence else {name: clues[name].copy() for name in PROBABILITIES}


def label_tracks(
    objects: Pieces, solution: Solution, shape: tuple[int, ...], border: int, confidence: Confidence | None
) -> Tracked:
    """`label_cells` for a solution of the joint tracker, with its probabilities."""
    tracked = label_cells(objects, solution.lineage, shape, border)
    piece, lineage = tracked.piece, tracked.lineage
    clues = {name: values[piece - 1] for name, values in solution.clues.items()}
    # An object that barely reaches over the border may truly lie within it.
    depth = (edge_distance(objects.centroid[piece], shape) - border) / np.sqrt(objects.moments[piece, COUNT])
    clues["inside"] = depth.clip(max=1) if border else np.ones(len(piece))
    columns = probabilities(clues, confidence)
    columns["p_link"][lineage.predecessor < 0] = np.nan
    return replace(tracked, columns=columns, clues=clues, samples=solution.samples)
