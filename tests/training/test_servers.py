"""Several processes, runs that are stopped, and mixed precision."""

import itertools
import multiprocessing
import os
import signal
import time

import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jointtrack
from jointtrack import InputError
from jointtrack.pipeline.model import BUNDLED
from jointtrack.training.budget import Budget
from jointtrack.training.detector import Crops
from jointtrack.training.shape.learning import Batches
from jointtrack.training.timed import Timed


@pytest.fixture(scope="module")
def kinds(data, tmp_path_factory):
    """For each kind of model: the data and options of a small run, and the name of its curve."""
    discs, rng = tmp_path_factory.mktemp("discs"), np.random.default_rng(0)
    for folder in ("images", "masks"):
        (discs / folder).mkdir()
    for index in range(6):
        mask = np.hypot(*np.indices((16, 16)) - rng.normal(8, 1, (2, 1, 1))) < 5
        imageio.imwrite(discs / f"masks/{index}.png", mask.astype(np.uint8))
        imageio.imwrite(discs / f"images/{index}.png", rng.normal(90 + 60 * mask, 9).astype(np.uint8))
    joint = {"init": BUNDLED, "stages": ["detector"], "detector.batch_size": 2, "detector.crop": 1}
    spots = {"snr": [4], "density": ["medium"], "frames": 16, "side": 48}
    particles = {"experiment": "particles", "stages": ["detector"], "detector.batch_size": 2}
    shape = {"side": 16, "field": 3, "latents": 4, "atlases": 2, "inference.sweeps": 2}
    return {
        "joint": (data, joint, "detector/loss"),
        "particles": (None, particles | {f"data.{k}": v for k, v in spots.items()}, "detector/loss"),
        "shape": (discs, {"experiment": "shapes", "shape": shape}, "learner/objective"),
        "pcd": (discs, {"experiment": "shapes", "learner": "pcd", "shape": shape}, "learner/objective"),
    }


def train(kind, output, **more):
    root, options, _ = kind
    trainer = {"log_every_n_steps": 1, **more.pop("trainer", {})}
    return jointtrack.train(
        root, output=output, device="cpu", **{"steps": 8, **options, **more}, trainer=trainer
    )


def curve(kind, output):
    """Every event, from all files."""
    files = sorted(output.rglob("events.out.*"))
    logs = [EventAccumulator(str(file), purge_orphaned_data=False).Reload() for file in files]
    return [event for log in logs if kind[2] in log.Tags()["scalars"] for event in log.Scalars(kind[2])]


def steps_of(model):
    return model.record.get("detector_steps") or model.record["steps"]


@pytest.fixture
def quick_workers(monkeypatch):
    """Spawned as ever, but from a server that has done the imports."""
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(
        [f"jointtrack.training.{name}" for name in ("run", "particles.run", "shape.run")]
    )
    monkeypatch.setitem(multiprocessing.context._concrete_contexts, "spawn", server)


@pytest.mark.parametrize("name", ["joint", "particles", "shape", "pcd"])
def test_two_processes_train_one_model_and_log_once(name, kinds, tmp_path, quick_workers):
    model = train(kinds[name], tmp_path / "run", trainer={"devices": 2, "strategy": "ddp_spawn"})

    assert steps_of(model) == 8  # counted in the workers, and brought back with the weights
    assert [event.step for event in curve(kinds[name], tmp_path)] == list(range(1, 9))


def test_tensorboard_shows_the_particle_trackers_spots_and_sampler(kinds, tmp_path):
    train(kinds["particles"], tmp_path / "run", **{"data.density": ["high"], "data.side": 96})

    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [image.step for image in events.Images("detector/found_and_wanted")] == [8]
    assert len({event.value for event in events.Scalars("sampler/energy")}) > 1
    assert 0 < max(event.value for event in events.Scalars("sampler/changed_links")) <= 1


def stop_at(monkeypatch, step):
    """As a scheduler does. Returns the steps that are taken."""
    advance, taken = Timed.advance, []

    def watched(module):
        advance(module)
        taken.append(module.steps)
        if len(taken) == step:
            os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(Timed, "advance", watched)
    return taken


def stopped(kind, output, **options):
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with pytest.raises(SystemExit, match="143"):
            train(kind, output, trainer={"checkpoint_seconds": 0}, **options)
    finally:
        signal.signal(signal.SIGTERM, handler)
    (file,) = output.with_suffix(".checkpoints").iterdir()
    return file


@pytest.mark.parametrize("name", ["joint", "particles", "shape"])
def test_the_same_command_resumes_a_stopped_run(name, kinds, tmp_path, monkeypatch):
    taken = stop_at(monkeypatch, 5)
    stopped(kinds[name], tmp_path / "run")

    model = train(kinds[name], tmp_path / "run")

    assert taken == [1, 2, 3, 4, 5, 5, 6, 7, 8] and steps_of(model) == 8
    assert sorted(event.step for event in curve(kinds[name], tmp_path)) == list(range(1, 9))
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_resumed_run_has_the_weights_and_momentum_of_an_unbroken_one(kinds, tmp_path, monkeypatch):
    """With the same batch at every step, since a resumed run draws others."""
    batch = torch.rand(2, 4, 32, 32, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(Crops, "__iter__", lambda _: itertools.repeat(batch))
    monkeypatch.setattr("jointtrack.training.augment.Augmentation.__call__", lambda *_: batch)
    unbroken = train(kinds["joint"], None).detector.state_dict()
    stop_at(monkeypatch, 5)
    stopped(kinds["joint"], tmp_path / "run")

    resumed = train(kinds["joint"], tmp_path / "run").detector.state_dict()

    assert all(torch.equal(resumed[name], value) for name, value in unbroken.items())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_is_never_run_nor_used_for_other_settings(kinds, tmp_path, monkeypatch):
    taken = stop_at(monkeypatch, 5)
    file = stopped(kinds["shape"], tmp_path / "run")
    torch.save({"module": Trap(str(tmp_path / "sprung"))}, file)

    with pytest.raises(InputError, match="is damaged"):
        train(kinds["shape"], tmp_path / "run")
    train(kinds["shape"], tmp_path / "run", seed=1)

    assert taken[5:] == list(range(1, 9)) and not (tmp_path / "sprung").exists()


def test_a_resumed_budget_counts_the_time_already_spent_and_draws_new_batches():
    budget, data = Budget(None, time.monotonic() + 1000).after(600), Batches(torch.zeros(1), 1)
    first = data.generator(0).random()
    data.first_step = 7

    assert budget.progress(0) == pytest.approx(0.6, abs=0.01) and data.generator(0).random() != first


def test_the_detector_learns_in_mixed_precision(kinds, tmp_path):
    for precision in ("bf16-mixed", "32-true"):
        train(kinds["joint"], tmp_path / precision, steps=2, trainer={"precision": precision})

    mixed, full = (
        [event.value for event in curve(kinds["joint"], run)] for run in sorted(tmp_path.iterdir())
    )
    assert mixed != full and mixed == pytest.approx(full, rel=0.1)
