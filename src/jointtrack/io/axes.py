"""From an array with any axes to frames of shape (time, [z], y, x)."""

import numpy as np

from jointtrack.core.errors import InputError

UNKNOWN = "Q"
SAMPLES = "S"  # the colours of an RGB image
# An unnamed axis this short may as well hold channels as slices.
MOST_CHANNELS = 4
_SAME_SCENE = 0.6  # the least correlation between any two colours


def arrange(
    array: np.ndarray, found: str, axes: str | None, channel: int | None, name: str
) -> tuple[np.ndarray, int]:
    """The axes in the order (channel, time, [z], y, x), and the channel to track.

    Args:
        array: The pixels as stored.
        found: A letter per axis as the source names it, `UNKNOWN` where it does not.
        axes: The user's letters, which override `found`.
        channel: The user's choice, counted from 0.
        name: What to call the source in an error.
    """
    if array.ndim < 2 or array.size == 0:
        raise InputError(f"{name} has shape {array.shape} and holds no image. Give frames of (z,) y, x.")
    given = axes is not None
    letters = _check(axes, array.shape, name) if axes is not None else _name_planes(found, array.shape)
    if (
        channel is None
        and letters[-1] == SAMPLES
        and "C" not in letters
        and "X" in found
        and _is_tinted(array)
    ):
        array, letters = array[..., :3].mean(axis=-1, dtype=np.float32), letters[:-1]
    single = tuple(i for i, letter in enumerate(letters) if array.shape[i] == 1 and letter not in "TYX")
    # The first unnamed axis is time even if there is only one frame.
    if letters[0] == UNKNOWN and "T" not in letters and array.ndim == 4:
        letters, single = "T" + letters[1:], tuple(i for i in single if i > 0)
    stored_shape = array.shape
    array = array.squeeze(single)
    letters = "".join(letter for i, letter in enumerate(letters) if i not in single)
    if not given:
        guessed = _guess(letters, array.shape, channel)
        if guessed is None:
            example = {3: "TYX or axes=ZYX", 4: "TZYX or axes=TCYX"}.get(len(stored_shape), "TZCYX")
            raise InputError(
                f"The axes of {name}, of shape {stored_shape}, are ambiguous. Name them: axes={example}."
            )
        letters = guessed
    array, letters, channel = _pick_channel(array, letters, channel, name)
    if "T" not in letters:
        array, letters = array[None], "T" + letters
    return array.transpose([letters.index(letter) for letter in "CTZYX" if letter in letters]), channel


def _check(axes: str, shape: tuple[int, ...], name: str) -> str:
    letters = str(axes).upper().replace(SAMPLES, "C")
    if not {"Y", "X"} <= set(letters) <= set("TZCYX") or len(set(letters)) != len(letters):
        raise InputError(f"axes={axes} is not valid. Use Y, X and any of T, Z and C, once each: axes=TCYX.")
    if len(letters) != len(shape):
        raise InputError(
            f"axes={axes} names {len(letters)} axes, but {name} has shape {shape}. Give one letter per axis."
        )
    return letters


def _name_planes(found: str, shape: tuple[int, ...]) -> str:
    """Find y and x in a bare array: the last two axes, or the two before a short axis of channels."""
    if "X" in found:
        return found
    if len(shape) > 2 and shape[-1] <= MOST_CHANNELS < min(shape[-3:-1]):
        return found[:-3] + "YX" + SAMPLES
    return found[:-2] + "YX"


def _guess(letters: str, shape: tuple[int, ...], channel: int | None) -> str | None:
    """Name the unknown axes, or return None where that would be a gamble."""
    if "T" not in letters:
        letters = letters.replace(UNKNOWN, "T", 1)
    if UNKNOWN in letters:
        short = shape[letters.index(UNKNOWN)] <= MOST_CHANNELS
        has_channels = "C" in letters or SAMPLES in letters
        if has_channels or "Z" in letters:
            letters = letters.replace(UNKNOWN, "Z" if has_channels else "C", 1)
        elif short == (channel is not None):
            letters = letters.replace(UNKNOWN, "C" if short else "Z", 1)
    letters = letters.replace(SAMPLES, "C")
    known = set(letters) <= set("TZCYX") and len(set(letters)) == len(letters)
    # Converters often declare time as z, so a lone volume may well be a movie.
    lone_volume = "Z" in letters and "T" not in letters
    return letters if known and not lone_volume else None


def _pick_channel(
    array: np.ndarray, letters: str, channel: int | None, name: str
) -> tuple[np.ndarray, str, int]:
    channels = np.moveaxis(array, letters.index("C"), 0) if "C" in letters else array[None]
    count = len(channels)
    if channel is None:
        if count > 1 and not _is_grey(channels):
            raise InputError(
                f"{name} has {count} channels (axes {letters}, shape {array.shape}). Pick one of channel=0 "
                f"to channel={count - 1}, or correct the axes with axes=."
            )
        channels, channel = channels[:1], 0
    if isinstance(channel, bool) or not isinstance(channel, int | np.integer) or not 0 <= channel < count:
        raise InputError(
            f"channel={channel} does not exist: {name} has {count} channel(s), counted from 0. "
            "Correct channel=, or name the axes with axes=."
        )
    return channels, "C" + letters.replace("C", ""), int(channel)


def _is_tinted(array: np.ndarray) -> bool:
    """Whether the colours along the last axis differ but show one scene, as a colour camera's do."""
    if array.shape[-1] not in (3, 4):
        return False
    colours = array[(0,) * (array.ndim - 3)][..., :3].reshape(-1, 3).T
    with np.errstate(invalid="ignore", divide="ignore"):
        return not _is_grey(colours) and bool(np.corrcoef(colours).min() > _SAME_SCENE)


def _is_grey(channels: np.ndarray) -> bool:
    """Whether these are the three equal colours of a grey image, perhaps with a constant opacity."""
    return (
        len(channels) in (3, 4)
        and all(np.array_equal(channels[0], colour) for colour in channels[1:3])
        and all(opacity.min() == opacity.max() for opacity in channels[3:])
    )
