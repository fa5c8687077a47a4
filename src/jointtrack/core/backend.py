"""Where arrays live: NumPy and SciPy on the CPU, CuPy on a GPU."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from jointtrack.core.errors import InputError


def choose_device(name: str) -> torch.device:
    """The device that `device=auto|cpu|cuda` stands for."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device={name} is unknown. Choose auto, cpu or cuda.")
    if name == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        obstacle = "PyTorch finds no CUDA device"
    elif not (find_spec("cupy") and find_spec("numba_cuda")):
        obstacle = "the cuda extra (CuPy and numba-cuda) is not installed"
    else:
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"device=cuda cannot be used: {obstacle}. Use device=cpu.")
    return torch.device("cpu")


def free_memory(device: torch.device) -> int | None:
    """The bytes that PyTorch can still use on a GPU, its own cache included. None on the host."""
    if device.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def release_memory() -> None:
    """glibc keeps what small arrays have freed, and cannot use it for large ones."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def mixed_precision(device: torch.device) -> AbstractContextManager:
    """For prediction, in this thread. float16 rounds a logit far less than storing it in a byte does."""
    return torch.autocast("cuda", torch.float16) if device.type == "cuda" else nullcontext()


@dataclass(frozen=True)
class Backend:
    """The array namespace and image operations of one device."""

    xp: Any
    ndimage: Any

    @classmethod
    def of(cls, device: torch.device) -> "Backend":
        arrays, images = ("cupy", "cupyx.scipy") if device.type == "cuda" else ("numpy", "scipy")
        return cls(import_module(arrays), import_module(f"{images}.ndimage"))


def to_host(array: Any) -> np.ndarray:
    """A NumPy array from an array of either namespace."""
    return torch.as_tensor(array).cpu().numpy()
