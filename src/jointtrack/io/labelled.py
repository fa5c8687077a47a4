"""A few labelled frames of a movie, as people save them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.masks import read_masks
from jointtrack.io.stills import list_stills


def read_labelled(source: Any, movie: Movie, frame_files: Sequence[Path]) -> dict[int, np.ndarray]:
    """The label images that hold a cell, by frame.

    Args:
        source: A stack of the movie's shape, a folder with a numbered file for some frames, or a mapping
            from frame numbers to images.
        frame_files: The movie's, if it has one for each frame.
    """
    axes, length = "ZYX"[-len(movie.shape) :], len(movie.frames)
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        files = list_stills(Path(source).expanduser())
        images = dict(zip(_numbers(files), (read_masks(file, axes).frames[0] for file in files), strict=True))
        firsts = _numbers(frame_files)[:1] if len(frame_files) > 1 else [0, 1]
    elif isinstance(source, Mapping):
        images, firsts = {t: read_masks(image, axes).frames[0] for t, image in source.items()}, [0]
    else:
        images, firsts = dict(enumerate(read_masks(source).frames)), [0]
        if len(images) != length:
            raise InputError(
                f"The labels have {len(images)} frame(s), and the movie has {length}. Save them with the "
                "other frames empty, or in a folder with the frame's number in each file's name."
            )
    for number, image in images.items():
        if image.shape != movie.shape:
            raise InputError(
                f"The labels of frame {number} have shape {image.shape}, but the movie's frames have "
                f"{movie.shape}. Give the labels of this movie."
            )
    images = {number: image for number, image in images.items() if image.any()}
    if not images:
        raise InputError("The labels are empty. Paint some cells, each with a number of its own.")
    fitting = [first for first in firsts if all(number in range(first, first + length) for number in images)]
    if not fitting:
        raise InputError(
            f"The labels are for frames {min(images)} to {max(images)}, but the movie has frames "
            f"{firsts[0]} to {firsts[0] + length - 1}. Give the labels of this movie."
        )
    # People count a stack's frames from 0 or from 1. The right way puts the outlines on the image's edges.
    first = max(
        fitting, key=lambda first: sum(_fit(movie.frames[n - first], images[n]) for n in list(images)[:5])
    )
    return {number - first: images[number] for number in sorted(images)}


def _numbers(files: Sequence[Path]) -> list[int]:
    """The last number in the names that differs from file to file."""
    fields = zip(*(map(int, re.findall(r"\d+", file.stem)[::-1]) for file in files), strict=False)
    if numbers := next((field for field in fields if len(set(field)) == len(files)), None):
        return list(numbers)
    raise InputError(
        f"The names in {files[0].parent} do not tell the frames. Name the files as labels_007.tif."
    )


def _fit(image: np.ndarray, labels: np.ndarray) -> float:
    edges = ndimage.gaussian_gradient_magnitude(image.astype(np.float32), 1, axes=(-2, -1))
    return float(
        edges[ndimage.morphological_gradient(labels, 3, axes=(-2, -1)) > 0].sum() / (edges.mean() + 1e-12)
    )
