"""The bodies of track.py and train.py."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from jointtrack.cli import sweeps
from jointtrack.cli.console import console, exit_on_bad_input
from jointtrack.cli.outputs import folder_for_several
from jointtrack.config import explained
from jointtrack.core.errors import InputError
from jointtrack.core.imports import importing
from jointtrack.core.paths import CONF
from jointtrack.io.folder import finished_run


def _sweep_folder(output: Any, now: str) -> str:
    """Hydra writes to this folder before any job can check it."""
    if output is None:
        return f"multirun/{now}"
    if not isinstance(output, str):
        raise InputError(f"output must be text, but was read as {output!r}. Quote it twice: \"output='02'\".")
    folder = folder_for_several(output)
    if (folder / sweeps.TABLE).exists() and not (folder / "multirun.yaml").exists():
        raise InputError(f"{output} holds a {sweeps.TABLE} that a sweep would replace. Name a new folder.")
    return str(folder)


OmegaConf.register_new_resolver("sweep_folder", _sweep_folder, replace=True)
OmegaConf.register_new_resolver("movies", sweeps.movies, replace=True)
OmegaConf.register_new_resolver("movie_name", sweeps.name_of, replace=True)
OmegaConf.register_new_resolver("jobs_at_once", sweeps.jobs_at_once, replace=True)


def _is_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


@contextmanager
def _job(config: DictConfig) -> Iterator[dict[str, Any]]:
    """The config as plain data."""
    # Given the error, Hydra runs the other jobs and adds a line that names this one: of use only in a sweep.
    with nullcontext() if _is_sweep() else exit_on_bad_input():
        with explained():
            plain: Any = OmegaConf.to_container(config, resolve=True)
        with _in_sweep(plain) if _is_sweep() else nullcontext(plain) as job:
            yield job


@contextmanager
def _in_sweep(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each job writes to a subfolder of `output`, and may be in a process of its own."""
    folder, log = Path(HydraConfig.get().runtime.output_dir), logging.getLogger("jointtrack")
    if not log.handlers:
        log.setLevel(logging.INFO)
        log.addHandler(logging.StreamHandler(sys.stdout))
        log.propagate = False
    sweeps.restore_visible_gpus()
    if config.get("device") != "cpu" and (config.get("trainer") or {}).get("devices", 1) == 1:
        sweeps.take_gpu(folder.parent)
    yield config | {"output": str(folder)}
    sweeps.write_scores(folder.parent)


def _is_done(config: dict[str, Any], is_same: Callable[[dict[str, Any]], bool]) -> bool:
    """So that the same command takes up a sweep that was stopped."""
    earlier = finished_run(config["output"]) if _is_sweep() and not config.get("overwrite") else None
    if is_done := earlier is not None and is_same(earlier):
        print(f"{config['output']}: already done")
    return is_done


def track(config: DictConfig) -> None:
    with _job(config) as plain:
        with importing():
            from jointtrack import api
            from jointtrack.api.fingerprint import fingerprint
            from jointtrack.api.inputs import open_inputs
            from jointtrack.cli import batch, jobs

        if plain.pop("movies", None) is not None:
            name = sweeps.name_of(plain["input"])
            plain |= {key: plain[key].replace("{name}", name) for key in batch.PER_MOVIE if plain[key]}

        def is_same(earlier: dict[str, Any]) -> bool:
            opened = open_inputs(api.tracker(plain).check_tracking(plain))
            return earlier.get("fingerprint") == fingerprint(plain, opened)

        if not _is_done(plain, is_same):
            jobs.track(plain)


def train(config: DictConfig) -> None:
    started = time.monotonic()
    with _job(config) as plain:
        with importing():
            from jointtrack.cli import jobs

        if not _is_done(plain, lambda earlier: _within(plain, earlier.get("config"))):
            jobs.train(plain, started)


def _within(given: Any, recorded: Any) -> bool:
    """A record also holds the defaults that a config leaves out."""
    if isinstance(given, dict) and isinstance(recorded, dict):
        return all(_within(value, recorded.get(key)) for key, value in given.items())
    return given == recorded


def main(job: Callable[[DictConfig], None]) -> None:
    """Run a job under Hydra, with the config of the same name."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors, so that they can be put in one line
    sweeps.note_visible_gpus()
    with console(), explained():
        if unknown := get_args_parser().parse_known_args()[1]:  # Hydra would print its whole usage
            raise InputError(f"Unknown option {unknown[0]}. Write options as key=value; --help lists them.")
        hydra.main(str(CONF), job.__name__, version_base="1.3")(job)()
