"""Movies with true tracks, from a folder or from the simulator."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.isbi import ISBI
from jointtrack.io.movie import read_training_movie
from jointtrack.io.tracks import read_tracks
from jointtrack.simulate.particles import Recording, simulate_particles
from jointtrack.training.particles.settings import DataSettings

_FEWEST_FRAMES = 4
_FIRST_SEED = 1_000_000  # far from those that users and benchmarks simulate with


@dataclass(frozen=True)
class Clip:
    movie: Movie
    truth: pd.DataFrame

    def cut(self, start: int, stop: int) -> "Clip":
        truth = self.truth[self.truth["frame"].between(start, stop - 1)]
        movie = replace(self.movie, frames=self.movie.frames[start:stop])
        return Clip(movie, truth.assign(frame=truth["frame"] - start))


def load_clips(data: DataSettings, seed: int) -> tuple[list[Clip], list[Clip]]:
    """Those to train on, and those that are held back: `val`, or else the end of each movie."""
    if data.root is None:
        recordings = (
            Recording(snr, density, data.frames, (data.side,) * 2, seed=_FIRST_SEED * (1 + seed) + number)
            for number, (snr, density) in enumerate(product(data.snr, data.density))
        )
        clips = [Clip(*simulate_particles(data.scenario, recording)) for recording in recordings]
    else:
        root = Path(data.root).expanduser()
        found = sorted(truth.parent.name.removesuffix("_GT") for truth in root.glob(f"*_GT/{ISBI}"))
        names = [name for name in found if name not in data.val] if data.train is None else data.train
        if not names or {*names, *data.val} - set(found) or set(names) & set(data.val):
            raise InputError(
                f"{root} has true tracks for {found}, not for data.train={names} and, apart from those, "
                f"data.val={data.val}. Give a folder with frames in 01 and tracks in 01_GT/{ISBI}."
            )
        clips = [_read(root, name, data) for name in names]
        if data.val:
            return clips, [_read(root, name, data) for name in data.val]
    parts = []
    for clip in clips:
        frames = len(clip.movie.frames)
        split = frames - max(round(data.held_back * frames), _FEWEST_FRAMES)
        if split < _FEWEST_FRAMES:
            raise InputError(f"A movie of {frames} frames is too short to hold some back. Give data.val.")
        parts.append((clip.cut(0, split), clip.cut(split, frames)))
    return [seen for seen, _ in parts], [held_back for _, held_back in parts]


def _read(root: Path, name: str, data: DataSettings) -> Clip:
    movie = read_training_movie(root / name, data)
    if len(movie.frames) < 2:
        raise InputError(f"{root / name} has one frame, and so no links to learn from. Give a longer movie.")
    truth = read_tracks(root / f"{name}_GT")
    if truth.empty or not truth["frame"].between(0, len(movie.frames) - 1).all():
        raise InputError(
            f"The tracks in {root / name}_GT do not fit the {len(movie.frames)} frames of {name}."
        )
    return Clip(movie, truth)
