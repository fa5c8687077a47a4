"""Movies after the four scenarios of the 2012 particle tracking challenge (Chenouard et al., 2014)."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from annotated_types import Ge, Le, Len

from jointtrack.core.errors import InputError
from jointtrack.core.limits import Count, Positive
from jointtrack.core.movie import Movie
from jointtrack.simulate.scenarios import SCENARIOS, Scenario

BACKGROUND = 13  # photons per pixel
SHORTEST = 4  # frames that a track is in view
_FIELD = 512**2  # the area that the counts refer to
_COUNTS = {"medium": 500, "high": 1000}
_VOXEL = (0.3, 0.1, 0.1)  # µm
_MOST_PIXELS = 2**31


@dataclass(frozen=True)
class Recording:
    """
    Attributes:
        snr: (peak − background) / √peak.
        shape: Of a frame, in y and x. The density stays the same. Viruses get `slices` of them.
        brightness_spread: The standard deviation of the logarithm of a particle's brightness.
    """

    snr: Annotated[Positive, Le(100)] = 4
    density: Literal["low", "medium", "high"] = "low"
    frames: Annotated[int, Ge(SHORTEST)] = 100
    shape: Annotated[tuple[Annotated[int, Ge(16)], ...], Len(2, 2)] = (512, 512)
    slices: Annotated[int, Ge(3)] = 10
    brightness_spread: Annotated[float, Ge(0), Le(1)] = 0
    seed: Count = 0

    @property
    def amplitude(self) -> float:
        return self.snr * (self.snr / 2 + math.sqrt(self.snr**2 / 4 + BACKGROUND))


def simulate_particles(name: str, recording: Recording) -> tuple[Movie, pd.DataFrame]:
    """A movie of photon counts, and its tracks: `track_id`, `frame`, [`z`], `y` and `x`."""
    if name not in SCENARIOS:
        raise InputError(f"There is no particle scenario {name}. Choose from {', '.join(SCENARIOS)}.")
    scenario, rng = SCENARIOS[name], np.random.default_rng(recording.seed)
    ndim = len(scenario.widths)
    shape, spacing = (recording.slices, *recording.shape)[-ndim:], np.array(_VOXEL[-ndim:]) / _VOXEL[-1]
    if recording.frames * math.prod(shape) > _MOST_PIXELS:
        raise InputError(f"{recording.frames} frames of {shape} are too large. Give fewer or smaller frames.")
    count = _COUNTS.get(recording.density, scenario.count) * math.prod(recording.shape) / _FIELD
    extent = (np.array(shape) - 1) * spacing
    # A trial shows how many are lost at the edges.
    trial = max(count, 200)
    stay = len(_walk(scenario, trial, extent, recording, rng)[0]) / (trial * recording.frames)
    track, frame, position, velocity = _walk(scenario, count / max(stay, 0.1), extent, recording, rng)
    brightness = np.exp(recording.brightness_spread * rng.standard_normal(track.max(initial=0) + 1))
    amplitude = recording.amplitude * brightness[track]
    frames = np.empty((recording.frames, *shape), np.uint16)
    for t, here in enumerate(np.split(np.arange(len(frame)), frame.searchsorted(range(1, len(frames))))):
        light = _paint(shape, spacing, scenario.widths, position[here], velocity[here], amplitude[here])
        frames[t] = rng.poisson(BACKGROUND + light).clip(max=2**16 - 1)
    columns = dict(zip("zyx"[-ndim:], (position / spacing).T, strict=True))
    tracks = pd.DataFrame(
        {"track_id": np.unique(track, return_inverse=True)[1] + 1, "frame": frame, **columns}
    )
    return Movie(frames, _VOXEL if ndim == 3 else None), tracks.sort_values(
        ["track_id", "frame"], ignore_index=True
    )


def _walk(
    scenario: Scenario, count: float, extent: np.ndarray, recording: Recording, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Track, frame, position and velocity, sorted by frame. A particle that leaves the field is gone."""
    lead = round(3 / scenario.ending)  # frames before the first, in which the population settles
    born = np.sort(
        rng.integers(-lead, recording.frames, round(count * scenario.ending * (lead + recording.frames)))
    )
    gone = born + SHORTEST - 1 + rng.geometric(1 / (1 / scenario.ending - SHORTEST + 1), len(born))
    starts, stops = scenario.switching

    def launch(n: int) -> np.ndarray:
        heading = rng.standard_normal((n, len(extent)))
        speed = scenario.speed * rng.normal(1, 0.1, (n, 1))
        return speed * heading / np.linalg.norm(heading, axis=1, keepdims=True)

    position, velocity = extent * rng.random((len(born), len(extent))), launch(len(born))
    runs, rows = rng.random(len(born)) < starts / (starts + stops), []
    for t in range(recording.frames):
        alive = np.flatnonzero((born <= t) & (t < gone))
        rows.append((alive, np.full(len(alive), t), position[alive], velocity[alive]))
        switches = alive[rng.random(len(alive)) < np.where(runs[alive], stops, starts)]
        runs[switches], velocity[switches] = ~runs[switches], launch(len(switches))
        velocity[alive] += rng.normal(0, scenario.acceleration, velocity[alive].shape)
        step = runs[alive, None] * velocity[alive] + rng.normal(0, scenario.jitter, velocity[alive].shape)
        position[alive] += step
        outside = (position[alive] < 0) | (position[alive] > extent)
        gone[alive[outside[:, -2:].any(axis=1)]] = t
        # The volume is thin, so its top and bottom reflect.
        position[alive, :-2] = extent[:-2] - abs(extent[:-2] - abs(position[alive, :-2]))
        velocity[alive, :-2] *= np.where(outside[:, :-2], -1, 1)
    track, *others = map(np.concatenate, zip(*rows, strict=True))
    return tuple(column[np.bincount(track)[track] >= SHORTEST] for column in (track, *others))


def _paint(
    shape: tuple[int, ...],
    spacing: np.ndarray,
    widths: tuple[float, ...],
    position: np.ndarray,
    velocity: np.ndarray,
    amplitude: np.ndarray,
) -> np.ndarray:
    """Gaussian spots, taken at the pixels' centres."""
    round_widths = np.array([*widths[:-1], widths[-2]])
    reach = np.ceil(4 * np.maximum(round_widths, widths[-1]) / spacing).astype(int)
    around = np.indices(2 * reach + 1).reshape(len(shape), -1).T - reach
    pixels = np.rint(position / spacing).astype(int)[:, None] + around
    offset = pixels * spacing - position[:, None]
    heading = velocity / np.linalg.norm(velocity, axis=1, keepdims=True).clip(min=1e-9)
    along = np.einsum("npd,nd->np", offset, heading)
    squared = offset**2 @ round_widths**-2.0 + along**2 * (widths[-1] ** -2 - widths[-2] ** -2)
    inside = ((pixels >= 0) & (pixels < shape)).all(axis=2)
    light = (amplitude[:, None] * np.exp(-squared / 2))[inside]
    return np.bincount(np.ravel_multi_index(tuple(pixels[inside].T), shape), light, math.prod(shape)).reshape(
        shape
    )
