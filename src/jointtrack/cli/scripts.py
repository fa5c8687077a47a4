"""The bodies of track.py and train.py."""

import os
import time
from collections.abc import Callable
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from jointtrack.cli.console import console
from jointtrack.config import CONF, explained

OmegaConf.register_new_resolver("sweep_folder", lambda output, now: output or f"multirun/{now}", replace=True)


def _plain(config: DictConfig) -> dict[str, Any]:
    """In a sweep, each job writes to a subfolder of `output`."""
    plain: Any = OmegaConf.to_container(config, resolve=True)
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        plain["output"] = HydraConfig.get().runtime.output_dir
    return plain


def track(config: DictConfig) -> None:
    from jointtrack.cli import jobs

    jobs.track(_plain(config))


def train(config: DictConfig) -> None:
    started = time.monotonic()
    from jointtrack.cli import jobs

    jobs.train(_plain(config), started)


def main(job: Callable[[DictConfig], None]) -> None:
    """Run a job under Hydra, with the config of the same name."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors, so that they can be put in one line
    with console(), explained():
        hydra.main(str(CONF), job.__name__, version_base="1.3")(job)()
