"""Run by test_cuda.py with NUMBA_ENABLE_CUDASIM=1, which numba reads only when it is imported."""

import threading
from unittest.mock import patch

import numpy as np
import torch
from numba import cuda
from numba.cuda.simulator.kernel import BlockThread, _get_kernel_context

from jointtrack.detect.flood import flood, minima
from jointtrack.detect.forest import Forest
from jointtrack.detect.maps import Maps
from jointtrack.detect.outline import draw_cells
from jointtrack.detect.partition import partition
from jointtrack.joint.features import Appearance
from jointtrack.joint.graph import Graph
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.sampler.chain import Chain, Sites
from jointtrack.joint.sampler.records import Rule
from jointtrack.particles import links, model
from jointtrack.particles.decode import decode
from jointtrack.particles.points import Points
from jointtrack.particles.potentials import Problem
from jointtrack.particles.sampler import sample
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.sampling.kernel import Launcher


class Record:
    """Fields as attributes. The simulator's own arrays lack that inside a tuple, and for one named `size`."""

    def __init__(self, fields):
        self.__dict__["fields"] = fields

    def __getattr__(self, name):
        return self.fields[name]

    def __setattr__(self, name, value):
        self.fields[name] = value


class DeviceArray:
    """Memory that only a kernel may touch."""

    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __len__(self):
        return len(self._array)

    def __getitem__(self, index):
        if isinstance(index, slice):
            return DeviceArray(self._array[index])
        assert isinstance(threading.current_thread(), BlockThread), "The host reads a device array."
        item = self._array[index]
        return Record(item) if isinstance(item, np.void) else item

    def __setitem__(self, index, value):
        assert isinstance(threading.current_thread(), BlockThread), "The host writes a device array."
        self._array[index] = value

    def reshape(self, *shape):
        return DeviceArray(self._array.reshape(shape))

    def copy_to_host(self):
        return self._array.copy()


class StrictLauncher(Launcher):
    def run(self, kernel, count, *arguments):
        flat = [part for given in arguments for part in (given if isinstance(given, tuple) else [given])]
        assert not any(isinstance(part, np.ndarray) for part in flat), "A kernel is given a host array."
        super().run(kernel, count, *arguments)


def particle_outcomes(launcher):
    """Of two particles that pass close to each other."""
    frame, position = (
        np.array([0, 0, 1, 1, 2, 2]),
        np.array([[0, 0], [2, 1], [1, 0], [1, 2], [0, 1.2], [2, 2.1]]),
    )
    points = Points(np.arange(3), np.ones(2), frame, position, np.full(6, 0.1))
    parameters = model.Parameters(model.Motion.guess("auto", 1.5, 2, 2), 0.01, 0.02, 0.004)
    problem = Problem(points, parameters, links.Limits(1, None, 3), launcher)
    problem.weigh(model.Weights())
    problem.believe(1)
    samples = sample(problem, 6, 0, 0.5, np.random.default_rng(0))
    assert samples.std(axis=1).any()
    ends = np.stack([problem.links.source, problem.links.target])
    decoded = decode(frame, position / 2, ends, samples, launcher)
    return {"tally": problem.tally(), "samples": samples, "decoded": decoded}


def votes(launcher):
    """The forest's buffers stay on the host, so it is handed the launcher that their device would give."""
    trees, generator = Forest(features=3, classes=2, trees=2, depth=2), torch.Generator().manual_seed(0)
    trees.asked.random_(3, generator=generator)
    for values in (trees.limits, trees.leaves):
        values.uniform_(generator=generator)
    with patch("jointtrack.detect.forest.Launcher", lambda _: launcher):
        return trees(torch.rand(3, 130, generator=generator)).numpy()


def outcomes(launcher):
    """Of every kernel, on three frames of two overlapping discs."""
    t, y, x = np.indices((3, 10, 18))
    depth = np.maximum(4 - np.hypot(y - 4, x - 4 - t), 4 - np.hypot(y - 5, x - 11 - t)).clip(min=0)
    levels = [image.astype(np.uint8) for image in (255 * (depth > 0), 63 * depth, 128 + 9 * depth)]
    launcher = launcher.holding(levels)
    candidates = partition(Maps(*levels, spacing=(1.0, 1.0), truncation=4.0), 0.5, 8, launcher)
    problem = Graph(Appearance(candidates), Model.load(BUNDLED).potentials, Limits(2, 1, 3, 1, 1)).update()
    chain = Chain(problem, problem.empty_state(), Sites(4, 100, 3), np.random.default_rng(0), launcher)
    for rule in (Rule.PRESELECTED, Rule.PRESELECTED, Rule.EXACT):
        chain.sweep(rule, 1)
    assert chain.state.transitions.any()
    cells = np.flatnonzero(chain.state.cells)
    around = np.roll(np.arange(len(cells)), 2)[:, None]
    steps = flood(-depth[0], minima(-depth[0]), 2, (3, 40), launcher)
    return {
        **particle_outcomes(launcher),
        "votes": votes(launcher),
        **{f"flood {name}": steps[name] for name in steps.dtype.names},
        "masks": draw_cells(candidates, cells, around, (15, 27), 0.5, 1).paint(np.arange(9), launcher),
        **{name: candidates.sums[name] for name in candidates.sums.dtype.names},
        "energies": problem.transition_energy,
        "cells": chain.state.cells,
        "transitions": chain.state.transitions,
        "accepted": chain.accepted,
        "survey": chain.survey().changes.toarray(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)  # the simulator runs one kernel at a time
    cuda.to_device = lambda array: DeviceArray(array.copy())
    # The simulator supplies this only where `cuda` is a global, and the package imports it late.
    cuda.grid = lambda ndim: _get_kernel_context().grid(ndim)
    expected = outcomes(Launcher(torch.device("cpu")))
    for name, found in outcomes(StrictLauncher(torch.device("cuda"))).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-4, atol=1e-4, err_msg=name)
