"""What the detector should say about a frame in which only some cells may be outlined."""

import numpy as np
import torch
from torch import Tensor

from jointtrack.core.backend import Backend, to_host
from jointtrack.core.geometry import interior, nearest_resize, rescaled
from jointtrack.core.truth import UNLABELLED
from jointtrack.detect.detector import DetectorSettings
from jointtrack.detect.images import resize
from jointtrack.training.sequences import Annotated

IMAGE, FOREGROUND, DISTANCE, KNOWN = range(4)


def boundary_distance(labels: np.ndarray, spacing: tuple[float, ...], backend: Backend) -> np.ndarray:
    """From each pixel of a cell to the nearest pixel that is not of that cell."""
    if (labels == UNLABELLED).any():  # nothing says where a cell ends in z, so each slice stands alone
        return np.stack([boundary_distance(plane.clip(min=0), spacing[1:], backend) for plane in labels])
    image, ndimage = backend.xp.asarray(labels), backend.ndimage
    cross = ndimage.generate_binary_structure(labels.ndim, 1)
    inner = ndimage.maximum_filter(image, footprint=cross) == ndimage.minimum_filter(image, footprint=cross)
    depth = ndimage.distance_transform_edt(inner & (image > 0), sampling=spacing)
    return to_host((depth + min(spacing)) * (image > 0))


def known_pixels(
    labels: np.ndarray,
    markers: np.ndarray,
    inside: np.ndarray,
    spacing: tuple[float, ...],
    cell_diameter: float,
    backend: Backend,
) -> np.ndarray:
    """How far the labels can be believed, from 0 to 1.

    An unlabelled pixel is background only if it lies `inside` the margin that the truth leaves out, and far
    from every marker without an outline. The rim of an outlined cell counts too, or edges would blur.
    """
    outlined = labels > 0
    bare = (markers > 0) & ~np.isin(markers, markers[outlined])
    clear = inside.astype(np.float32)
    if bare.any():
        to_bare = backend.ndimage.distance_transform_edt(backend.xp.asarray(~bare), sampling=spacing)
        clear *= to_host(to_bare > cell_diameter)
    rim = to_host(backend.ndimage.maximum_filter(backend.xp.asarray(outlined), size=5))
    return np.maximum(clear, rim) * (labels != UNLABELLED)


def examples(
    sequence: Annotated, frames: list[int], settings: DetectorSettings, device: torch.device
) -> list[Tensor]:
    """A tensor of shape (4, *space) per frame. Its distance is in truncations, but not yet truncated."""
    shape, spacing = settings.grid(sequence.movie)
    backend, brightness = Backend.of(device), settings.brightness(sequence.movie)
    inside = np.zeros(sequence.movie.shape, np.float32)
    inside[interior(inside.shape, sequence.margin)] = sequence.background
    inside = nearest_resize(inside, shape)
    stacks = []
    for t in frames:
        outlines = sequence.outlines(t)
        labels = nearest_resize(outlines, shape).astype(np.int32)
        marked, markers = sequence.truth.markers[t], np.zeros(shape, np.int32)
        markers[rescaled(marked.nonzero(), marked.shape, shape)] = marked[marked != 0]  # or small ones vanish
        distance = boundary_distance(labels, spacing, backend) / (
            settings.truncation * settings.cell_diameter
        )
        known = known_pixels(labels, markers, inside, spacing, settings.cell_diameter, backend)
        layers = [
            brightness.frame(t, shape, device).cpu(),
            resize(torch.from_numpy(outlines > 0).float(), shape),
            torch.from_numpy(distance),
            torch.from_numpy(known),
        ]
        stacks.append(torch.stack([layer.half() for layer in layers]))
    return stacks
