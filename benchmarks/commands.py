"""Time and memory of every command and API call, as a Markdown table. Needs Linux.

python benchmarks/commands.py WORK [PATTERN…]    # WORK keeps the inputs; patterns pick rows: '*train*'
python benchmarks/commands.py WORK --compiled    # with the kernels that numba already has

Each row has a process of its own, with one thread. It does its job twice on the small input and once on the
large, so that what only the first call pays shows as start-up.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from command_rows import ROWS

HEADER = ("Call", "Compiling", "Start-up", "Small", "Large", "Large, wall", "MB, small", "MB, large")


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mb: int


def cost_of(work: Callable[..., Any], *arguments: Any) -> tuple[Any, Cost]:
    """Finished child processes count too. The peak is that of the largest process so far."""

    def now() -> Cost:
        used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        cpu = sum(part.ru_utime + part.ru_stime for part in used)
        return Cost(cpu, time.perf_counter(), max(part.ru_maxrss for part in used) // 1024)

    before, outcome, after = now(), work(*arguments), now()
    return outcome, Cost(after.cpu - before.cpu, after.wall - before.wall, after.peak_mb)


def do_row(name: str, work: Path, scratch: Path) -> None:
    """In the row's own process."""
    costs, preparing = [], 0.0
    for turn, size in enumerate(["small", "small", "large"]):
        job, preparation = cost_of(ROWS[name], work / size, scratch / str(turn))
        costs.append(cost_of(job)[1])
        preparing += preparation.cpu
    (scratch / "costs.json").write_text(json.dumps([*costs[1:], preparing]))


def measure(name: str, work: Path, environment: dict[str, str]) -> tuple[float, Cost, Cost]:
    """The start-up, which includes Python's own start and exit, and the costs of both inputs."""
    with TemporaryDirectory(dir=work) as scratch:
        command = [sys.executable, __file__, work, "--row", name, "--scratch", scratch]
        done, whole = cost_of(
            lambda: subprocess.run(command, env=environment, capture_output=True, text=True)
        )
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr}")
        small, large, preparing = json.loads(Path(scratch, "costs.json").read_text())
    small, large = Cost(*small), Cost(*large)
    return whole.cpu - preparing - 2 * small.cpu - large.cpu, small, large


def print_table(names: list[str], work: Path, kernels: Path | None) -> None:
    """A row that adds to the folder of `kernels` is run again. What its start-up loses was compiling."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, Path(__file__).with_name("command_inputs.py"), work], check=True)
    environment |= {"NUMBA_CACHE_DIR": str(kernels)} if kernels else {}

    def compiled() -> set[Path]:
        return set(kernels.rglob("*.nbc")) if kernels else set()

    print("|", " | ".join(HEADER), "|\n|---" + "|--:" * (len(HEADER) - 1) + "|")
    for name in names:
        before, compiling = compiled(), ""
        start, small, large = measure(name, work, environment)
        if compiled() != before:
            first, (start, small, large) = start, measure(name, work, environment)
            compiling = f"{max(first - start, 0):.0f}"
        seconds = [f"{value:.2f}" for value in (start, small.cpu, large.cpu, large.wall)]
        print(f"| `{name}` |", " | ".join(map(str, [compiling, *seconds, small.peak_mb, large.peak_mb])), "|")
        sys.stdout.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--compiled", action="store_true")
    parser.add_argument("--row", help=argparse.SUPPRESS)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_intermixed_args()
    if args.row:
        do_row(args.row, args.work, args.scratch)
    elif chosen := [name for name in ROWS if any(fnmatch(name, pattern) for pattern in args.patterns)]:
        with TemporaryDirectory() as empty:
            print_table(chosen, args.work, None if args.compiled else Path(empty))
    else:
        parser.error(f"No row matches. The rows are: {', '.join(ROWS)}.")
