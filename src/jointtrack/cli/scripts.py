"""The bodies of track.py and train.py."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from jointtrack.cli.console import console, exit_on_bad_input
from jointtrack.cli.outputs import folder_for_several
from jointtrack.config import CONF, explained
from jointtrack.core.errors import InputError


def _sweep_folder(output: Any, now: str) -> str:
    """Hydra writes to this folder before any job can check it."""
    if output is None:
        return f"multirun/{now}"
    if not isinstance(output, str):
        raise InputError(f"output must be text, but was read as {output!r}. Quote it twice: \"output='02'\".")
    return str(folder_for_several(output))


OmegaConf.register_new_resolver("sweep_folder", _sweep_folder, replace=True)


@contextmanager
def _job(config: DictConfig) -> Iterator[dict[str, Any]]:
    """The config as plain data. In a sweep, each job writes to a subfolder of `output`."""
    is_sweep = HydraConfig.get().mode == RunMode.MULTIRUN
    # Given the error, Hydra runs the other jobs and adds a line that names this one: of use only in a sweep.
    with nullcontext() if is_sweep else exit_on_bad_input():
        with explained():
            plain: Any = OmegaConf.to_container(config, resolve=True)
        yield {**plain, "output": HydraConfig.get().runtime.output_dir} if is_sweep else plain


def track(config: DictConfig) -> None:
    with _job(config) as plain:
        from jointtrack.cli import jobs

        jobs.track(plain)


def train(config: DictConfig) -> None:
    started = time.monotonic()
    with _job(config) as plain:
        from jointtrack.cli import jobs

        jobs.train(plain, started)


def main(job: Callable[[DictConfig], None]) -> None:
    """Run a job under Hydra, with the config of the same name."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors, so that they can be put in one line
    with console(), explained():
        if unknown := get_args_parser().parse_known_args()[1]:  # Hydra would print its whole usage
            raise InputError(f"Unknown option {unknown[0]}. Write options as key=value; --help lists them.")
        hydra.main(str(CONF), job.__name__, version_base="1.3")(job)()
