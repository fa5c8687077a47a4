"""The frames that potentials learn from, and their maps, which are kept beside the model for later runs."""

import hashlib
import math
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from jointtrack.detect.detector import Detector
from jointtrack.detect.maps import Maps
from jointtrack.io.source import reading
from jointtrack.simulate.faults import segmented
from jointtrack.training.budget import Budget
from jointtrack.training.matching import Window
from jointtrack.training.sequences import Annotated
from jointtrack.training.stage import Run

_SHORTEST = 3


def _key(detector: Detector, sequence: Annotated, megapixels: float) -> str:
    settings = replace(
        detector.settings, threshold=0, outline=0, leeway=0, any_size=False
    )  # these come after the maps
    described = (settings, sequence.movie.spacing, sequence.held_back, megapixels)
    digest = hashlib.sha256(repr(described).encode())
    for array in [
        *(weight.cpu().numpy() for weight in detector.state_dict().values()),
        *sequence.movie.frames,
    ]:
        digest.update(array.tobytes())
    return digest.hexdigest()[:24]


def _choose(sequence: Annotated, frames: int) -> list[range]:
    """About so many frames: the same share from the end of each block, held back or not."""
    length = len(sequence.movie.frames)
    edges = sorted({0, length, *(edge for block in sequence.held_back for edge in (block.start, block.stop))})
    blocks = [range(start, stop) for start, stop in pairwise(edges)]
    parts = [block[-max(math.ceil(len(block) * frames / length), _SHORTEST) :] for block in blocks]
    return [part for part in parts if len(part) > 1]


def _predict(detector: Detector, sequence: Annotated, megapixels: float, budget: Budget) -> dict[range, Maps]:
    frames = 1e6 * megapixels / math.prod(detector.settings.grid(sequence.movie)[0])
    if budget.steps is None:
        start, trial = time.monotonic(), range(min(4, len(sequence.movie.frames)))
        detector.maps(sequence.movie, trial)
        frames = min(frames, len(trial) * (budget.deadline - start) / (time.monotonic() - start))
    return {part: detector.maps(sequence.movie, part) for part in _choose(sequence, int(frames))}


def _save(path: Path, parts: dict[range, Maps]) -> None:
    path.parent.mkdir(exist_ok=True)
    arrays = {f"{p.start} {p.stop}": m.layers for p, m in parts.items()}
    np.savez(path, allow_pickle=False, **arrays)


def _load(path: Path, detector: Detector, sequence: Annotated) -> dict[range, Maps]:
    with reading(path, "Delete it, and the maps are made again"), np.load(path) as stored:
        return {
            range(*map(int, name.split())): detector.wrap(stored[name], sequence.movie) for name in stored
        }


def _segmented(sequence: Annotated, rng: np.random.Generator) -> Window:
    masks, truth = segmented(sequence.truth, rng)
    maps = Maps(None, None, masks, sequence.movie.spacing, truncation=0)  # only their shape counts
    return Window(
        replace(sequence, truth=truth), range(len(masks)), maps, replace(sequence.movie, frames=masks)
    )


def windows(detector: Detector, run: Run, earlier: Path | None, budget: Budget) -> list[Window]:
    """`earlier` is the folder of a run whose maps may fit."""
    if run.settings.learner.for_masks:
        rng = np.random.default_rng(run.settings.seed)
        return [_segmented(sequence, rng) for sequence in run.sequences]
    megapixels, found = run.settings.learner.megapixels / len(run.sequences), []
    for done, sequence in enumerate(run.sequences):
        name = Path("maps", f"{_key(detector, sequence, megapixels)}.npz")
        if earlier and (earlier / name).exists():
            parts = _load(earlier / name, detector, sequence)
        else:
            parts = _predict(detector, sequence, megapixels, budget.share(1 / (len(run.sequences) - done)))
            if run.folder:
                _save(run.folder / name, parts)
        found += [Window(sequence, frames, maps) for frames, maps in parts.items()]
    return found
