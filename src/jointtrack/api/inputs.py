"""The options that all trackers take, and reading what they name."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from annotated_types import Ge

from jointtrack.core.errors import InputError
from jointtrack.core.limits import Count, Device, Gap, Positive
from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.evaluation import as_truth
from jointtrack.io.movie import read_masks, read_movie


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
    axes: str | None
    channel: Count | None
    pixel_size: Positive | list[Positive] | None
    frame_interval: Positive | None
    seed: Count
    device: Device


def read(movie: Any, options: Options) -> Movie:
    movie = read_movie(movie, options.axes, options.channel, options.pixel_size, options.frame_interval)
    _check_fit(options, movie.shape)
    return movie


def read_cells(
    options: Options, movie: Any, masks: Any, truth: Any
) -> tuple[Movie | None, Movie | None, Truth | None]:
    """A cell tracker's inputs, which agree in shape. There is a movie, or there are masks, or both."""
    if movie is None and masks is None:
        raise InputError("There is nothing to track. Give a movie, masks or both.")
    movie = None if movie is None else read(movie, options)
    masks = None if masks is None else _read_masks(masks, movie, options)
    truth = None if truth is None else as_truth(truth)
    source = movie or masks
    if truth is not None and (len(truth.markers), *truth.markers[0].shape) != source.frames.shape:
        raise InputError(
            f"The truth has {len(truth.markers)} frames of {truth.markers[0].shape}, but the input has "
            f"{len(source.frames)} of {source.shape}. Give the truth of this movie."
        )
    return movie, masks, truth


def _read_masks(masks: Any, movie: Movie | None, options: Options) -> Movie:
    """With the movie's calibration, or the options'."""
    labels = read_masks(masks, options.axes and options.axes.upper().replace("C", ""))
    if movie is not None and movie.frames.shape != labels.frames.shape:
        raise InputError(
            f"The masks have shape {labels.frames.shape}, but the movie has {movie.frames.shape}. "
            "Give the masks of this movie."
        )
    _check_fit(options, labels.shape)
    calibrated = movie or read_movie(labels, None, None, options.pixel_size, options.frame_interval)
    return replace(labels, pixel_size=calibrated.pixel_size, frame_interval=calibrated.frame_interval)


def _check_fit(options: Options, shape: tuple[int, ...]) -> None:
    if 2 * options.border >= min(shape[-2:]):
        raise InputError(f"border={options.border} leaves nothing of frames of {shape}. Give a smaller one.")
    if options.cell_diameter and options.cell_diameter > max(shape[-2:]):
        raise InputError(
            f"cell_diameter={options.cell_diameter:g} is larger than frames of {shape}. Give it in pixels."
        )
