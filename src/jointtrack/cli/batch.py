"""Many movies in one command: check them all, skip what is done, and let no failure cost the rest."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jointtrack import api
from jointtrack.api.fingerprint import fingerprint
from jointtrack.api.inputs import open_inputs
from jointtrack.cli import jobs
from jointtrack.cli.console import report
from jointtrack.cli.outputs import folder_for_several
from jointtrack.core.backend import choose_device
from jointtrack.core.errors import InputError
from jointtrack.core.progress import progress
from jointtrack.io.folder import check_output, finished_run
from jointtrack.io.formats import choose_position, is_table, movie_name, positions
from jointtrack.io.movie import open_movie
from jointtrack.pipeline.stored import system_of

PER_MOVIE = ("masks", "truth", "pins")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    name: str
    config: dict[str, Any]


def track_all(movies: Sequence[str | None], config: dict[str, Any]) -> bool:
    """Whether all went well. One movie goes to `output`, and each of several to a folder in it."""
    api.tracker(config).check_tracking(config)
    planned = [job for movie in movies or [None] for job in _jobs(movie, config)]
    if len(planned) == 1:
        jobs.track(planned[0].config)
        return True
    _check_together(planned, config, len(movies))
    parent, started = folder_for_several(config["output"]), time.monotonic()
    planned = [Job(job.name, {**job.config, "output": str(parent / job.name)}) for job in planned]
    failed: list[str] = []
    warned: list[str] = []
    checked = [(job, _attempt(_is_due, job, failed)) for job in progress(planned, "check")]
    due = [job for job, is_due in checked if is_due]
    skipped = len(planned) - len(due) - len(failed)
    for number, job in enumerate(progress(due, "movies"), 1):
        log.info("%s (%d of %d)", job.name, number, len(due))
        if _attempt(lambda job: bool(jobs.track(job.config)), job, failed):
            warned.append(job.name)
    print(
        f"{len(planned) - skipped - len(failed)} tracked, {skipped} already done, {len(failed)} failed"
        + (f" ({', '.join(failed)})" if failed else "")
        + f", in {time.monotonic() - started:.0f} s"
    )
    if warned:
        print(f"{len(warned)} with warnings, which are in their run.json: {', '.join(warned)}")
    return not failed


def _jobs(movie: str | None, config: dict[str, Any]) -> Iterator[Job]:
    """A job for each position of the movie, or of the masks if there is no movie."""
    source, position = movie or config["masks"], config["position"]
    try:
        names = [""] if is_table(source) else list(positions(source, labels=movie is None))
        names = names if position is None else [choose_position(names, position, source)]
    except InputError:
        names = [""]  # Its job meets the fault again, and reports it.
    for each in names:
        name = movie_name(source, each)
        paths = {key: config[key] and config[key].replace("{name}", name) for key in PER_MOVIE}
        yield Job(name, {**config, **paths, "input": movie, "position": each or position})


def _check_together(planned: list[Job], config: dict[str, Any], movies: int) -> None:
    """Say once what is wrong for all."""
    counts = Counter(job.name.casefold() for job in planned)
    if twice := [job.name for job in planned if counts[job.name.casefold()] > 1]:
        raise InputError(
            f"Two movies have the same name, {twice[0]}, and would share a folder. Track them apart."
        )
    if movies > 1 and all(map(_is_one_frame, planned)):
        raise InputError(
            f"Each of these {movies} files holds one frame. If they are one movie, give their folder, or "
            "put the pattern in quotes."
        )
    shared = [key for key in PER_MOVIE if config[key] and "{name}" not in config[key]]
    if "masks" in shared and movies <= 1 and "" not in positions(config["masks"], labels=True):
        shared.remove("masks")  # They have a position for each of the movie's.
    if shared:
        raise InputError(f"With several movies, --{shared[0]} needs {{name}}, as in 'folder/{{name}}.tif'.")
    if config["model"] is not None:
        system_of(config["model"])
    choose_device(config["device"])


def _is_one_frame(job: Job) -> bool:
    with suppress(InputError):
        return open_movie(job.config["input"], job.config["axes"], job.config["channel"]).shape[0] == 1
    return False


def _is_due(job: Job) -> bool:
    """False if the job is done. Raises what would stop it, as far as the headers tell."""
    settings = api.tracker(job.config).check_tracking(job.config)
    opened = open_inputs(settings)
    earlier = finished_run(settings.output)
    if earlier and not settings.overwrite:
        if earlier.get("fingerprint") == fingerprint(job.config, opened):
            return False
        raise InputError(
            f"{settings.output} holds a result of other input, model or settings. Name a new folder, or "
            "pass overwrite=true."
        )
    check_output(settings.output, settings.overwrite)
    return True


def _attempt(step: Callable[[Job], bool | None], job: Job, failed: list[str]) -> bool | None:
    try:
        return step(job)
    except Exception as error:  # also a fault of ours, or a movie too large for the memory
        log.debug("%s failed", job.name, exc_info=True)
        known = isinstance(error, InputError | OSError)
        report(
            f"{job.name}: {error}" if known else f"{job.name}: {error!r}. Track it alone for the traceback."
        )
        failed.append(job.name)
        return None
