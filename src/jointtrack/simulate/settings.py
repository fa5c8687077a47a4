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
        size_spread: The spread of the logarithm of that between cells.
        flicker: The same from frame to frame.
        z_step: The distance between slices, in 3D.
        elongation: The spread of the logarithm of a cell's axes.
        shape_memory: The correlation between a cell's shape in one frame and the next.
        speed_spread: The spread of the logarithm of the speed between cells.
        speed: The root mean square of a free cell's step.
        persistence: The correlation between one step and the next.
        adhesion: The share of the gap between close neighbours that closes in a frame.
        squeeze: How far neighbours press into each other, as a share of their distance when just touching.
        division_rate: The chance per cell and frame of starting to divide.
        mitotic_size: The diameter to which a mother shrinks, as a share of her own.
        mitotic_aspect: Her length over her width. Chromosomes line up across the axis of the division.
        mitotic_brightness: Her light, over her usual.
        daughter_size: The area or volume of a daughter, as a share of her mother's.
        parting: How far apart sisters are born, in their diameters.
        growth: The share of the way to its grown size that a cell goes in a frame.
        fade_rate: The chance per cell and frame of fading for one or two frames.
        least_seen: A cell with a smaller share of itself in view is not drawn, since it is lost in the noise.
        contrast: The light of a typical cell, above the background.
        brightness_spread: The spread of the logarithm of that light between cells.
        texture: The spread of the logarithm of the light within a cell.
        nucleoli: How much darker the holes in a cell are, from 0 to 1.
        foci: How many times brighter its bright spots are than the rest, less one.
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
    size_spread: float = 0.09
    flicker: float = 0.0
    z_step: float = 2.5
    elongation: float = 0.16
    shape_memory: float = 0.95
    speed_spread: float = 0.0
    speed: float = 2.5
    persistence: float = 0.7
    adhesion: float = 0.15
    squeeze: float = 0.15
    division_rate: float = 0.012
    mitotic_size: float = 0.97**3
    mitotic_aspect: float = 1.0
    mitotic_brightness: float = 1.7
    daughter_size: float = 0.55
    parting: float = 1.0
    growth: float = 0.1
    fade_rate: float = 0.006
    least_seen: float = 0.12
    contrast: float = 110.0
    brightness_spread: float = 0.25
    texture: float = 0.14
    nucleoli: float = 0.0
    foci: float = 0.0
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
    **dict.fromkeys(("brightness_spread", "texture", "unevenness", "nucleoli"), (0, 1)),
    **dict.fromkeys(("shape_memory", "speed_spread", "growth", "least_seen"), (0, 1)),
    **dict.fromkeys(("elongation", "squeeze", "size_spread", "flicker"), (0, 0.5)),
    **dict.fromkeys(("mitotic_size", "daughter_size"), (0.2, 1.5)),
    **dict.fromkeys(("mitotic_aspect", "mitotic_brightness", "parting"), (0.2, 5)),
    **dict.fromkeys(("contrast", "background"), (0, 65535)),
    "frames": (1, 100_000),
    "cells": (0, 1_000_000),
    "blur": (0, 100),
    "diameter": (4, 1000),
    "z_step": (0.1, math.inf),
    "shape": (4, 16_384),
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

    def sometimes(value: float, otherwise: float) -> float:
        return value if rng.random() < 0.4 else otherwise

    diameter = rng.uniform(16, 25)
    covered = log_uniform(0.06, 0.45)
    contrast = log_uniform(15, 1000)
    return Settings(
        cells=round(covered * math.prod(Settings.shape) / (math.pi * diameter**2 / 4)),
        diameter=diameter,
        size_spread=rng.uniform(0.06, 0.25),
        flicker=log_uniform(0.008, 0.08),
        elongation=log_uniform(0.1, 0.45),
        shape_memory=1 - log_uniform(0.01, 0.25),
        speed_spread=rng.uniform(0.1, 0.7),
        speed=diameter * log_uniform(0.03, 0.25),
        persistence=rng.uniform(0, 0.85),
        adhesion=rng.uniform(0, 0.3),
        squeeze=rng.uniform(0.03, 0.25),
        division_rate=rng.uniform(0.005, 0.02),
        mitotic_size=rng.uniform(0.68, 1.02),
        mitotic_aspect=sometimes(rng.uniform(1.3, 2.6), 1),
        mitotic_brightness=log_uniform(0.9, 2.4),
        daughter_size=rng.uniform(0.42, 0.78),
        parting=log_uniform(0.85, 1.8),
        growth=log_uniform(0.03, 0.25),
        fade_rate=rng.uniform(0, 0.008),
        contrast=contrast,
        brightness_spread=rng.uniform(0.1, 0.18 * math.log(contrast) - 0.15),
        texture=log_uniform(0.05, 0.45),
        nucleoli=sometimes(rng.uniform(0.3, 0.9), 0),
        foci=sometimes(log_uniform(1, 8), 0),
        seam=rng.uniform(0.05, 0.5),
        background=log_uniform(5, 100),
        unevenness=rng.uniform(0, 0.3),
        blur=rng.uniform(0.5, 1.5),
        noise=log_uniform(1, 9),
    )


def draw_whole_cells(rng: np.random.Generator) -> Settings:
    """Wider still, as the outlines of any kind of cell may behave. Light says little about divisions."""
    nuclei = draw_settings(rng)
    return replace(
        nuclei,
        least_seen=0,
        size_spread=rng.uniform(0.06, 0.3),
        flicker=nuclei.flicker * rng.uniform(0.7, 1.5),
        mitotic_size=rng.uniform(0.68, 1.3),
        daughter_size=rng.uniform(0.35, 0.9),
        mitotic_brightness=nuclei.mitotic_brightness * rng.uniform(0.6, 1),
        parting=nuclei.parting * rng.uniform(0.9, 1.25),
    )
