"""One source for CPU threads and CUDA.

A kernel is a plain function `body(index, *arguments)` that is run for many indices at once. It and its
helpers allocate nothing and raise nothing, and take only numbers, arrays and records.
"""

import copy
import hashlib
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
import torch
from numba.extending import overload, register_jitable

from jointtrack.sampling.linking import HelperCompiler

F = TypeVar("F", bound=Callable[..., Any])

_THREADS_PER_BLOCK = 64
_CHUNKS_PER_THREAD = 16
_source_modules: set[str] = set()


def jitable(function: F, **options: Any) -> F:
    """Lets kernels call a function. Without reference counts, arrays are several times cheaper to pass."""
    _source_modules.update({function.__module__, __name__})
    options |= {"_nrt": False, "error_model": "numpy"}
    on_cpu: Any = {**options, "pipeline_class": HelperCompiler}
    overload(function, on_cpu, strict=False, target="cpu")(lambda *arguments: function)
    return register_jitable(**options)(function)


def inlined(function: F) -> F:
    """`jitable`, for a small function that would spend longer on receiving its arrays than on its work."""
    return jitable(function, forceinline=True)


def _digest(functions: Iterable[Callable[..., None]]) -> str:
    """Of the kernel sources in these functions' packages, since numba's cache watches only one file."""
    packages = [function.__module__.rpartition(".")[0] or function.__module__ for function in functions]
    names = sorted(name for name in _source_modules if name.startswith((*packages, __package__)))
    sources = b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in names)
    return hashlib.sha256(sources).hexdigest()[:16]


class Kernel:
    """Decorates a kernel's body. `borrowed` are the functions that it calls from other packages."""

    def __init__(self, body: Callable[..., None], borrowed: Iterable[Callable[..., None]] = ()) -> None:
        self.body, self.borrowed = jitable(body), tuple(borrowed)

    @cached_property
    def for_cpu(self) -> Callable[..., None]:
        body = self.body

        def run(start: int, stop: int, arguments: tuple) -> None:
            for index in range(start, stop):
                body(index, *arguments)

        run.__qualname__ = f"{body.__name__}_{_digest([body, *self.borrowed])}"
        return numba.njit(nogil=True, cache=True)(run)

    def cuda_source(self) -> Callable[..., None]:
        cuda: Any = import_module("numba.cuda")  # its type hints differ between numba and numba-cuda
        body = self.body

        def run(count: int, arguments: tuple) -> None:
            index = cuda.grid(1)
            if index < count:
                body(index, *arguments)

        return run

    @cached_property
    def for_cuda(self) -> Any:
        from numba import cuda

        # A short movie has few sites, which the user can do nothing about.
        warnings.filterwarnings("ignore", message=".*Grid size .* GPU under-utilization")
        return cuda.jit(self.cuda_source())


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


class Launcher:
    """Runs kernels on one device. On the CPU it uses as many threads as PyTorch does."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._held: list[tuple[np.ndarray, Any]] = []

    def holding(self, arrays: list[np.ndarray]) -> "Launcher":
        """One that sends these arrays to the device now, and never again. They must not change."""
        launcher = copy.copy(self)
        launcher._held = [(array, self.send(array.ravel())) for array in arrays if array.flags.c_contiguous]
        return launcher

    def put(self, array: np.ndarray) -> Any:
        """The array where kernels can reach it; on the CPU, the array itself."""
        for held, sent in self._held:
            if np.may_share_memory(array, held) and array.flags.c_contiguous:
                start = (array.ctypes.data - held.ctypes.data) // held.itemsize
                return sent[start : start + array.size].reshape(*array.shape)
        return self.send(array)

    def send(self, array: np.ndarray) -> Any:
        if self.device.type == "cpu":
            return np.ascontiguousarray(array)
        from numba import cuda

        return cuda.to_device(np.ascontiguousarray(array))

    def get(self, array: Any) -> np.ndarray:
        return array if self.device.type == "cpu" else array.copy_to_host()

    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        """Call the kernel's body for each index below `count`, in no particular order."""
        if count == 0:
            return
        if self.device.type == "cuda":
            kernel.for_cuda[-(-count // _THREADS_PER_BLOCK), _THREADS_PER_BLOCK](count, arguments)
            return
        compiled, threads = kernel.for_cpu, torch.get_num_threads()
        chunk = -(-count // (threads * _CHUNKS_PER_THREAD)) if threads > 1 else count
        starts = iter(range(0, count, chunk))

        def work() -> None:
            for start in starts:
                compiled(start, min(start + chunk, count), arguments)

        # Plain threads, unlike prange, balance uneven work, survive a fork and leave PyTorch's pool alone.
        helpers = [_pool(os.getpid(), threads).submit(work) for _ in range(min(threads, count) - 1)]
        work()
        for helper in helpers:
            helper.result()

    def collect(self, kernel: Kernel, count: int, record: np.dtype, *arguments: Any) -> np.ndarray:
        """The records of a kernel `body(index, *arguments, cursor, records)`, in the order of the indices.

        Given no room for records, the body leaves their number in `cursor[index]`. Otherwise it writes there.
        """
        cursor = self.put(np.zeros(count, np.int64))
        self.run(kernel, count, *arguments, cursor, self.put(np.zeros(0, record)))
        counts = self.get(cursor)
        records = self.put(np.zeros(counts.sum(), record))
        self.run(
            kernel, count if len(records) else 0, *arguments, self.put(counts.cumsum() - counts), records
        )
        return self.get(records)


HOST = Launcher(torch.device("cpu"))
