"""What can be known about `device=cuda` without a GPU, and then the tests that need one."""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from numba import cuda
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import jointtrack
from jointtrack.config import check, compose
from jointtrack.core.movie import Movie
from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.detect.filters import responses
from jointtrack.detect.forest import Forest
from jointtrack.detect.given import given_candidates
from jointtrack.detect.images import Brightness, brightness_levels
from jointtrack.detect.watershed import build_detector
from jointtrack.io.ctc import write_sequence
from jointtrack.joint.features import Appearance
from jointtrack.joint.potentials import ALONE, CUTS, KINDS, Potentials
from jointtrack.particles.network import SpotNetwork
from jointtrack.particles.significance import correlate, smooth
from jointtrack.pipeline.model import BUNDLED
from jointtrack.sampling.kernel import Kernel, Launcher
from jointtrack.shape.prior import ShapePrior
from jointtrack.shape.sampler import gibbs, sample
from jointtrack.shape.segmentation import segment
from jointtrack.simulate.cells import simulate
from jointtrack.simulate.particles import Recording, simulate_particles
from jointtrack.training.detector import detector_losses, overlay
from jointtrack.training.loss_decrease import expected_gain
from jointtrack.training.settings import TrainingSettings

MODULES = [import_module(found.name) for found in pkgutil.walk_packages(jointtrack.__path__, "jointtrack.")]
KERNELS = {
    f"{item.body.__module__}.{item.body.__name__}": item
    for module in MODULES
    for item in vars(module).values()
    if isinstance(item, Kernel)
}
META = torch.device("meta")


@pytest.fixture(scope="module")
def launches(scene):
    """For each kernel, the argument types that tracking launches it with."""
    types, run = {}, Launcher.run

    def record(launcher, kernel, count, *arguments):
        types.setdefault(kernel, set()).add(numba.typeof((count, arguments)))
        run(launcher, kernel, count, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Launcher, "run", record)
        jointtrack.track(scene[0], device="cpu")
        flooding = {"dark": False, "smoothing": 0.1, "smallest": 0.3, "largest": 2, "streak": 20}
        watershed = build_detector(DetectorSettings("watershed", flooding, 2, 20, 20, 0.4, 0.25, 0.4))
        watershed.candidates(watershed.maps(scene[0], range(2)), Launcher(torch.device("cpu")))
        Forest(features=1, classes=2, trees=1, depth=1)(torch.zeros(1, 1))
        spots, _ = simulate_particles("vesicle", Recording(density="high", frames=6, shape=(48, 48)))
        jointtrack.track(spots, tracker="particles", device="cpu")
    return types


@pytest.fixture
def hopper(monkeypatch):
    """The compiler that `device=cuda` uses. The one within numba 0.68 cannot compile `min` or `max`."""
    if not (find_spec("numba_cuda") and import_module("numba.cuda.cudadrv.nvvm").is_available()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs numba-cuda and NVVM: install the ptx extra")
    device = SimpleNamespace(compute_capability=(9, 0))  # helpers are compiled for the present device
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)


def test_tracking_launches_every_kernel(launches):
    assert set(launches) == set(KERNELS.values()) != set()


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_compiles_to_ptx(name, launches, hopper):
    for types in launches[KERNELS[name]]:
        ptx, _ = cuda.compile_ptx(KERNELS[name].cuda_source(), tuple(types), cc=(9, 0))

        assert ".target sm_90" in ptx and ".entry" in ptx
        assert ".extern .func" not in ptx  # such as a helper of numba's that only the CPU has


def test_simulated_device_agrees_with_the_cpu():
    script, env = Path(__file__).with_name("cuda_simulation.py"), os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}

    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True, timeout=600)

    assert done.returncode == 0, done.stderr


def test_whole_runs_keep_the_memory_of_host_and_device_apart():
    script = Path(__file__).with_name("stand_in_gpu.py")

    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)

    assert done.returncode == 0, done.stderr


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would. Meta tensors by themselves let some mixtures pass."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        devices = {tensor.device for tensor in tensors if tensor.ndim or tensor.is_meta}
        assert len(devices) < 2 or operation is torch.ops.aten.copy_.default, f"{operation} mixes devices"
        return operation(*args, **(kwargs or {}))


def training_settings(*overrides):
    return check(TrainingSettings, compose("train", overrides))


def meta_detector(network, ndim):
    options = training_settings(f"detector={network}").detector.options
    return Detector(DetectorSettings(network, options, ndim, 8, 8, 0.4, 0.25, 0.4)).to(META)


def test_a_stray_host_tensor_is_noticed():
    with pytest.raises(AssertionError, match="mixes devices"), OneDevice():
        torch.zeros(3, device=META).index_add(0, torch.arange(3), torch.zeros(3, device=META))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("network", ["unet", "multiresolution", "window"])
def test_a_training_step_of_the_detector_stays_on_its_device(network, ndim):
    detector, augment = meta_detector(network, ndim), training_settings().detector.augmentation
    crops = torch.empty(2, 4, *[40] * ndim, dtype=torch.half, device=META)

    with OneDevice():
        batch = augment(crops, (32,) * ndim, progress=0)
        output = detector(batch[:, :1])
        detector_losses(output, batch)["loss"].backward()
        picture = overlay(batch[0, 0], *output[0])

    assert picture.is_meta and all(weight.grad.is_meta for weight in detector.parameters())


@pytest.mark.parametrize("shape", [(70, 20), (70, 10, 20)])
@pytest.mark.parametrize("network", ["unet", "multiresolution", "window"])
def test_tiled_inference_stays_on_its_device(network, shape):
    detector = meta_detector(network, len(shape)).eval()

    with OneDevice(), torch.no_grad():
        image = Brightness(np.ones((1, *[30] * len(shape)))).frame(0, shape, META)
        output, levels = detector.tiled(image, tile_pixels=100), brightness_levels(image)

    assert output.is_meta and levels.is_meta and output.shape == (2, *shape)


@pytest.mark.parametrize("learner", ["gaussian", "neural"])
def test_potentials_and_their_gain_stay_on_their_device(learner, scene, cpu):
    potentials = Potentials(training_settings(f"learner={learner}").learner.potentials).to(META)
    masks = Movie(np.stack(list(scene[1].markers.values())))
    appearance, ids = Appearance(given_candidates(masks, scene[0], cpu)[0]), np.array([[0, 3, 4], [1, 4, 5]])

    with OneDevice():
        parts = [potentials(kind, potentials.evidence(kind, appearance, ids)) for kind in KINDS]
        energy = torch.cat([*parts, potentials.motion_weights()])
        step = torch.zeros_like(energy, dtype=torch.long)
        expected_gain(energy, torch.ones_like(energy), step, 1).sum().backward()

    assert all(
        weight.grad.is_meta
        for name, weight in potentials.named_parameters()
        if not any(cut in name for cut in (*CUTS, ALONE))
    )


@pytest.mark.parametrize("shape", [(2, 21, 18), (2, 5, 21, 18)])
def test_score_maps_of_spots_stay_on_their_device(shape):
    network, frames = SpotNetwork(len(shape) - 1, [4, 4]).to(META), torch.empty(shape, device=META)

    with OneDevice():
        ratios = network(correlate(smooth(frames, 2.0), [1.0] * network.ndim))

    assert ratios.is_meta and ratios.shape == shape


@pytest.mark.parametrize("shape", [(21, 18), (6, 21, 18)])
def test_the_pixel_forests_filters_stay_on_their_device(shape):
    with OneDevice():
        found = responses(torch.empty(shape, device=META), [0.1, 0.3], [0.1] * len(shape))

    assert found.is_meta and found.shape[-len(shape) :] == shape


@pytest.mark.parametrize(("grid", "atlases"), [((8, 8), 2), ((8, 8), 0), ((4, 6, 6), 0)])
def test_the_shape_prior_samples_and_learns_on_its_device(grid, atlases):
    prior = ShapePrior(3, 4, [3] * len(grid), atlases, grid).to(META)

    with OneDevice():
        labels = sample(prior, 2, grid, sweeps=1)
        marginals = gibbs(prior, labels, 1, torch.empty(2, 3, *grid, device=META), counted=1).marginals
        (
            prior.pseudolikelihood(labels, prior.draw_hidden(labels)) + prior.log_weight(labels)
        ).sum().backward()

    assert marginals.is_meta and prior.fields.grad.is_meta


def test_the_lean_network_takes_a_batch_on_its_device():
    fast = meta_detector("unet", 2).lean()

    with OneDevice(), torch.no_grad():
        assert fast(torch.empty(3, 1, 40, 50, device=META)).shape == (3, 2, 40, 50)


def test_batches_and_tiles_follow_the_free_memory(scene, monkeypatch):
    detector, shapes = jointtrack.Model.load(BUNDLED).detector, []
    movie = Movie(np.tile(scene[0].frames, (1, 2, 2)))
    monkeypatch.setattr("jointtrack.detect.lean.pays_off", lambda _: False)  # as on a GPU
    detector.register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape))

    def maps(free):
        monkeypatch.setattr("jointtrack.detect.detector.free_memory", lambda _: free)
        shapes.clear()
        return np.stack(detector.maps(movie, range(1, 8)).layers).astype(int), [s[0] for s in shapes]

    (single, one), (whole, all_at_once), (parted, some), (_, tiles) = map(maps, [None, 2**33, 2**27, 2**20])

    assert one == [1] * 7 and all_at_once == [7] and sum(some) == 7 > len(some) > 1
    assert len(tiles) > 7 and set(tiles) == {1}
    assert max(np.abs(whole - single).max(), np.abs(parted - single).max()) <= 1


@pytest.mark.gpu
@pytest.mark.parametrize("tracker", ["joint", "conservation"])
def test_gpu_and_cpu_agree_in_tra(tracker):
    movie, truth = simulate("crowded")  # so many cells that one error is a small part of the margin

    on_gpu, on_cpu = (
        jointtrack.track(movie, truth=truth, tracker=tracker, device=d) for d in ("cuda", "cpu")
    )

    assert on_gpu.scores["TRA"] == pytest.approx(on_cpu.scores["TRA"], abs=0.002)


@pytest.mark.gpu
def test_gpu_samples_a_shape_prior_like_the_cpu():
    torch.manual_seed(0)
    prior, scores = ShapePrior(3, 4, 3), torch.randn(1, 3, 8, 8)
    torch.nn.init.normal_(prior.fields, std=0.2)

    on_gpu, on_cpu = (segment(prior.to(d), scores, sweeps=200, chains=16).marginals for d in ("cuda", "cpu"))

    assert torch.allclose(on_gpu.cpu(), on_cpu, atol=0.05)


@pytest.mark.gpu
def test_gpu_tracks_particles_like_the_cpu():
    movie, truth = simulate_particles("receptor", Recording(snr=2, frames=30))

    on_gpu, on_cpu = (
        jointtrack.track(movie, truth=truth, tracker="particles", device=d) for d in ("cuda", "cpu")
    )

    assert on_gpu.scores["beta"] == pytest.approx(on_cpu.scores["beta"], abs=0.02)


@pytest.mark.gpu
def test_gpu_tracks_like_the_cpu(scene):
    movie, truth = scene

    on_gpu, on_cpu = (jointtrack.track(movie, truth=truth, device=device) for device in ("cuda", "cpu"))

    # Convolutions round differently, which may move a pixel of an outline.
    assert ((on_gpu.masks > 0) == (on_cpu.masks > 0)).mean() > 0.999
    assert on_gpu.scores["TRA"] == pytest.approx(on_cpu.scores["TRA"], abs=0.01)


@pytest.mark.gpu
def test_gpu_links_given_masks_exactly_like_the_cpu(data):
    on_gpu, on_cpu = (jointtrack.track(None, masks=data / "masks.tif", device=d) for d in ("cuda", "cpu"))

    assert np.array_equal(on_gpu.masks, on_cpu.masks)


@pytest.mark.gpu
def test_gpu_trains_about_as_well_as_the_cpu(tmp_path):
    movie, truth = simulate("crowded", shape=(128, 128), frames=16, cells=22)
    write_sequence(tmp_path, "01", movie, truth)
    learner = {"logistic_steps": 50, "steps": 4, "check_every": 2}
    brief = {"steps": 150, "learner": learner, "data.held_back": 0.3}  # enough to hold a block back

    models = [jointtrack.train(tmp_path, device=device, **brief) for device in ("cuda", "cpu")]

    on_gpu, on_cpu = (jointtrack.track(movie, model, truth=truth, device="cpu") for model in models)
    assert on_gpu.scores["TRA"] > max(on_cpu.scores["TRA"] - 0.1, 0.7)
    assert models[0].record["loss_decrease_steps"] > 0
