"""The bundled model, which has seen none of these movies, and training from three annotated frames.

python benchmarks/bundled.py DATA WORK [--parts pixels masks peers frames]
"""

import argparse
import itertools
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from cases import BORDERS, OTHER, Case, in_memory

import jointtrack
from jointtrack.analysis.scores import score
from jointtrack.core.geometry import ball_diameter, nearest_resize, regions
from jointtrack.detect.images import resize

NUCLEI = ("Fluo-N2DL-HeLa", "Fluo-N2DH-SIM+")
SCALES = (1, 0.5, 2)
REACHES = (0.35, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0, 4.5)  # in diameters
PEERS = {"byotrack": ("kalman", {"fill": 0.0}), "laptrack": ("lap", {})}


def dense_masks(case: Case) -> np.ndarray:
    """The set's own, with each frame's labels shuffled so that they tell nothing."""
    truth, rng = case.truth(), np.random.default_rng(0)
    frames = (truth.silver or truth.gold).values()
    return np.stack(
        [np.append(0, 1 + rng.permutation(int(mask.max()))).astype(np.uint16)[mask] for mask in frames]
    )


def peers(case: Case) -> dict[str, dict[str, float]]:
    """Each at the reach that is best on the scored movie itself, found by walking downhill from 1."""
    from contest import scored
    from peers.shared import Given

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
