"""From chosen candidates to masks at the movie's resolution. Outlines are settled after the cells are."""

from typing import Any

import numpy as np
import torch

from jointtrack.core.backend import Backend, to_host
from jointtrack.core.geometry import nearest_resize
from jointtrack.core.threads import map_threads
from jointtrack.detect.candidates import Candidates
from jointtrack.detect.images import resize
from jointtrack.detect.maps import level_of


def fill_holes(labels: Any, backend: Backend) -> Any:
    """Give each patch of background that only one cell surrounds, and no edge of the frame, to that cell."""
    xp, ndimage = backend.xp, backend.ndimage
    patches, count = ndimage.label(labels == 0)
    enclosed = xp.arange(count + 1) > 0
    for axis in range(labels.ndim):
        enclosed[patches.take(xp.asarray([0, -1]), axis=axis)] = False
    place = xp.unravel_index(xp.flatnonzero(enclosed[patches]), labels.shape)
    patch = xp.tile(patches[place], 2 * labels.ndim)
    around = xp.concatenate(
        [
            labels[tuple(along + step * (axis == moved) for axis, along in enumerate(place))]
            for moved in range(labels.ndim)
            for step in (-1, 1)
        ]
    )
    patch, around = patch[around > 0], around[around > 0]
    cell = xp.zeros(count + 1, labels.dtype)
    cell[patch] = around
    cell[patch[cell[patch] != around]] = 0
    labels[place] = cell[patches[place]]
    return labels


def draw_masks(
    candidates: Candidates, chosen: np.ndarray, shape: tuple[int, ...], outline: float
) -> np.ndarray:
    """Masks in which the chosen candidates, given in frame order, count from 1 within each frame.

    A cell ends where the foreground probability falls below `outline`. A faint cell keeps all its pixels.
    """
    maps, device = candidates.maps, candidates.launcher.device
    backend = Backend.of(device)
    bounds = np.searchsorted(candidates.frame[chosen], np.arange(len(maps.foreground) + 1))
    number = np.zeros(len(candidates) + 1, np.min_scalar_type(max(np.diff(bounds).max(), 256)))
    number[chosen] = np.arange(len(chosen)) - bounds[candidates.frame[chosen]] + 1
    piece_number = number[candidates.owners(chosen)]
    mean_level = candidates.sums["foreground"][chosen] / candidates.count[chosen]
    limit = np.where(mean_level > level_of(outline) + 8, level_of(outline), 0).astype(np.float32)

    masks = np.empty((len(maps.foreground), *shape), number.dtype)

    def draw(t: int) -> None:
        foreground = maps.foreground[t]
        labels = nearest_resize(piece_number[candidates.labels[t]].reshape(foreground.shape), shape)
        level = resize(torch.from_numpy(foreground).to(device).float(), shape).cpu().numpy()
        labels *= level >= np.append(np.float32(0), limit[bounds[t] : bounds[t + 1]])[labels]
        masks[t] = to_host(fill_holes(backend.xp.asarray(labels), backend))

    map_threads(draw, range(len(masks)))
    return masks
