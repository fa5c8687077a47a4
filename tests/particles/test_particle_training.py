import json
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

import jointtrack
from jointtrack import InputError
from jointtrack.cli import command
from jointtrack.config import check, compose
from jointtrack.particles.model import Weights
from jointtrack.particles.tracker import Tracker
from jointtrack.pipeline.particle_model import ParticleModel
from jointtrack.pipeline.particles import of_movie
from jointtrack.simulate.particles import Recording, simulate_particles
from jointtrack.training.particles.choices import Judge
from jointtrack.training.particles.settings import TrainingSettings

BRIEF = {"data.snr": [4], "data.density": ["medium"], "data.frames": 24, "data.side": 96}


def settings_of(experiment):
    return check(TrainingSettings, compose("train", [f"experiment={experiment}"]))


@pytest.mark.parametrize("experiment", ["vesicle", "receptor", "microtubule", "virus"])
def test_experiment_composes(experiment):
    assert settings_of(experiment).data.scenario == experiment


def test_training_needs_a_particle_experiment():
    with pytest.raises(InputError, match="experiment=particles"):
        jointtrack.train(None, tracker="particles")


def test_choices_predict_the_change_of_weight_and_loss_when_a_link_is_cut(cpu):
    movie, truth = simulate_particles("vesicle", Recording(4, "high", frames=8, shape=(48, 48)))
    tracker = Tracker(settings_of("vesicle").tracker, 2, None, cpu)
    problem = tracker.pose(of_movie(movie, tracker.settings, ParticleModel(), cpu.device).points)
    judge, weights = Judge(problem, truth, movie.spacing), Weights(0.7, 0.2, 1.3, -0.5, 0.4, 0.0)
    used = tracker.samples(problem, weights, 0)[:, 0]
    nodes, ports, table = problem.graph

    def totals(links):
        pair = nodes["first"][:, :2].copy()
        for port in (problem.outlets[links], ports["twin"][problem.outlets[links]]):
            pair[ports["node"][port], ports["side"][port]] = port
        within = pair - nodes["first"][:, :2]
        entries = nodes["table"] + within[:, 0] * np.diff(nodes["first"])[:, 1] + within[:, 1]
        return np.array([table[entries].sum(dtype=float), -judge.loss[entries].sum()])

    choices = judge.choices(used)

    predicted = np.column_stack([choices.features.numpy() @ [*astuple(weights), 1], choices.gain])
    for link in np.flatnonzero(used)[:20]:
        change = totals(used & (np.arange(len(used)) != link)) - totals(used)
        assert np.abs(predicted - change).max(axis=1).min() < 1e-3
    assert judge.energy(used, weights) == pytest.approx(-totals(used)[0], rel=1e-4)


def test_loss_decrease_repairs_bad_weights(tmp_path):
    ParticleModel(replace(Weights(), point=-6.0)).save(tmp_path / "bad.pt")
    options = {"init": tmp_path / "bad.pt", "stages": ["potentials"], "learner.steps": 20, "learner.lr": 0.1}

    model = jointtrack.train(None, experiment="vesicle", **BRIEF, **options)

    assert model.record["held_back"]["beta"] > model.record["beta_before_learning"] + 0.05


def test_network_trained_on_a_folder_tracks_an_unseen_movie(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command.main(["simulate", "vesicle", "-o", "sim", "density=high", "frames=20", "shape=[96,96]"])
    small = ["steps=150", "detector.widths=[8]", "detector.crop=32", "detector.lr=0.02", "stages=[detector]"]
    command.main(["train", "sim", "-o", "run", "experiment=particles", *small])
    movie, truth = simulate_particles("vesicle", Recording(frames=16, shape=(150, 150), seed=9))

    result = jointtrack.track(movie, "run", truth=truth, tracker="particles", **{"tracker.score": "network"})

    assert result.scores["beta"] > 0.7
    assert json.loads((tmp_path / "run/run.json").read_text())["training"]["detector_steps"] == 150
    assert torch.load("run/model.pt", weights_only=True)["system"] == "particles"
    with pytest.raises(InputError, match="tracker=particles"):
        jointtrack.track(movie, "run")
