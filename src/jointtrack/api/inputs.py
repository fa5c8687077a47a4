"""The options that all trackers take, and reading what they name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from annotated_types import Ge

from jointtrack.core.errors import InputError
from jointtrack.core.limits import Count, Device, Gap, Positive
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.evaluation import as_truth
from jointtrack.io.formats import is_table
from jointtrack.io.masks import open_masks, read_masks
from jointtrack.io.movie import LazyMovie, open_movie, read_movie
from jointtrack.io.pins import read_pins


@dataclass(frozen=True)
class Options:
    """See conf/track.yaml. A tracker's settings add its own section, `tracker`."""

    input: str | None
    output: str | None
    overwrite: bool
    model: str | None
    masks: str | None
    truth: str | None
    pins: str | None
    feedback: bool
    divisions: bool
    border: Count
    max_step: Positive | None
    max_gap: Gap
    cell_diameter: Annotated[float, Ge(2)] | None
    window: Annotated[int, Ge(1)] | None
    axes: str | None
    channel: Count | str | None
    position: Count | str | None
    foreground: Count | None
    pixel_size: Positive | list[Positive] | None
    frame_interval: Positive | None
    seed: Count
    device: Device


def read(movie: Any, options: Options, lazily: bool = False) -> Movie:
    movie = read_movie(movie, *_movie_options(options), lazily=lazily)
    _check_fit(options, movie.shape)
    return movie


def read_cells(
    options: Options, movie: Any, masks: Any, truth: Any
) -> tuple[Movie | None, Movie | None, Truth | None, pd.DataFrame | None]:
    """A cell tracker's inputs and pins, which agree in shape. There is a movie, or masks, or both."""
    if movie is None and masks is None:
        raise InputError("There is nothing to track. Give a movie, masks or both.")
    if masks is None and options.foreground is not None:
        raise InputError("foreground names a class of the masks, and there are none. Give masks, or omit it.")
    movie = None if movie is None else read(movie, options, lazily=True)
    masks = None if masks is None else _read_masks(masks, movie, options)
    if movie and masks:
        movie = replace(movie, pixel_size=masks.pixel_size, frame_interval=masks.frame_interval)
    truth = None if truth is None else as_truth(truth)
    source = movie or masks
    if truth is not None and (len(truth.markers), *truth.markers[0].shape) != source.frames.shape:
        raise InputError(
            f"The truth has {len(truth.markers)} frames of {truth.markers[0].shape}, but the input has "
            f"{len(source.frames)} of {source.shape}. Give the truth of this movie."
        )
    return movie, masks, truth, None if options.pins is None else read_pins(options.pins, source.frames.shape)


def open_inputs(options: Options) -> list[LazyMovie]:
    """The movie and the masks that the options name, checked as far as their headers allow."""
    opened = []
    if options.input is not None and not is_table(options.input):
        opened.append(open_movie(options.input, *_movie_options(options)))
        opened[0].tracked_channels()
    if options.masks is not None:
        opened.append(open_masks(options.masks, options.axes, options.position))
        _check_pair(opened[0].shape, opened[-1].shape, options)
    if opened:
        _check_fit(options, opened[0].shape[1:])
    table = options.input if is_table(options.input) else None
    for path in (table, options.truth, options.pins):
        if path is not None and not Path(path).expanduser().exists():
            raise InputError(f"{path} does not exist. Correct its name.")
    return opened


def _movie_options(options: Options) -> tuple[Any, ...]:
    return options.axes, options.channel, options.pixel_size, options.frame_interval, options.position


def _read_masks(masks: Any, movie: Movie | None, options: Options) -> Movie:
    """With the calibration of the options or the movie, or else their own."""
    labels = read_masks(masks, options.axes, options.position, options.foreground, lazily=True)
    _check_pair((movie or labels).frames.shape, labels.frames.shape, options)
    _check_fit(options, labels.shape)
    calibrated = movie or open_movie(labels, None, None, options.pixel_size, options.frame_interval)
    return replace(
        labels,
        pixel_size=calibrated.pixel_size or labels.pixel_size,
        frame_interval=calibrated.frame_interval or labels.frame_interval,
    )


def _check_pair(movie: tuple[int, ...], masks: tuple[int, ...], options: Options) -> None:
    if movie != masks:
        wrong = f", not {options.masks}" if options.masks else ""
        raise InputError(
            f"The masks have shape {masks}, but the movie has {movie}. Give the masks of this movie{wrong}."
        )


def _check_fit(options: Options, shape: tuple[int, ...]) -> None:
    if 2 * options.border >= min(shape[-2:]):
        raise InputError(f"border={options.border} leaves nothing of frames of {shape}. Give a smaller one.")
    if options.cell_diameter and options.cell_diameter > max(shape[-2:]):
        raise InputError(
            f"cell_diameter={options.cell_diameter:g} is larger than frames of {shape}. Give it in pixels."
        )
