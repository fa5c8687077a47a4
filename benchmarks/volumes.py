"""3D: tracking in simulated volumes with thick slices, and finding the nuclei of mouse embryos (BBBC050).

python benchmarks/volumes.py DATA WORK [--parts simulated embryos]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

import jointtrack
from jointtrack.analysis.scores import score
from jointtrack.core.lineage import Lineage
from jointtrack.core.truth import Truth
from jointtrack.io.ctc import write_sequence
from jointtrack.simulate.cells import simulate

VOLUME = {"shape": (14, 112, 112), "z_step": 5, "diameter": 20, "cells": 20, "frames": 20}
TRAINING_SEEDS, SCORED_SEEDS = range(3), range(10, 15)
TRAINING_EMBRYOS, SCORED_EMBRYOS = range(1, 9), range(9, 12)
EMBRYO_VOXEL = [1.75, 0.8, 0.8]  # µm


def trained(folder: Path, train: Callable[[Path], object]) -> jointtrack.Model:
    if not folder.exists():
        train(folder)
    return jointtrack.Model.load(folder)


def simulated(_: Path, work: Path) -> Iterator[dict[str, Any]]:
    def train(output: Path) -> None:
        for seed in TRAINING_SEEDS:
            movie, truth = simulate("cells3d", seed, **VOLUME)
            write_sequence(work / "volumes", f"{seed + 1:02}", movie, truth)
        size = {"data.pixel_size": list(movie.pixel_size)}
        jointtrack.train(work / "volumes", steps=400, output=output, **size)

    model = trained(work / "simulated", train)
    for seed in SCORED_SEEDS:
        movie, truth = simulate("cells3d", seed, **VOLUME)
        scores = jointtrack.track(movie, model, truth=truth).scores
        counts = {"seed": seed, "objects": len(truth.lineage), "divisions": truth.lineage.is_division().sum()}
        yield counts | {name: scores[name] for name in ("TRA", "SEG", "AOGM", "BC(1)")}


def stacks(data: Path, kind: str, embryo: int) -> np.ndarray:
    """Eleven volumes, 50 time points apart."""
    return np.stack([*map(tifffile.imread, sorted((data / "embryo" / kind).glob(f"Emb{embryo:02}_*.tif")))])


def side_by_side(movies: list[np.ndarray], mode: Any) -> np.ndarray:
    """One movie of every other volume, padded to the largest."""
    shape = np.max([movie.shape for movie in movies], axis=0)
    padded = [np.pad(movie, [(0, n) for n in shape - movie.shape], mode) for movie in movies]
    return np.concatenate(padded)[::2]


def unlinked(masks: np.ndarray) -> tuple[np.ndarray, Lineage]:
    """With labels that no two frames share."""
    masks = (masks + (int(masks.max()) * np.arange(len(masks)))[:, None, None, None]) * (masks > 0)
    frame, label = np.array([(t, n) for t, mask in enumerate(masks) for n in np.unique(mask[mask > 0])]).T
    return masks, Lineage(frame, label, np.full(len(frame), -1))


def embryos(data: Path, work: Path) -> Iterator[dict[str, Any]]:
    def train(output: Path) -> None:
        movie, labels = (
            side_by_side([stacks(data, kind, embryo) for embryo in TRAINING_EMBRYOS], mode)
            for kind, mode in [("images", "edge"), ("instances", "constant")]
        )
        options = {"data.pixel_size": EMBRYO_VOXEL, "data.axes": "TZYX", "detector.batch_size": 4}
        jointtrack.train(movie, labels=dict(enumerate(labels)), steps=400, output=output, **options)

    model = trained(work / "embryos", train)
    for embryo in SCORED_EMBRYOS:
        found = jointtrack.segment(
            stacks(data, "images", embryo), model, axes="TZYX", pixel_size=EMBRYO_VOXEL
        )
        outlines, nuclei = unlinked(stacks(data, "instances", embryo))
        frames = dict(enumerate(outlines))
        scores = score(*unlinked(found), Truth(nuclei, frames, frames, {}))
        errors = {"missed": scores["AOGM_FN"], "false": scores["AOGM_FP"], "merged": scores["AOGM_NS"]}
        yield {"embryo": embryo, "nuclei": len(nuclei), "DET": scores["DET"], "SEG": scores["SEG"]} | errors


def main() -> None:
    parts = {"simulated": simulated, "embryos": embryos}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for part in args.parts:
        print(pd.DataFrame(parts[part](args.data, args.work)).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
