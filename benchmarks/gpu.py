"""Seconds per stage on a device, warm, and how well it agrees with the CPU.

python benchmarks/gpu.py [--device cuda] [--movie MOVIE --truth TRUTH --model MODEL] [--frames N]
                         [--tracker NAME] [--audit]

Without a movie it tracks simulated nuclei or spots. --audit needs no GPU: it gives the share of the CPU time
that would stay on the host, and the arrays that kernels would exchange with it.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter, process_time
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch

import jointtrack
from jointtrack.core.backend import choose_device
from jointtrack.detect.detector import Detector
from jointtrack.joint.potentials import Potentials
from jointtrack.pipeline.record import Recorder
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.particles import Recording, simulate_particles

ON_THE_DEVICE = [(Launcher, "run"), (Detector, "forward"), (Potentials, "forward")]


def timed(track: Callable[..., Any], device: str) -> dict[str, float]:
    """Each stage ends by fetching its result, so no work on a GPU is left pending."""
    start = perf_counter()
    track(device=device)
    cold = perf_counter() - start
    result = track(device=device)
    seconds = {name: spent for name, spent in result.recorder.seconds.items() if name != "score"}
    return seconds | {"total": sum(seconds.values()), "first call": cold} | _tra(result)


def _tra(result: Any) -> dict[str, float]:
    return {"TRA": result.scores["TRA"]} if "TRA" in (result.scores or {}) else {}


def audit(track: Callable[..., Any]) -> pd.DataFrame:
    """On one thread, so that CPU times add up."""
    tally: dict[str, Counter] = defaultdict(Counter)
    stages, plain_stage = [""], Recorder.stage

    @contextmanager
    def stage(recorder: Recorder, name: str) -> Iterator[None]:
        stages.append(name)
        start = process_time()
        with plain_stage(recorder, name):
            yield
        tally[stages.pop()]["seconds"] += process_time() - start

    def clocked(method: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            start, outcome = process_time(), method(*arguments)
            tally[stages[-1]]["device"] += process_time() - start
            return outcome

        return run

    def weighed(method: Callable[..., Any]) -> Callable[..., Any]:
        def copy(launcher: Launcher, array: Any) -> Any:
            tally[stages[-1]].update({"copies": 1, "MB": array.nbytes / 1e6})
            return method(launcher, array)

        return copy

    torch.set_num_threads(1)
    with ExitStack() as patches:
        patches.enter_context(patch.object(Recorder, "stage", stage))
        for owner, name in ON_THE_DEVICE:
            patches.enter_context(patch.object(owner, name, clocked(getattr(owner, name))))
        for name in ("send", "get"):
            patches.enter_context(patch.object(Launcher, name, weighed(getattr(Launcher, name))))
        track(device="cpu", truth=None)
    table = pd.DataFrame(tally).T.fillna(0).drop(index="", errors="ignore")
    table.loc["total"] = table.sum()
    percent = 100 / table.loc["total", "seconds"]
    shares = {"% device": percent * table["device"], "% host": percent * (table["seconds"] - table["device"])}
    return table.assign(**shares)[["seconds", *shares, "copies", "MB"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    for name in ("--movie", "--truth", "--model"):
        parser.add_argument(name)
    parser.add_argument("--frames", type=int, default=90, help="of the simulated movie")
    parser.add_argument("--tracker", default="joint")
    parser.add_argument("--audit", action="store_true")
    args = parser.parse_args()
    try:
        device = choose_device(args.device).type
    except jointtrack.InputError as error:
        parser.error(str(error))
    movie, truth = args.movie, args.truth
    if movie is None and args.tracker == "particles":
        movie, truth = simulate_particles("vesicle", Recording(frames=args.frames))
    elif movie is None:
        movie, truth = simulate(
            "cells", shape=(700, 1100), cells=250, division_rate=0.004, frames=args.frames
        )
    track = partial(jointtrack.track, movie, args.model, truth=truth, tracker=args.tracker)
    print(pd.DataFrame({name: timed(track, name) for name in sorted({"cpu", device})}).round(4), flush=True)
    if args.audit:
        print(audit(track).round(1))


if __name__ == "__main__":
    main()
