"""Label images, as segmentation programs save them: objects, classes or probabilities."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie, typical_frames
from jointtrack.io.axes import UNKNOWN, one_scene
from jointtrack.io.formats import open_position
from jointtrack.io.movie import ALL, BINARY_VALUES, LazyMovie

_MOST_CLASSES = 8
_ENOUGH_PIXELS = 1000  # to tell an image from labels
_MOST_PARTS = 4  # of an object that its program left in pieces

log = logging.getLogger(__name__)


def open_masks(source: Any, axes: str | None = None, position: str | int | None = None) -> LazyMovie:
    """`axes` may be meant for the movie, so masks that name another number of axes keep their own."""
    name, stored = open_position(source, position, labels=True)
    if any(file.suffix.lower() in (".jpg", ".jpeg") for file in stored.files):
        raise InputError(f"{source} is JPEG, whose compression changes labels. Save masks as PNG or TIFF.")
    if axes is not None:
        named_by_files = stored.digits is not None and "T" not in axes.upper()
        count = sum(length > 1 for length in stored.array.shape) - named_by_files
        axes = axes if len(axes) == count else axes.upper().replace("C", "")
        axes = axes if len(axes) == count or UNKNOWN in stored.axes else None
    return LazyMovie.of(source, name, stored, axes)


def read_masks(
    source: Any,
    axes: str | None = None,
    position: str | int | None = None,
    foreground: int | None = None,
    lazily: bool = False,
) -> Movie:
    """Label images as uint16, or uint32 if they need it.

    Binary masks, classes and probabilities get a label per connected part of the foreground.

    Args:
        foreground: The class that marks cells, or the channel of their probability.
        lazily: As for `LazyMovie.read`. Some typical frames then tell which kind of masks these are.
    """
    masks = open_masks(source, axes, position)

    def values(frames: slice) -> np.ndarray:
        return _checked(masks.pixels(frames), masks.origin)

    if not (lazily and masks.streams):
        channels = values(ALL)
        return masks.holding(_labeller(channels, foreground, masks.origin)(channels))
    typical = np.concatenate([values(slice(t, t + 1)) for t in typical_frames(masks.shape)], axis=1)
    labels = _labeller(typical, foreground, masks.origin)
    return masks.holding(*masks.deferred(lambda frames: [labels(values(frames))]))


def _is_fractional(channels: np.ndarray) -> bool:
    return channels.dtype.kind == "f" and any((frame % 1).any() for channel in channels for frame in channel)


def _checked(channels: np.ndarray, name: str) -> np.ndarray:
    if channels.dtype.kind == "f":
        channels = np.nan_to_num(channels, posinf=-1, neginf=-1)  # NaN is background, and infinity is refused
    lowest, highest = 0 if channels.dtype.kind == "u" else channels.min(), channels.max()
    fractional = highest > 1 and _is_fractional(channels)
    if lowest < 0 or int(highest) >= 2**32 or fractional:
        raise InputError(
            f"{name} holds {'fractional ' if fractional else ''}values from {channels.min()} to {highest}, "
            "not labels. Give masks with 0 for background and a positive 32-bit whole number per object."
        )
    return channels


def _labeller(channels: np.ndarray, foreground: int | None, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """What turns frames that are stored like these into labels."""
    highest = channels.max()
    if highest <= 1 and _is_fractional(channels):
        channel = _probable(channels, foreground, name)
        _warn_of_background(channels[channel, channels.shape[1] // 2] > 0.5, foreground, name)
        return lambda part: _parts(part[channel] > 0.5)
    channel = _only_channel(channels, name)
    labels = channels[channel]
    middle = labels[len(labels) // 2]
    _refuse_picture(middle, name)
    if foreground is not None and not (labels == foreground).any():
        raise InputError(
            f"foreground={foreground} is not in {name}. Give a value from {labels.min()} to {highest}."
        )
    value = _class_of_cells(labels, int(highest), name) if foreground is None else foreground
    if value is None:
        _refuse_classes(middle, name)
        return lambda part: _compact(part[channel], part[channel].max())
    _warn_of_background(middle == value, foreground, name)

    def of_class(part: np.ndarray) -> np.ndarray:
        # Labels pass for binary if the typical frames happen to hold one object each.
        is_labelled = foreground is None and part[channel].max() > highest
        return _compact(part[channel], part[channel].max()) if is_labelled else _parts(part[channel] == value)

    return of_class


def _compact(labels: np.ndarray, highest: int) -> np.ndarray:
    return np.ascontiguousarray(labels, np.uint16 if int(highest) < 2**16 else np.uint32)


def _parts(is_cell: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    labels, counts = zip(*map(ndimage.label, is_cell), strict=True)
    return _compact(np.stack(labels), max(counts))


def _warn_of_background(is_cell: np.ndarray, foreground: int | None, name: str) -> None:
    if (
        foreground is None
        and np.bincount(_parts(is_cell[None]).ravel())[1:].max(initial=0) > is_cell.size / 2
    ):
        log.warning(
            "In %s, one object fills most of the frame. If that is the background, name the cells' value "
            "or channel, as in foreground=0. If it is many cells, give each a label of its own.",
            name,
        )


def _rim(frames: np.ndarray) -> np.ndarray:
    """The outermost pixels, which are mostly background."""
    return np.concatenate([frames[..., [0, -1], :].ravel(), frames[..., [0, -1]].ravel()])


def _probable(channels: np.ndarray, foreground: int | None, name: str) -> int:
    """The channel of the cells' probability."""
    if foreground is None and len(channels) <= 2:
        foreground = int(np.argmin([_rim(channel).mean() for channel in channels]))
        log.info(
            "%s holds probabilities. Channel %s is taken for cells; foreground= sets it.", name, foreground
        )
    if foreground is None or foreground >= len(channels):
        raise InputError(
            f"{name} holds the probabilities of {len(channels)} class(es). Name the cells' channel, from "
            f"foreground=0 to foreground={len(channels) - 1}."
        )
    return foreground


def _only_channel(channels: np.ndarray, name: str) -> int:
    shown = [0] if len(channels) == 1 else one_scene(channels, is_colour=True)
    if len(shown) != 1:
        raise InputError(
            f"{name} has {len(channels)} channels or colours, not labels. Save one label image per frame, "
            "or probabilities as real numbers from 0 to 1."
        )
    return shown[0]


def _refuse_picture(frame: np.ndarray, name: str) -> None:
    """Neighbours within an object are equal; in a picture they seldom are."""
    left, right = frame[..., :-1], frame[..., 1:]
    inside = (left > 0) & (right > 0)
    if inside.sum() > _ENOUGH_PIXELS and (left != right)[inside].mean() > 0.5:
        raise InputError(f"{name} looks like a picture, not labels. Give masks with one value per object.")


def _refuse_classes(frame: np.ndarray, name: str) -> None:
    """A class, or the certainty of an 8-bit probability, is strewn over the frame as no object is."""
    top = frame.max()
    is_top = frame == top
    rows = np.flatnonzero(is_top.any(axis=-1)) % frame.shape[-2]
    if top and frame.size > _ENOUGH_PIXELS and np.ptp(rows) > frame.shape[-2] / 2:
        sizes = np.bincount(_parts(is_top[None]).ravel())[1:]
        if (sizes > sizes.max() / 4).sum() > _MOST_PARTS:
            raise InputError(
                f"In {name}, {len(sizes)} objects of one frame share the value {top:g}, so these are no "
                f"labels. Name the cells' class, as in foreground={top:g}, or save probabilities as real "
                "numbers from 0 to 1."
            )


def _class_of_cells(labels: np.ndarray, highest: int, name: str) -> int | None:
    """The value that all cells share, or None if each has its own."""
    if any(frame.any() and not frame.all() for frame in labels) or highest == 0:
        are_binary = (((frame == 0) | (frame == highest)).all() for frame in labels)
        return highest if highest in BINARY_VALUES and all(are_binary) else None
    # With no 0, either the cells fill the frame or the background is a class too, as in ilastik.
    shown = [frame for frame in labels if frame.any()]  # a missing frame is all 0
    lowest = min(int(frame.min()) for frame in shown)
    if lowest == highest:
        return highest if highest in BINARY_VALUES else None
    if all(((frame == lowest) | (frame == highest)).all() for frame in shown):
        cells = lowest if (_rim(labels) == lowest).sum() < (_rim(labels) == highest).sum() else highest
        log.info("%s holds two classes. Class %s is taken for cells; foreground= sets it.", name, cells)
        return cells
    values = np.unique(shown[0])
    if len(values) <= _MOST_CLASSES and _parts(np.stack([shown[0] == value for value in values])).max() > 1:
        raise InputError(
            f"{name} holds the classes {values.tolist()}, and no 0 for background. Name the cells' class, "
            f"as in foreground={values[-1]}."
        )
    return None
