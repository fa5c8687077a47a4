"""Train on one sequence of each Cell Tracking Challenge set, track the other, and print the docs' tables.

    python benchmarks/ctc.py DATA WORK [--sets NAME ...] [--jobs N] [--minutes N]

DATA holds the sets' folders. Models and results are kept in WORK, and what is there is not made again.
With --jobs, that many runs share the cores, so each trains for fewer steps.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

import jointtrack

ROOT = Path(__file__).parents[1]
# Each set's border, and the TRA and SEG of the thesis's Table 5.2.
SETS = {
    "PhC-C2DL-PSC": (25, 0.918, 0.719),
    "Fluo-N2DL-HeLa": (25, 0.980, 0.815),
    "Fluo-N2DH-SIM+": (0, 0.954, 0.782),
    "DIC-C2DH-HeLa": (50, 0.818, 0.720),
}
OTHER = {"01": "02", "02": "01"}


def official_scores(result: Path, truth: Path) -> dict[str, float]:
    from ctc_metrics import evaluate_sequence

    with contextlib.redirect_stdout(io.StringIO()):
        scores = evaluate_sequence(str(result / "ctc"), str(truth), ["TRA", "SEG", "CT", "BC"], threads=1)
    return {name: float(scores[name]) for name in ("TRA", "SEG", "AOGM", "CT", "BC(1)")}


def energy_gaps(movie: Path, model_file: Path) -> dict[str, float]:
    """In percent of the relaxation's bound: of the default search, and of one without motion."""
    import torch
    from relaxation import lower_bound

    from jointtrack import api
    from jointtrack.pipeline.cells import find_candidates

    model, launcher = api.Model.load(model_file), api.Launcher(torch.device("cpu"))
    settings = api.check(api.TrackSettings, api.compose("track"))
    candidates = find_candidates(model.detector, model.detector.maps(api.read_movie(movie)), launcher)
    tracker = api.Tracking(model, settings, launcher, api.Recorder()).tracker(candidates)
    mode = tracker.find_mode()
    still = replace(tracker.problem, motion=0 * tracker.problem.motion)
    still_mode = tracker.cool(still, mode, settings.tracker.feedback_cooling)
    bound = lower_bound(still)
    modes = {"gap %": mode, "gap % without motion": still_mode}
    return {name: 100 * (1 - still.table_energy(state) / bound) for name, state in modes.items()}


def run(data: Path, work: Path, name: str, trained: str, minutes: float) -> dict:
    folder, tracked = work / f"{name}-{trained}", data / name / OTHER[trained]

    def script(program: str, output: str, *options: str) -> dict:
        if not (folder / output).exists():
            command = [sys.executable, ROOT / program, f"output='{folder / output}'", *options]
            subprocess.run(command, check=True, stdout=sys.stderr)
        return json.loads((folder / output / "run.json").read_text())

    options = [
        "experiment=ctc",
        f"minutes={minutes}",
        f"data.root='{data / name}'",
        f"data.train=['{trained}']",
    ]
    training = script("train.py", "model", *options)
    options = [f"input='{tracked}'", f"model='{folder / 'model'}'", f"border={SETS[name][0]}"]
    tracking = script("track.py", "default", *options)
    script("track.py", "linked", *options, "feedback=false")
    return {
        "set": name,
        "tracked": tracked.name,
        "steps": training["training"]["detector_steps"],
        "training s": training["seconds"]["total"],
        "tracking s": tracking["seconds"]["total"],
        "network s": tracking["seconds"]["network"],
        "MB": tracking["peak_memory_mb"],
    }


def measure(data: Path, work: Path, name: str, trained: str) -> dict[str, float]:
    folder, tracked = work / f"{name}-{trained}", data / name / OTHER[trained]
    if not (saved := folder / "scores.json").exists():
        truth = tracked.with_name(f"{tracked.name}_GT")
        linked = {"AOGM, feedback=false": jointtrack.evaluate(folder / "linked", truth)["AOGM"]}
        gaps = energy_gaps(tracked, folder / "model")
        saved.write_text(json.dumps(official_scores(folder / "default", truth) | linked | gaps))
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10)
    args = parser.parse_args()
    cases = [(args.data, args.work, name, trained) for name in args.sets for trained in OTHER]
    threads = max((os.cpu_count() or 1) // args.jobs, 1)
    os.environ["OMP_NUM_THREADS"] = str(threads)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = list(pool.map(partial(run, minutes=args.minutes), *zip(*cases, strict=True)))
        scores = list(pool.map(measure, *zip(*cases, strict=True)))
    table = pd.DataFrame(runs).join(pd.DataFrame(scores))
    means = table.groupby("set")[["TRA", "SEG", "AOGM", "AOGM, feedback=false"]].mean()
    means[["thesis TRA", "thesis SEG"]] = [SETS[name][1:] for name in means.index]
    print(means.round(4).to_string(), table.round(3).to_string(index=False), sep="\n\n")


if __name__ == "__main__":
    main()
