"""Seconds of jointtrack and the peers, taken in turn in one process that has the machine to itself."""

import copy
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np
import torch
from cases import Case
from contest import full_size, tracked_input
from peers import kalman, lap, plain
from peers.shared import Given

import jointtrack
from jointtrack.detect.detector import Detector

REPEATS = 2
WARM_UP_FRAMES = 4


def seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


@torch.no_grad()
def plain_seconds(case: Case, detector: Detector, frames: np.ndarray, given: Given) -> dict[str, float]:
    """The U-Net as PyTorch runs it by default, on whole frames, then the watershed and byotrack.

    The weights are for the working scale, so the watershed gets the maps from there, enlarged off the clock.
    """
    network = copy.deepcopy(detector).to(memory_format=torch.contiguous_format).eval()
    spent, masks, settings = {"network": 0.0, "watershed": 0.0}, [], case.result("plain")["settings"]
    for t, frame in enumerate(frames):
        start = perf_counter()
        image = torch.from_numpy(frame.astype(np.float32))
        network(((image - image.mean()) / image.std())[None, None])[0, 0].sigmoid()
        spent["network"] += perf_counter() - start
        maps = full_size(given.maps, t, frame.shape)
        start = perf_counter()
        masks.append(plain.watershed_masks(*maps, given.diameter, **settings).astype(np.uint16))
        spent["watershed"] += perf_counter() - start
    linked = kalman.link(replace(given, masks=np.stack(masks)), **case.result("byotrack")["settings"])
    return spent | {"byotrack": linked.seconds}


def run_speed(case: Case) -> None:
    """Linking is the least of a few turns. Pixels to result is run once, after a few frames to warm up."""
    model, frames, given = case.model(), case.movie().frames, tracked_input(case)
    linkers = {
        "jointtrack": lambda: seconds(lambda: jointtrack.track(None, model, given.masks, border=case.border)),
        "byotrack": lambda: kalman.link(given, **case.result("byotrack")["settings"]).seconds,
        "laptrack": lambda: lap.link(given, **case.result("laptrack")["settings"]).seconds,
    }
    turns = [{name: link() for name, link in linkers.items()} for _ in range(REPEATS)]
    linking = {name: min(turn[name] for turn in turns) for name in linkers}

    jointtrack.track(frames[-WARM_UP_FRAMES:], model, border=case.border)
    plain_seconds(case, model.detector, frames[:WARM_UP_FRAMES], given)
    start = perf_counter()
    stages = jointtrack.track(frames, model, border=case.border).recorder.seconds
    ours = perf_counter() - start
    theirs = plain_seconds(case, model.detector, frames, given)
    case.keep(
        "speed",
        {
            "linking": linking,
            "pixels": ours,
            "stages": stages,
            "plain": theirs,
            "threads": torch.get_num_threads(),
        },
    )
