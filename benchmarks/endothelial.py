"""Train `experiment=endothelial`, track two confluent movies, and print the figures of docs/endothelial.md.

    python benchmarks/endothelial.py DATA WORK [--parts monolayer psc] [--frames N] [key=value ...]

DATA holds ctc/PhC-C2DL-PSC, and psc-confluent, which continues its sequence 01 and has no truth.
Models and overlays are kept in WORK, and a model that is there is not trained again. Options go to training.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage

import jointtrack
from jointtrack import api
from jointtrack.config import compose
from jointtrack.core.movie import Movie
from jointtrack.io.ctc import read_truth
from jointtrack.io.movie import read_movie
from jointtrack.pipeline.model import Model
from jointtrack.pipeline.result import Result
from jointtrack.simulate.cells import simulate

ARMS = {
    "feedback": {},
    "fixed candidates": {"tracker.feedback_rounds": 0},
    "each frame alone": {"feedback": False},
}
SCORES = ["TRA", "SEG", "CT", "AOGM", "AOGM_FN", "AOGM_FP", "AOGM_NS"]
PSC_BORDER, PSC_SCORED_FRAMES = 25, 20


def trained(folder: Path, options: list[str], **values: Any) -> Path:
    if not folder.exists():
        config = compose("train", ["experiment=endothelial", *options], {"output": folder, **values})
        api.train_with(config, time.monotonic())
    seconds = json.loads((folder / "run.json").read_text())["seconds"]["total"]
    print(f"{folder.name}: trained in {seconds:.0f} s; {Model.load(folder).detector.settings.options}")
    return folder


def elongations(mask: np.ndarray) -> list[float]:
    """(5.12) for each cell that is more than a line: the ratio of its long axis to its short one."""
    cells = ndimage.value_indices(mask, ignore_value=0).values()
    spreads = [np.linalg.eigvalsh(np.cov(pixels, bias=True)) for pixels in cells]
    return [float(np.sqrt(spread[-1] / spread[0])) for spread in spreads if spread[0] > 1e-9]


def described(result: Result) -> dict[str, float]:
    table, frames = result.table, len(result.masks)
    tracks, cells = table.groupby("track_id"), np.bincount(result.lineage.frame, minlength=frames)
    return {
        "frames": frames,
        "cells in the first frame": cells[0],
        "cells in the last frame": cells[-1],
        "cells per frame": cells.mean(),
        "tracks": tracks.ngroups,
        "median track, frames": tracks.size().median(),
        "tracks through all frames": (tracks.size() == frames).sum(),
        "mean speed, px per frame": np.hypot(tracks["y"].diff(), tracks["x"].diff()).mean(),
        "mean elongation": np.mean([value for mask in result.masks for value in elongations(mask)]),
        "seconds": result.recorder.record()["seconds"]["total"],
    }


def save_overlay(path: Path, movie: Movie, result: Result) -> None:
    """Each track's outline in a colour of its own."""
    grey = np.interp(movie.frames, np.quantile(movie.frames[0], [0.001, 0.999]), [0, 255]).astype(np.uint8)
    masks, picture = result.masks, np.repeat(grey[..., None], 3, axis=-1)
    edge = (masks > 0) & (ndimage.minimum_filter(masks, 3, axes=(1, 2)) != masks)
    picture[edge] = np.random.default_rng(0).integers(256, size=(int(masks.max()) + 1, 3))[masks[edge]]
    tifffile.imwrite(path, picture)


def scored(movie: Movie, truth: Any, model: Path, **options: Any) -> dict[str, Result]:
    results = {
        arm: jointtrack.track(movie, model, truth=truth, divisions=False, **options, **changes)
        for arm, changes in ARMS.items()
    }
    rows = {
        arm: {name: (result.scores or {})[name] for name in SCORES}
        | {"seconds": result.recorder.record()["seconds"]["total"]}
        for arm, result in results.items()
    }
    print(pd.DataFrame(rows).T.round(3).to_string())
    return results


def monolayer(work: Path, options: list[str]) -> None:
    model, (movie, truth) = trained(work / "monolayer", options), simulate("monolayer", seed=1)
    result = scored(movie, truth, model)["feedback"]
    exact = jointtrack.track(None, model, masks=np.stack(list(truth.markers.values())), divisions=False)
    print(pd.DataFrame({"found": described(result), "true masks": described(exact)}).round(2).to_string())
    save_overlay(work / "monolayer.tif", movie, result)


def psc(data: Path, work: Path, options: list[str], frames: int | None) -> None:
    root = data / "ctc" / "PhC-C2DL-PSC"
    model = trained(work / "psc", options, data={"root": root, "train": ["02"], "border": PSC_BORDER})
    movie = read_movie(root / "01")
    last = range(len(movie.frames))[-PSC_SCORED_FRAMES:]
    truth = read_truth(root / "01_GT").window(last)
    truth = replace(truth, gold=truth.silver)  # these frames have too few gold outlines
    scored(replace(movie, frames=movie.frames[last]), truth, model, border=PSC_BORDER)

    movie = read_movie(data / "psc-confluent")
    movie = replace(movie, frames=movie.frames[-frames:]) if frames else movie
    result = jointtrack.track(movie, model, divisions=False)
    print(pd.Series(described(result)).round(2).to_string())
    save_overlay(work / "psc-confluent.tif", movie, result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("options", nargs="*", metavar="key=value")
    parser.add_argument("--parts", nargs="+", choices=["monolayer", "psc"], default=["monolayer", "psc"])
    parser.add_argument("--frames", type=int, help="track only the last so many frames of psc-confluent")
    args = parser.parse_intermixed_args()
    if "monolayer" in args.parts:
        monolayer(args.work, args.options)
    if "psc" in args.parts:
        psc(args.data, args.work, args.options, args.frames)


if __name__ == "__main__":
    main()
