"""Which axis of an array is which."""

import numpy as np

from jointtrack.core.errors import InputError

UNKNOWN = "Q"
SAMPLES = "S"  # the colours of an RGB image
SINGLE = "1"  # an axis of length 1 that means nothing
# An unnamed axis this short may as well hold channels as slices.
MOST_CHANNELS = 4
_SAME_SCENE = 0.6  # the least correlation between any two colours


def name_axes(shape: tuple[int, ...], found: str, axes: str | None, has_channels: bool, name: str) -> str:
    """A letter of TCZYX, or `SINGLE`, per axis.

    Args:
        shape: Of the pixels as stored.
        found: A letter per axis as the source names it, `UNKNOWN` where it does not.
        axes: The user's letters, which override `found`. They may leave out all axes of length 1.
        has_channels: Whether the user has chosen a channel.
        name: What to call the source in an error.
    """
    if len(shape) < 2 or not all(length > 0 and length % 1 == 0 for length in shape):
        raise InputError(f"{name} has shape {shape} and holds no image. Give frames of (z,) y, x.")
    letters = _name_planes(found, shape) if axes is None else _check(axes, shape, name)
    letters = "".join(SINGLE if n == 1 and a not in "YX" else a for a, n in zip(letters, shape, strict=True))
    if axes is not None:
        return letters
    # The first unnamed axis is time even if there is only one frame.
    if found == UNKNOWN * 4 and letters[0] == SINGLE:
        letters = "T" + letters[1:]
    if guessed := _guess(letters, shape, has_channels):
        return guessed
    long = tuple(length for letter, length in zip(letters, shape, strict=True) if letter != SINGLE)
    example = {3: "TYX or axes=ZYX", 4: "TZYX or axes=TCYX"}.get(len(long), "TZCYX")
    raise InputError(f"The axes of {name}, of shape {long}, are ambiguous. Name them: axes={example}.")


def arrange(array: np.ndarray, letters: str) -> np.ndarray:
    """A view with the axes (channel, time, [z], y, x)."""
    array = array.squeeze(tuple(axis for axis, letter in enumerate(letters) if letter == SINGLE))
    letters = letters.replace(SINGLE, "")
    for letter in "TC":
        if letter not in letters:
            array, letters = array[None], letter + letters
    return array.transpose([letters.index(letter) for letter in "CTZYX" if letter in letters])


def one_scene(channels: np.ndarray, is_colour: bool) -> list[int]:
    """The channels whose mean is the picture, where they are the colours of one scene; otherwise none.

    That is so for grey saved as RGB, for one channel shown in a colour, and for a colour camera.
    """
    if len(channels) not in (3, 4) or (len(channels) == 4 and channels[3].min() != channels[3].max()):
        return []
    colours = channels[:3].reshape(3, -1)
    shown = [k for k, colour in enumerate(colours) if not is_colour or colour.min() != colour.max()] or [0]
    if all(np.array_equal(colours[shown[0]], colours[k]) for k in shown[1:]):
        return shown[:1]
    return shown if is_colour and np.corrcoef(colours[shown]).min() > _SAME_SCENE else []


def _check(axes: str, shape: tuple[int, ...], name: str) -> str:
    letters = str(axes).upper().replace(SAMPLES, "C")
    if not {"Y", "X"} <= set(letters) <= set("TZCYX") or len(set(letters)) != len(letters):
        raise InputError(f"axes={axes} is not valid. Use Y, X and any of T, Z and C, once each: axes=TCYX.")
    if len(letters) == len(shape):
        return letters
    if len(letters) != sum(length > 1 for length in shape):
        raise InputError(
            f"axes={axes} names {len(letters)} axes, but {name} has shape {shape}. Give one letter per axis."
        )
    remaining = iter(letters)
    return "".join(next(remaining) if length > 1 else SINGLE for length in shape)


def _name_planes(found: str, shape: tuple[int, ...]) -> str:
    """Find y and x in a bare array: the last two axes, or the two before a short axis of channels."""
    if "X" in found:
        return found
    if len(shape) > 2 and shape[-1] <= MOST_CHANNELS < min(shape[-3:-1]):
        return found[:-3] + "YX" + SAMPLES
    return found[:-2] + "YX"


def _guess(letters: str, shape: tuple[int, ...], has_channels: bool) -> str | None:
    """Name the unknown axes, or return None where that would be a gamble."""
    if "T" not in letters:
        letters = letters.replace(UNKNOWN, "T", 1)
    if UNKNOWN in letters:
        short = shape[letters.index(UNKNOWN)] <= MOST_CHANNELS
        if "C" in letters or SAMPLES in letters:
            letters = letters.replace(UNKNOWN, "Z", 1)
        elif "Z" in letters or short == has_channels:
            letters = letters.replace(UNKNOWN, "C" if short or "Z" in letters else "Z", 1)
    letters = letters.replace(SAMPLES, "C")
    named = letters.replace(SINGLE, "")
    known = set("YX") <= set(named) <= set("TZCYX") and len(set(named)) == len(named)
    # Converters often declare time as z, so a lone volume may well be a movie.
    lone_volume = "Z" in letters and "T" not in letters
    return letters if known and not lone_volume else None
