"""Train, run and score jointtrack and its peers on the Cell Tracking Challenge, and write the docs' tables.

    python benchmarks/ctc.py DATA WORK [--sets NAME ...] [--steps NAME ...] [--jobs N]

DATA holds the sets' folders. Each sequence is tracked with what was trained and tuned on the other. All that
is made stays in WORK and is not made again. To measure a change to the tracker, delete all but each case's
`detector`. With --jobs, that many cases share the cores, except while they are timed.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import report
from ablation import run_ablation, run_feedback
from cases import BORDERS, OTHER, Case
from contest import PEERS, run_ours, run_peer

ABLATED = "02"


def train_detector(case: Case, minutes: float) -> None:
    case.train("detector", "experiment=ctc", f"minutes={minutes}")


def train_model(case: Case) -> None:
    case.relearn("model", "experiment=ctc")
    case.masks()
    case.keep("model", case.model().record)


def time_all(case: Case) -> None:
    from speed import run_speed  # loads the peers, which would count as our memory

    run_speed(case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=BORDERS, default=list(BORDERS))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10, help="for each training run")
    parser.add_argument("--thesis-share", type=float, default=1, help="of our steps, for its network")
    parser.add_argument("--cap", type=int, default=900, help="seconds for a peer on one movie")
    names = ["detector", "model", "jointtrack", "feedback", *PEERS, "plain", "speed", "ablation"]
    parser.add_argument("--steps", nargs="*", choices=names, default=names)
    args = parser.parse_args()
    steps = {
        "detector": partial(train_detector, minutes=args.minutes),
        "model": train_model,
        "jointtrack": run_ours,
        "feedback": run_feedback,
        **{name: partial(run_peer, name=name, cap=args.cap) for name in [*PEERS, "plain"]},
        "speed": time_all,
        "ablation": partial(run_ablation, thesis_share=args.thesis_share),
    }
    cases = [Case(args.data, args.work, name, tracked) for name in BORDERS for tracked in OTHER]
    for name in args.steps:
        wanted = [case for case in cases if case.name in args.sets and case.result(name) is None]
        wanted = [case for case in wanted if name != "ablation" or case.tracked == ABLATED]
        jobs = 1 if name == "speed" else args.jobs
        os.environ.update(OMP_NUM_THREADS=str(max((os.cpu_count() or 1) // jobs, 1)), TQDM_DISABLE="1")
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            list(pool.map(steps[name], reversed(wanted)))  # the longest first
    report.write(cases)


if __name__ == "__main__":
    main()
