"""The sequences that a config names."""

from pathlib import Path

from jointtrack.core.errors import InputError
from jointtrack.io.ctc import list_sequences, read_truth
from jointtrack.io.movie import read_training_movie
from jointtrack.simulate.cells import simulate
from jointtrack.training.nuclei import nuclei_sequences
from jointtrack.training.sequences import Annotated, hold_back
from jointtrack.training.settings import DataSettings

_FIRST_SIMULATED_SEED = 1_000_000  # far from the seeds that people try a model on
_SCARCE = 8  # with fewer outlined frames than this, the detector needs them all


def load_sequences(data: DataSettings, seed: int) -> list[Annotated]:
    """A validation sequence is held back whole, and then no frame of a training sequence is."""
    if data.simulated and data.root is None:
        seeds = _FIRST_SIMULATED_SEED * (seed + 1)
        movies = {str(k): simulate(data.scenario, seeds + k) for k in range(data.simulated)}
        checked = list(movies)[: int(data.held_back * data.simulated)]
        for k in range(
            data.simulated if data.nuclei else 0
        ):  # or noise alone, once normalised, passes for cells
            movies[f"empty {k}"] = simulate(data.scenario, seeds - 1 - k, cells=0, frames=1)
    else:
        if data.root is None:
            raise InputError("data.root is not set. Give a folder in Cell Tracking Challenge layout.")
        root, checked = Path(data.root).expanduser(), data.val
        present = list_sequences(root)
        names = [name for name in present if name not in checked] if data.train is None else data.train
        if missing := [name for name in [*names, *checked] if name not in present]:
            raise InputError(f"{root} has no annotated sequence {missing[0]}. It has {', '.join(present)}.")
        if not names or set(names) & set(checked):
            raise InputError(
                f"data.train={names} and data.val={checked}: train on a sequence that is not in data.val."
            )
        movies = {
            name: (
                read_training_movie(root / name, data),
                read_truth(root / f"{name}_GT"),
            )
            for name in [*names, *checked]
        }

    sequences = []
    for name, (movie, truth) in movies.items():
        length = len(movie.frames)
        if len(truth.markers) != length or truth.markers[0].shape != movie.shape:
            raise InputError(
                f"Sequence {name} has {length} frames of {movie.shape}, but its truth has "
                f"{len(truth.markers)} of {truth.markers[0].shape}. Give a marker image for each frame."
            )
        if data.border and 2 * data.border >= min(movie.shape[-2:]):
            raise InputError(f"data.border={data.border} leaves nothing of frames of {movie.shape}.")
        outlined = {*truth.silver, *truth.gold}
        scarce = outlined if len(outlined) < _SCARCE else set()
        blocks = hold_back(length, 0 if checked else data.held_back, data.blocks, scarce)
        sequences.append(
            Annotated(name, movie, truth, [range(length)] if name in checked else blocks, data.border)
        )
    return sequences + (nuclei_sequences(Path(data.nuclei).expanduser(), seed) if data.nuclei else [])
