"""What the jobs of a Hydra sweep share: the movies of a batch, the GPUs, and a table of scores."""

import glob
import itertools
import os
import platform
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.override_parser.types import Quote, QuotedString

from jointtrack.core.errors import InputError
from jointtrack.io.folder import RECORD, finished_run

TABLE = "scores.csv"
_VISIBLE, _VISIBLE_AT_START = "CUDA_VISIBLE_DEVICES", "JOINTTRACK_GPUS"
_CORES_PER_JOB = 4
_held: list[FileLock] = []  # a lock that is collected is released


def name_of(movie: str) -> str:
    from jointtrack.io.formats import movie_name

    return movie_name(movie)


def movies(pattern: Any) -> str:
    """The paths that match, as the choices of a sweep."""
    paths = sorted(glob.glob(str(Path(str(pattern)).expanduser())))  # noqa: PTH207, Path.glob needs a root
    if not paths:
        raise InputError(f"No movie matches movies={pattern}. Give a pattern such as 'plate/*.tif'.")
    name, count = Counter(name_of(path).casefold() for path in paths).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two movies have the same name, {name}, and would share a folder. Track them apart."
        )
    if odd := [path for path in paths if "${" in path]:
        raise InputError(f"Hydra would read the name {odd[0]} as a formula. Use 'jointtrack track' for it.")
    return ",".join(QuotedString(path, Quote.single).with_quotes() for path in paths)


def jobs_at_once() -> int:
    """One for each GPU, or for every few cores."""
    import joblib
    import torch

    return torch.cuda.device_count() or max(joblib.cpu_count() // _CORES_PER_JOB, 1)


def note_visible_gpus() -> None:
    """Before the launcher starts, since submitit's local executor hides all GPUs from its jobs."""
    os.environ[_VISIBLE_AT_START] = os.environ.get(_VISIBLE, "all")


def restore_visible_gpus() -> None:
    if os.environ.get("SUBMITIT_EXECUTOR") == "local" and os.environ.get(_VISIBLE) == "":
        os.environ[_VISIBLE] = os.environ.get(_VISIBLE_AT_START, "")
        if os.environ[_VISIBLE] == "all":
            del os.environ[_VISIBLE]


@cache
def take_gpu(sweep: Path) -> None:
    """Let this process see only one GPU: the next in turn among the sweep's processes on this machine.

    PyTorch, numba and CuPy each keep a current device for each thread, so only hiding the others is safe. It
    cannot be undone once CUDA has started, which is why turns go to processes, and not to job numbers.
    """
    import torch

    if (count := torch.cuda.device_count()) < 2:
        return
    names = os.environ[_VISIBLE].split(",") if _VISIBLE in os.environ else list(map(str, range(count)))
    (sweep / ".gpus").mkdir(exist_ok=True)
    for turn in itertools.count():
        with suppress(Timeout):
            (lock := FileLock(sweep / ".gpus" / f"{platform.node()}-{turn}")).acquire(blocking=False)
            _held.append(lock)
            os.environ[_VISIBLE] = names[turn % count]
            return


def write_scores(sweep: Path) -> None:
    """A row for each finished job: the options in which the jobs differ, its scores and its seconds."""
    from jointtrack.io.sheet import write_sheet

    partial = sweep / f".{TABLE}.{platform.node()}-{os.getpid()}"
    written: list[Path] = []
    # Another job may finish meanwhile, and its fuller table must not be the one that is lost.
    while (found := _results(sweep)) != written:
        write_sheet(partial, _table({job.name: record for job in found if (record := finished_run(job))}))
        partial.replace(sweep / TABLE)
        written = found


def _results(sweep: Path) -> list[Path]:
    return sorted(path.parent for path in sweep.glob(f"*/{RECORD}") if path.parent.suffix != ".partial")


def _table(records: dict[str, dict[str, Any]]) -> Any:
    import pandas as pd

    jobs = sorted(records, key=lambda job: (job.isdigit() and len(job), job))
    runs = [records[job] for job in jobs]
    options = pd.json_normalize([run.get("config", {}) for run in runs])
    options = options.drop(columns=["output", "overwrite"], errors="ignore")
    differ = [name for name in options if len(set(map(str, options[name]))) > 1]
    scores = pd.DataFrame([run.get("scores") or run.get("training", {}).get("held_back", {}) for run in runs])
    table = pd.concat([pd.DataFrame({"job": jobs}), options[differ], scores], axis=1)
    return table.assign(seconds=[run.get("seconds", {}).get("total") for run in runs])
