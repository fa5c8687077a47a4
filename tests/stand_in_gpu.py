"""Run by test_cuda.py, in a process of its own: PyTorch cannot forget a device.

Whole runs on a device that computes on the CPU, but keeps its memory apart as a GPU does.
"""

import pickle
import tempfile
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from numba import cuda
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import jointtrack
from jointtrack.sampling.kernel import Kernel, Launcher
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.particles import Recording, simulate_particles

_setup_privateuseone_for_python_backend("far")
FAR, aten = torch.device("far:0"), torch.ops.aten


class FarTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=FAR, **layout)
        tensor.kept = values
        return tensor

    def tolist(self):
        return self.kept.tolist()

    def __deepcopy__(self, memo):
        copied = FarTensor(self.kept.clone())
        return torch.nn.Parameter(copied) if isinstance(self, torch.nn.Parameter) else copied

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return computed(operation, *args, **(kwargs or {}))


def computed(operation, *args, **kwargs):
    takes_host_indices = operation in (aten.index.Tensor, aten.index_put_.default)
    operands = tree_leaves((args[0], args[2:]) if takes_host_indices else (args, kwargs))
    is_mixed = any(leaf.is_cpu and leaf.ndim for leaf in operands if isinstance(leaf, torch.Tensor))
    assert not is_mixed or operation is aten.copy_.default, f"{operation} mixes devices"
    stays = (kwargs.get("device") or FAR).type == FAR.type
    kwargs |= {"device": "cpu"} if "device" in kwargs else {}
    plain, named = tree_map(lambda leaf: getattr(leaf, "kept", leaf), (args, kwargs))
    outcome = operation(*plain, **named)
    if operation.overloadpacket.__name__.endswith("_"):
        return args[0]
    return tree_map(lambda leaf: FarTensor(leaf) if stays and torch.is_tensor(leaf) else leaf, outcome)


class FarArray:
    """What the host may do with one of numba's device arrays."""

    def __init__(self, values):
        self.kept, self.shape = values, values.shape

    def __len__(self):
        return len(self.kept)

    def __getitem__(self, part):
        assert isinstance(part, slice), "The host reads a device array."
        return FarArray(self.kept[part])

    def reshape(self, *shape):
        return FarArray(self.kept.reshape(shape))

    def copy_to_host(self):
        return self.kept.copy()

    def __reduce__(self):
        raise AssertionError("A device array is pickled.")


def as_seen_by_a_kernel(given):
    assert not isinstance(given, np.ndarray), "A kernel is given a host array."
    if isinstance(given, tuple):
        return getattr(given, "_make", tuple)(map(as_seen_by_a_kernel, given))
    return getattr(given, "kept", given)


class FarKernel:
    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        assert all(type(size) is int for size in grid), "CUDA refuses NumPy's integers."
        return lambda count, arguments: self.kernel.for_cpu(0, count, as_seen_by_a_kernel(arguments))


def install(patch):
    library, run, tensor = torch.library.Library("aten", "IMPL"), Launcher.run, torch.tensor
    for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.start):
        library.impl(factory, partial(computed, factory), "PrivateUse1")
    torch.__future__.set_swap_module_params_on_conversion(True)
    as_cuda = SimpleNamespace(device=torch.device("cuda"))
    patch.setattr(torch, "tensor", lambda *args, device=None, **kwargs: tensor(*args, **kwargs).to(device))
    patch.setattr(cuda, "to_device", lambda array: FarArray(array.copy()))
    patch.setattr(Kernel, "for_cuda", property(FarKernel))
    patch.setattr(Launcher, "run", lambda it, *args: run(as_cuda if it.device == FAR else it, *args))
    patch.setattr("jointtrack.detect.lean.pays_off", lambda _: False)  # so that both round alike
    for system in ("joint", "conservation", "particles"):
        patch.setattr(f"jointtrack.api.{system}.choose_device", {"cuda": FAR, "cpu": torch.device("cpu")}.get)
    return library


def compare(movie, **options):
    far, near = (jointtrack.track(movie, device=device, **options) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(far)).table, near.table, atol=1e-3)
    if near.masks is not None:
        pins = [{"kind": "count", "count": 2, **near.table.loc[2, ["frame", "y", "x"]]}]
        np.testing.assert_array_equal(far.corrected(pins).masks, near.corrected(pins).masks)
    return far


if __name__ == "__main__":
    registered = install(pytest.MonkeyPatch())
    with pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2).to(FAR) + torch.ones(2)
    cells, truth = simulate("dividing_cell")
    with tempfile.TemporaryDirectory() as folder:
        compare(cells).save(f"{folder}/out")
    compare(cells.frames[:5], tracker="conservation")
    compare(cells.frames, masks=np.stack(list(truth.gold.values())), window=12, max_gap=0)
    spots, _ = simulate_particles("vesicle", Recording(density="high", frames=6, shape=(48, 48)))
    compare(spots, tracker="particles")
