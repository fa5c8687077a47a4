"""A model's file: tensors and plain data, with the name of its system and that system's format number."""

import io
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from jointtrack.core.errors import InputError
from jointtrack.io.folder import MODEL, refuse_unfinished, write_file

Module = TypeVar("Module", bound=torch.nn.Module)

_USE = {
    **{name: f"tracker={name}" for name in ("joint", "particles", "conservation")},
    "shape": "'jointtrack segment --model'",
}
_SPARE_VALUES = 2**26  # for what a module makes and does not store


def model_file(path: str | Path) -> Path:
    """The file itself, or the one in a training run's folder."""
    path = Path(path).expanduser()
    refuse_unfinished(path)
    path = path / MODEL if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"The model {path} does not exist. Give a model.pt from training.")
    return path


def write_tensors(path: str | Path, stored: dict[str, Any]) -> None:
    torch.save(stored, contents := io.BytesIO())
    write_file(path, contents.getvalue())


def read_tensors(path: Path) -> dict[str, Any]:
    """Nothing in the file is run. PyTorch checks neither the sizes that it claims nor its checksums."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > path.stat().st_size or archive.testzip():
            raise ValueError("The archive is damaged.")
    with warnings.catch_warnings(action="ignore"):  # about foreign pickles, which are then refused
        return dict(torch.load(path, map_location="cpu", weights_only=True).items())


class _Allowance(TorchFunctionMode):
    """Refuses to make more than so many values in all."""

    def __init__(self, values: int) -> None:
        self.values = values

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.empty, torch.zeros, torch.ones, torch.full) and args:
            self.values -= math.prod(args if isinstance(args[0], int) else args[0])
            if self.values < 0:
                raise ValueError("The settings claim more weights than there are.")
        return function(*args, **(kwargs or {}))


def restored(build: Callable[[], Module], weights: dict[str, torch.Tensor]) -> Module:
    """A module with stored weights. Stored settings cannot make it much larger than those."""
    held = sum(min(weight.numel(), weight.untyped_storage().nbytes()) for weight in weights.values())
    with torch.random.fork_rng([]), _Allowance(2 * held + _SPARE_VALUES):
        module = build()
    module.load_state_dict(weights)
    return module


@contextmanager
def _contents(path: Path) -> Iterator[dict[str, Any]]:
    try:
        stored = {"system": "joint", **read_tensors(path)}
        if stored["system"] not in _USE:
            raise InputError("It is of an unknown kind. Upgrade jointtrack to open it.")
        yield {**stored, "format": int(stored["format"])}
    except InputError as error:
        raise InputError(f"The model {path} cannot be used. {error}") from error
    except PermissionError as error:
        raise InputError(f"The model {path} cannot be read: {error.strerror}.") from error
    except Exception as error:  # unpickling a damaged file can raise anything
        raise InputError(f"{path} is not a whole jointtrack model. Give a model.pt from training.") from error


@contextmanager
def opened(path: str | Path, system: str, newest: int) -> Iterator[dict[str, Any]]:
    """What a file holds. Nothing in it is run, and an error in building from it means that it is damaged."""
    with _contents(model_file(path)) as stored:
        if (found := stored["system"]) != system:
            raise InputError(f"It is a {found} model, not a {system} one. Use it with {_USE[found]}.")
        if stored["format"] > newest:
            raise InputError(f"It has model format {stored['format']}. Upgrade jointtrack to open it.")
        yield stored


def system_of(path: str | Path) -> str:
    with _contents(model_file(path)) as stored:
        return str(stored["system"])
