"""Annotated sequences, and what training reads from them so that nothing is set by hand."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import ball_diameter, edge_distance, regions
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.detect.images import shifted

_SURVEYED_FRAMES = 24


def spread_out(items: Sequence[int], most: int) -> list[int]:
    """At most `most` of the items, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


@dataclass
class Annotated:
    """A movie with its truth.

    Attributes:
        held_back: Blocks of frames that no stage trains on.
        border: The margin that the truth leaves out, in pixels; read from the truth if None.
    """

    name: str
    movie: Movie
    truth: Truth
    held_back: list[range]
    border: int | None = None

    @property
    def training_frames(self) -> list[int]:
        return [t for t in range(len(self.movie.frames)) if not any(t in block for block in self.held_back)]

    @property
    def outlined_frames(self) -> list[int]:
        return sorted({*self.truth.silver, *self.truth.gold})

    def outlines(self, t: int) -> np.ndarray:
        """The densest label image that there is for an outlined frame."""
        return self.truth.silver[t] if t in self.truth.silver else self.truth.gold[t]

    @cached_property
    def cell_diameter(self) -> float:
        """The median, in pixels along x."""
        sizes = [regions(self.outlines(t))[1] for t in spread_out(self.outlined_frames, _SURVEYED_FRAMES)]
        if not sum(map(len, sizes)):
            raise InputError(f"Sequence {self.name} has no outlined cells. Put masks in {self.name}_GT/SEG.")
        volume = np.median(np.concatenate(sizes)) * np.prod(self.movie.spacing)
        return float(ball_diameter(volume, len(self.movie.shape)))

    @cached_property
    def positions(self) -> np.ndarray:
        """The centroid of each node's marker, in pixels."""
        lineage = self.truth.lineage
        positions = np.full((len(lineage), len(self.movie.shape)), np.nan)
        for t, markers in self.truth.markers.items():
            labels, _, centroids = regions(markers)
            nodes = np.flatnonzero((lineage.frame == t) & np.isin(lineage.label, labels))
            positions[nodes] = centroids[np.searchsorted(labels, lineage.label[nodes])]
        return positions

    @cached_property
    def margin(self) -> int:
        """Within this distance of the edge, a cell may be present but unmarked."""
        if self.border is not None:
            return self.border
        outermost = np.nanquantile(edge_distance(self.positions, self.movie.shape), 0.01)
        return int(min(outermost, min(self.movie.shape[-2:]) / 8))

    @cached_property
    def max_step(self) -> float:
        """A bound on how far a cell moves in a frame, in cell diameters."""
        lineage = self.truth.lineage
        later = np.flatnonzero(lineage.predecessor >= 0)
        steps = (self.positions[later] - self.positions[lineage.predecessor[later]]) * self.movie.spacing
        if not len(steps):
            raise InputError(
                f"The truth of sequence {self.name} links no cells, so tracking cannot be learned."
            )
        return max(
            1.5 * float(np.nanquantile(np.linalg.norm(steps, axis=1), 0.999)) / self.cell_diameter, 1.5
        )


def outline_offset(sequences: list[Annotated]) -> tuple[int, int]:
    """The shift in (y, x) that best lays the images' edges on the outlines.

    Outlines drawn on another channel, or by another program, can be a pixel off. Flipped crops would show that
    offset in all directions, and teach blurred edges.
    """
    shifts = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda shift: math.hypot(*shift))
    agreement = np.zeros(len(shifts))
    for sequence in sequences:
        for t in spread_out(sequence.outlined_frames, 8):
            image, outlines = (
                ndimage.gaussian_gradient_magnitude(layer.astype(np.float32), 1, axes=(-2, -1))
                for layer in (sequence.movie.frames[t], sequence.outlines(t) > 0)
            )
            agreement += [np.vdot(shifted(image, shift), outlines) for shift in shifts]
    return shifts[agreement.argmax()]  # type: ignore[return-value]


def hold_back(length: int, share: float, blocks: int) -> list[range]:
    """Evenly spaced blocks of at least three frames; fewer, or none, in a short movie."""
    blocks = min(blocks, int(share * length / 3))
    size = round(share * length / max(blocks, 1))
    starts = [round((k + 1) * length / (blocks + 0.5) - size / 2) for k in range(blocks)]
    return [range(start, min(start + size, length)) for start in starts]
