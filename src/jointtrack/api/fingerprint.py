"""Telling whether a run is the same as an earlier one."""

import hashlib
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jointtrack.io.movie import LazyMovie
from jointtrack.pipeline.model import BUNDLED, BUNDLED_LINKING
from jointtrack.pipeline.stored import model_file

_NO_SETTINGS = ("input", "masks", "truth", "pins", "model", "output", "overwrite")


def fingerprint(config: dict[str, Any], opened: Sequence[LazyMovie]) -> str:
    """Changes with the release, the settings, the model's bytes, and any input's header, size or date."""
    others = ("truth", "pins") if opened else ("input", "truth", "pins")
    paths = [path for movie in opened for path in movie.stored.files]
    paths += [Path(config[key]).expanduser() for key in others if config[key]]
    files = [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
    settings = {key: value for key, value in config.items() if key not in _NO_SETTINGS}
    dated = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    # OME-Zarr keeps these apart from the pixels.
    headers = [
        (movie.letters, movie.pixel_size, movie.frame_interval, movie.channel_names) for movie in opened
    ]
    text = json.dumps([version("jointtrack"), settings, dated, headers], sort_keys=True)
    models = [model_file(config["model"])] if config["model"] else [BUNDLED, BUNDLED_LINKING]
    return hashlib.sha256(text.encode() + b"".join(model.read_bytes() for model in models)).hexdigest()
