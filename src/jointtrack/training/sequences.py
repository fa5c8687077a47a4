"""Annotated sequences, and what training reads from them so that nothing is set by hand."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import ball_diameter, edge_distance, regions
from jointtrack.core.movie import Movie
from jointtrack.core.truth import UNLABELLED, Truth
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
        background: How much a pixel with no outline or marker nearby counts, against one of a cell.
    """

    name: str
    movie: Movie
    truth: Truth
    held_back: list[range]
    border: int | None = None
    background: float = 1.0

    @property
    def training_frames(self) -> list[int]:
        return [t for t in range(len(self.movie.frames)) if not any(t in block for block in self.held_back)]

    @property
    def outlined_frames(self) -> list[int]:
        return sorted({*self.truth.silver, *self.truth.gold})

    def outlines(self, t: int) -> np.ndarray:
        """The densest label image that there is for an outlined frame."""
        outlines = self.truth.silver[t] if t in self.truth.silver else self.truth.gold[t]
        if outlines.shape != self.movie.shape:
            raise InputError(
                f"The masks of frame {t} of sequence {self.name} have shape {outlines.shape}, "
                f"but the frame has {self.movie.shape}. Give the masks of this movie."
            )
        return outlines

    def surveyed_frames(self, most: int) -> list[int]:
        """Outlined frames that training may look at."""
        return spread_out(sorted(set(self.outlined_frames).intersection(self.training_frames)), most)

    def diameters(self, t: int) -> np.ndarray:
        """Of a frame's outlined cells, or their sections if only slices are outlined, in pixels along x."""
        outlines, spacing = self.outlines(t), self.movie.spacing
        parts = list(outlines) if (outlines == UNLABELLED).any() else [outlines]
        sizes = np.concatenate([regions(part)[1] for part in parts])
        return ball_diameter(sizes * np.prod(spacing[-parts[0].ndim :]), parts[0].ndim)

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

    def steps(self) -> np.ndarray:
        """The length of each link that ends in a training frame, in pixels along x."""
        lineage = self.truth.lineage
        later = np.flatnonzero((lineage.predecessor >= 0) & np.isin(lineage.frame, self.training_frames))
        steps = (self.positions[later] - self.positions[lineage.predecessor[later]]) * self.movie.spacing
        return np.linalg.norm(steps, axis=1)


def cell_diameter(sequences: list[Annotated]) -> float:
    """The median, in pixels along x."""
    found = [s.diameters(t) for s in sequences for t in s.surveyed_frames(_SURVEYED_FRAMES)]
    if not sum(map(len, found)):
        raise InputError(f"No cell is outlined. Put masks in {sequences[0].name}_GT/SEG.")
    return float(np.median(np.concatenate(found)))


def longest_step(sequences: list[Annotated]) -> float:
    """A generous bound on how far a cell moves in a frame, in pixels along x."""
    steps = np.concatenate([sequence.steps() for sequence in sequences])
    if not len(steps):
        raise InputError("The truth links no cells, so tracking cannot be learned. Check man_track.txt.")
    return 1.5 * float(np.nanquantile(steps, 0.999))


def outline_offset(sequences: list[Annotated]) -> tuple[int, int]:
    """The shift in (y, x) that best lays the images' edges on the outlines.

    Outlines drawn on another channel, or by another program, can be a pixel off. Flipped crops would show
    that offset in all directions, and teach blurred edges.
    """
    shifts = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda shift: math.hypot(*shift))
    agreement = np.zeros(len(shifts))
    for sequence in sequences:
        for t in sequence.surveyed_frames(8):
            if (sequence.outlines(t) > 0).mean() > 0.9:  # a confluent layer has no edge to go by
                continue
            image, outlines = (
                ndimage.gaussian_gradient_magnitude(layer.astype(np.float32), 1, axes=(-2, -1))
                for layer in (sequence.movie.frames[t], sequence.outlines(t) > 0)
            )
            agreement += [np.vdot(shifted(image, shift), outlines) for shift in shifts]
    return shifts[agreement.argmax()]  # type: ignore[return-value]


def hold_back(length: int, share: float, blocks: int, spared: Collection[int] = ()) -> list[range]:
    """Evenly spaced blocks of at least three frames that avoid the spared ones; fewer in a short movie."""
    blocks = min(blocks, int(share * length / 3))
    size, taken, found = round(share * length / max(blocks, 1)), set(spared), []
    for k in range(blocks):
        middle = (k + 1) * length / (blocks + 0.5)
        free = [
            range(t, t + size) for t in range(1, length - size + 1) if taken.isdisjoint(range(t, t + size))
        ]
        if free:
            found.append(min(free, key=lambda block: abs(block.start + size / 2 - middle)))
            taken.update(found[-1])
    return found
