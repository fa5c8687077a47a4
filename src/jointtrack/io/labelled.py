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


def read_labelled(source: Any, movie: Movie, frame_files: Sequence[Path | None]) -> dict[int, np.ndarray]:
    """The label images that hold a cell, by frame.

    Args:
        source: A stack of the movie's shape, a folder with a numbered file for some frames, or a mapping
            from frame numbers to images.
        frame_files: The movie's, if it has one for each frame.
    """
    axes, length = "ZYX"[-len(movie.shape) :], len(movie.frames)
    numberings = [{t: t for t in range(length)}]  # from the labels' numbers to frames
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        files = list_stills(Path(source).expanduser())
        numbers, numberings = _numbered(
            files, {file: t for t, file in enumerate(frame_files) if file}, length
        )
        images = {n: read_masks(file, axes).frames[0] for n, file in zip(numbers, files, strict=True)}
    elif isinstance(source, Mapping):
        images = {t: read_masks(image, axes).frames[0] for t, image in source.items()}
    else:
        images = dict(enumerate(read_masks(source).frames))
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
    fitting = [frames for frames in numberings if frames.keys() >= images.keys()]
    if not fitting:
        raise InputError(
            f"There are labels for frame {min(images.keys() - numberings[0].keys())}, which is not among the "
            f"movie's frames {min(numberings[0])} to {max(numberings[0])}. Give the labels of this movie."
        )
    # The right way to count puts the outlines on the image's edges.
    frames = max(
        fitting, key=lambda frames: sum(_fit(movie.frames[frames[n]], images[n]) for n in list(images)[:5])
    )
    return {frames[number]: images[number] for number in sorted(images)}


def _numbered(
    files: list[Path], frames: dict[Path, int], length: int
) -> tuple[list[int], list[dict[int, int]]]:
    """A number for each label file, and the ways in which those may stand for frames."""
    if not frames:  # people count a stack's frames from 0 or from 1
        return _numbers(files), [{t + first: t for t in range(length)} for first in (0, 1)]
    named = [
        [t for frame, t in frames.items() if re.match(rf"{re.escape(frame.stem)}(?!\d)", file.stem)]
        for file in files
    ]
    if all(named) and len({found[0] for found in named}) == len(files):  # as Cellpose names them
        return [found[0] for found in named], [{t: t for t in range(length)}]
    return _numbers(files), [dict(zip(_numbers(list(frames)), frames.values(), strict=True))]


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
