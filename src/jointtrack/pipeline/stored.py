"""A model's file: tensors and plain data, with the name of its system and that system's format number."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from jointtrack.core.errors import InputError

_USE = {"shape": "'jointtrack segment --model'"}


def model_file(path: str | Path) -> Path:
    """The file itself, or the one in a training run's folder."""
    path = Path(path).expanduser()
    path = path / "model.pt" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"The model {path} does not exist. Give a model.pt from training.")
    return path


@contextmanager
def _contents(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about foreign pickles, which are then refused
            stored = dict(torch.load(path, map_location="cpu", weights_only=True).items())
        yield {"system": "joint", **stored, "format": int(stored["format"])}
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"The model {path} cannot be read: {error.strerror}.") from error
    except Exception as error:  # unpickling a damaged file can raise anything
        raise InputError(f"{path} is not a whole jointtrack model. Give a model.pt from training.") from error


@contextmanager
def opened(path: str | Path, system: str, newest: int) -> Iterator[dict[str, Any]]:
    """What a file holds. Nothing in it is run, and an error in building from it means that it is damaged."""
    with _contents(path := model_file(path)) as stored:
        if (found := stored["system"]) != system:
            use = _USE.get(found, f"tracker={found}")
            raise InputError(f"{path} is a {found} model, not a {system} one. Use it with {use}.")
        if stored["format"] > newest:
            raise InputError(f"{path} has model format {stored['format']}. Upgrade jointtrack to open it.")
        yield stored


def system_of(path: str | Path) -> str:
    with _contents(model_file(path)) as stored:
        return str(stored["system"])
