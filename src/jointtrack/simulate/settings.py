"""What a simulated movie of cells looks like."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError


@dataclass(frozen=True)
class Settings:
    """Lengths are in pixels along x, times in frames and light in photons per pixel.

    Attributes:
        shape: Of a frame, ([z], y, x).
        frames: The length of the movie.
        cells: How many are in view at first, roughly.
        diameter: Of a typical grown cell.
        z_step: The distance between slices, in 3D.
        elongation: The spread of the logarithm of a cell's axes.
        speed: The root mean square of a free cell's step.
        persistence: The correlation between one step and the next.
        adhesion: The share of the gap between close neighbours that closes in a frame.
        squeeze: How far neighbours press into each other, as a share of their distance when just touching.
        division_rate: The chance per cell and frame of starting to divide.
        fade_rate: The chance per cell and frame of fading for one or two frames.
        contrast: The light of a typical cell, above the background.
        brightness_spread: The spread of the logarithm of that light between cells.
        texture: The spread of the logarithm of the light within a cell.
        seam: How much darker the line between touching cells is, from 0 to 1.
        background: Its mean light.
        unevenness: The spread of the logarithm of the background across the field.
        blur: The σ of the point spread function.
        noise: The σ of the camera's read noise, which adds to the shot noise.
    """

    shape: tuple[int, ...] = (256, 256)
    frames: int = 40
    cells: int = 25
    diameter: float = 20.0
    z_step: float = 2.5
    elongation: float = 0.16
    speed: float = 2.5
    persistence: float = 0.7
    adhesion: float = 0.15
    squeeze: float = 0.15
    division_rate: float = 0.012
    fade_rate: float = 0.006
    contrast: float = 110.0
    brightness_spread: float = 0.25
    texture: float = 0.14
    seam: float = 0.3
    background: float = 40.0
    unevenness: float = 0.2
    blur: float = 0.9
    noise: float = 4.0

    @property
    def spacing(self) -> np.ndarray:
        """The length of a pixel along each axis."""
        return np.array([self.z_step, 1.0, 1.0][-len(self.shape) :])

    def override(self, **changes: Any) -> "Settings":
        """A copy with the user's changes, each of them checked."""
        names = [field.name for field in fields(self)]
        if unknown := sorted(set(changes) - set(names)):
            raise InputError(f"The simulator has no setting {unknown[0]}. Choose from {', '.join(names)}.")
        return replace(self, **{name: checked(name, value) for name, value in changes.items()})


_LIMITS = {
    **dict.fromkeys(("persistence", "adhesion", "division_rate", "fade_rate", "seam"), (0, 1)),
    **dict.fromkeys(("brightness_spread", "texture", "unevenness"), (0, 1)),
    **dict.fromkeys(("elongation", "squeeze"), (0, 0.5)),
    **dict.fromkeys(("contrast", "background"), (0, 65535)),
    "frames": (1, math.inf),
    "diameter": (4, math.inf),
    "z_step": (0.1, math.inf),
    "shape": (4, math.inf),
}
_WHOLE = ("frames", "cells", "shape", "seed")


def checked(name: str, value: Any) -> Any:
    """The value of a setting, if it is of the right kind and within its limits."""
    low, high = _LIMITS.get(name, (0, math.inf))
    kind, noun = (Integral, "whole number") if name in _WHOLE else (Real, "number")
    values = np.asarray(value, dtype=object).ravel().tolist() if name == "shape" else [value]
    counted = name != "shape" or len(values) in (2, 3)
    if not counted or not all(
        isinstance(v, kind) and low <= float(v) <= high and v != math.inf for v in values
    ):
        what = f"2 or 3 {noun}s" if name == "shape" else f"a {noun}"
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name}={value} cannot be simulated. Give {what} {limits}.")
    return tuple(values) if name == "shape" else value


def draw_settings(rng: np.random.Generator) -> Settings:
    """Settings from a wide range, so that a model trained on many draws does not depend on one look."""

    def log_uniform(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    diameter = rng.uniform(15, 28)
    covered = log_uniform(0.06, 0.35)
    return Settings(
        cells=round(covered * math.prod(Settings.shape) / (math.pi * diameter**2 / 4)),
        diameter=diameter,
        elongation=rng.uniform(0.08, 0.24),
        speed=diameter * log_uniform(0.04, 0.22),
        persistence=rng.uniform(0.3, 0.9),
        adhesion=rng.uniform(0, 0.3),
        squeeze=rng.uniform(0.05, 0.25),
        division_rate=rng.uniform(0.005, 0.014),
        fade_rate=rng.uniform(0, 0.012),
        contrast=log_uniform(45, 400),
        brightness_spread=rng.uniform(0.1, 0.4),
        texture=rng.uniform(0.05, 0.25),
        seam=rng.uniform(0.1, 0.5),
        background=log_uniform(10, 100),
        unevenness=rng.uniform(0, 0.3),
        blur=rng.uniform(0.5, 1.5),
        noise=log_uniform(1.5, 9),
    )
