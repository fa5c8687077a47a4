"""The bundled model, which has seen none of these movies, and training from three labelled frames.

python benchmarks/bundled.py DATA WORK [--parts pixels masks frames]
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from cases import BORDERS, OTHER, Case, in_memory
from contest import scored
from peers.shared import Given, with_ctc_labels

import jointtrack
from jointtrack.analysis.scores import score
from jointtrack.core.geometry import ball_diameter, nearest_resize, regions
from jointtrack.detect.images import resize

NUCLEI = ("Fluo-N2DL-HeLa", "Fluo-N2DH-SIM+")
REACHES = (0.35, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 4.5)  # in diameters
PEERS = {"byotrack": ("kalman", {"fill": 0.0}), "laptrack": ("lap", {})}
SHOWN = ("TRA", "SEG", "AOGM", "CT", "BC(1)")


def cached(case: Case, name: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    case.folder.mkdir(parents=True, exist_ok=True)
    if case.result(name) is None:
        case.keep(name, measure())
    return case.result(name)


def scaled(case: Case, scale: float) -> dict[str, float]:
    """With no setting but the border. The truth is scaled with the movie."""
    frames, truth = case.movie().frames, case.truth()
    shape = tuple(round(scale * side) for side in frames.shape[1:])
    frames = np.stack([resize(torch.from_numpy(frame.astype(np.float32)), shape).numpy() for frame in frames])
    result = jointtrack.track(frames, border=round(scale * case.border))
    # Scored at the truth's own size, where no marker is lost to resampling.
    masks = np.stack([nearest_resize(mask, truth.markers[0].shape) for mask in result.masks])
    kept = np.concatenate(
        [np.isin(result.lineage.label[result.lineage.frame == t], mask) for t, mask in enumerate(masks)]
    )
    linked = with_ctc_labels(masks, result.lineage.select(kept), 0)
    return score(linked.masks, linked.lineage, truth) | {
        "diameter": result.recorder.notes["cell_diameter_px"]
    }


def pixels(case: Case) -> list[dict[str, Any]]:
    rows = []
    for scale in (1, 0.5, 2) if case.name in NUCLEI else ():
        found = cached(case, f"scale-{scale}", lambda scale=scale: scaled(case, scale))
        rows.append({"scale": scale} | {name: found[name] for name in ("diameter", *SHOWN)})
    return rows


def dense_masks(case: Case) -> np.ndarray:
    """The set's own, with each frame's labels shuffled so that they tell nothing."""
    truth, rng = case.truth(), np.random.default_rng(0)
    frames = (truth.silver or truth.gold).values()
    return np.stack(
        [np.append(0, 1 + rng.permutation(int(mask.max()))).astype(np.uint16)[mask] for mask in frames]
    )


def peers(case: Case) -> dict[str, dict[str, float]]:
    """Each at the reach that is best on the scored movie itself, found by walking downhill from 1."""
    masks, truth, found = dense_masks(case), in_memory(case.truth()), {}
    diameter = float(np.median(np.concatenate([ball_diameter(regions(mask)[1], 2) for mask in masks[::10]])))
    given = Given(masks, None, diameter)
    for name, (module, fixed) in PEERS.items():
        link, tried = import_module(f"peers.{module}").link, {}
        best = REACHES.index(1.0)
        while untried := [i for i in (best, best - 1, best + 1) if 0 <= i < len(REACHES) and i not in tried]:
            for i in untried:
                reach = {"reach": REACHES[i]} | ({"split_reach": REACHES[i]} if name == "laptrack" else {})
                tried[i] = scored(link(given, **fixed, **reach), truth, case.border) | reach
            best = min(tried, key=lambda i: tried[i]["AOGM"])
        found[name] = tried[best]
    return found


def masks(case: Case) -> list[dict[str, Any]]:
    def ours(movie: Any) -> dict[str, float]:
        return jointtrack.track(movie, masks=dense_masks(case), truth=case.truth(), border=case.border).scores

    found = {
        "masks alone": cached(case, "masks", lambda: ours(None)),
        "with the movie": cached(case, "masks-movie", lambda: ours(case.movie())),
        **cached(case, "peers", lambda: peers(case)),
    }
    theirs = sum(
        weight * found["laptrack"][f"AOGM_{kind}"] for kind, weight in [("NS", 5), ("FN", 10), ("FP", 1)]
    )
    return [{"in the masks": theirs} | {name: scores["AOGM"] for name, scores in found.items()}]


def from_three_frames(case: Case, share: float, **budget: Any) -> dict[str, float]:
    """Labelled in the other sequence. A share of the cells keep their outlines."""
    movie, truth, rng = (
        case.movie(OTHER[case.tracked]),
        case.truth(OTHER[case.tracked]),
        np.random.default_rng(0),
    )
    dense = truth.silver or truth.gold
    labels = {t: dense[t] for t in (len(dense) * np.array([1, 3, 5]) // 6).tolist()}
    labels = {t: mask * (rng.random(int(mask.max()) + 1) < share)[mask] for t, mask in labels.items()}
    model = jointtrack.train(movie, labels=labels, **budget)
    return jointtrack.track(case.movie(), model, truth=case.truth(), border=case.border).scores | model.record


def frames(case: Case, **budget: Any) -> list[dict[str, Any]]:
    rows = []
    for share in (1, 0.33) if case.tracked == "02" else ():
        found = cached(case, f"frames-{share}", lambda share=share: from_three_frames(case, share, **budget))
        rows.append({"share": share} | {name: found[name] for name in ("detector_steps", *SHOWN)})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", default=["pixels", "masks", "frames"])
    parser.add_argument("--steps", type=int, help="of training from three frames, in place of five minutes")
    args = parser.parse_args()
    parts = {"pixels": pixels, "masks": masks, "frames": partial(frames, minutes=5, steps=args.steps)}
    cases = [Case(args.data, args.work, name, sequence) for name in BORDERS for sequence in OTHER]
    for part in args.parts:
        rows = [
            {"set": case.name, "sequence": case.tracked} | row for case in cases for row in parts[part](case)
        ]
        print(pd.DataFrame(rows).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
