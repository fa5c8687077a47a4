"""The detections of a movie together with their pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jointtrack.conservation.detections import Detections, measure
from jointtrack.core.geometry import edge_distance
from jointtrack.core.movie import Movie
from jointtrack.core.threads import map_threads
from jointtrack.detect.components import dilated
from jointtrack.detect.images import Brightness
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs
from jointtrack.sampling.alignment import CELL_JITTER, alignment
from jointtrack.sampling.kernel import HOST


@dataclass(frozen=True)
class Detected:
    """The detections in some frames of a movie, which count from 0 here. Piece i + 1 is detection i.

    Attributes:
        diameter: Of a typical cell, in pixels along x.
        has_light: Whether there was an image to measure.
    """

    objects: Pieces
    detections: Detections
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    diameter: float
    has_light: bool

    @classmethod
    def joined(cls, parts: list["Detected"]) -> "Detected":
        """Of one run of frames after another."""
        if len(parts) == 1:
            return parts[0]
        objects = Pieces(Runs.counted_on([part.objects.runs for part in parts]), HOST)
        detections = replace(Detections.joined([part.detections for part in parts]), frame=objects.frame[1:])
        return replace(parts[0], objects=objects, detections=detections)

    @property
    def frames(self) -> range:
        return range(self.objects.runs.shape[0])

    def select(self, is_kept: np.ndarray) -> "Detected":
        runs = self.objects.runs.relabelled(np.append(0, np.cumsum(is_kept) * is_kept))
        return replace(self, objects=Pieces(runs, HOST), detections=self.detections.select(is_kept))

    @property
    def to_edge(self) -> np.ndarray:
        return edge_distance(self.objects.centroid[1:], self.shape)

    @cached_property
    def offset(self) -> np.ndarray:
        """The `alignment` of each frame, in pixels along x."""
        found = self.detections
        return alignment(found.frame, found.position, len(self.frames), CELL_JITTER * self.diameter, HOST)

    @property
    def aligned(self) -> Detections:
        """As they lie in a field that holds still."""
        found = self.detections
        return replace(found, position=found.position + self.offset[found.frame])


def labels_of(runs: Runs, t: int, shape: tuple[int, ...]) -> np.ndarray:
    frame = runs.frames(t, t + 1)
    values = np.arange(frame.table["label"].max(initial=0) + 1, dtype=np.int32)
    return frame.paint(values, HOST).reshape(shape)


def grown(runs: Runs, shape: tuple[int, ...], spacing: tuple[float, ...], radius: float) -> Runs:
    """Every object dilated, but never into another."""
    if radius < min(spacing):
        return runs

    def grow(t: int) -> Runs:
        return Runs.of(dilated(labels_of(runs, t, shape), spacing, radius)[None], HOST)

    return Runs.joined(map_threads(grow, range(runs.shape[0])))


def measured(
    labels: Callable[[int], np.ndarray],
    source: Movie,
    movie: Movie | None,
    frames: range | list[int],
    diameter: float,
) -> Detected:
    """`labels` gives the objects of the first of the frames, the second and so on, counted from 1."""
    brightness = Brightness(movie.frames, typical=movie.typical) if movie else None

    def one(t: int) -> tuple[Runs, Detections]:
        found, image = (
            labels(t),
            brightness.frame(frames[t], source.shape, HOST.device) if brightness else None,
        )
        return Runs.of(found[None], HOST), measure(t, found, image, source.spacing, diameter)

    runs, parts = zip(*map_threads(one, range(len(frames)), "frames"), strict=True)
    objects = Pieces(Runs.joined(list(runs)).numbered()[0], HOST)
    return Detected(
        objects, Detections.joined(parts), source.shape, source.spacing, diameter, movie is not None
    )
