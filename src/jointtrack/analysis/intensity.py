"""How bright each object is, in every channel."""

import re
from collections.abc import Mapping

import numpy as np

from jointtrack.core.frames import Frames, stretches
from jointtrack.core.movie import Movie
from jointtrack.detect.pieces import COUNT, TOTAL, Pieces


def mean_intensities(
    objects: Pieces, piece: np.ndarray, movie: Movie | None, known: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The columns of tracks.csv for these pieces. A lazy movie is read only where a value is not `known`."""
    images, size = _images(movie), objects.moments[piece, COUNT].clip(min=1)
    if all(isinstance(frames, np.ndarray) for frames in images.values()):
        return {name: objects.levels(frames)[piece, TOTAL] / size for name, frames in images.items()}
    means = {name: known.get(name, np.full(len(piece), np.nan)).copy() for name in images}
    frame, totals = objects.frame[piece], np.zeros(len(objects))
    for part in stretches(objects.runs.shape):
        here = np.flatnonzero((frame >= part.start) & (frame < part.stop))
        if not any(np.isnan(values[here]).any() for values in means.values()):
            continue
        runs, was = objects.runs.frames(part.start, part.stop).numbered()
        pieces = Pieces(runs, objects.launcher)
        for name, frames in images.items():
            totals[was] = pieces.levels(frames[part])[1:, TOTAL]
            means[name][here] = totals[piece[here]] / size[here]
    return means


def _images(movie: Movie | None) -> dict[str, Frames]:
    """By the name of their column, which must also do as a file's name in tracks.geff."""
    if movie is None:
        return {}
    images = {"mean_intensity": movie.frames}
    for number, (channel, frames) in enumerate(movie.channels.items()):
        name = "mean_intensity_" + (re.sub(r"\W+", "_", channel).strip("_")[:40] or f"c{number}")
        while name.casefold() in map(str.casefold, images):
            name += f"_c{number}"
        images[name] = frames
    return images
