"""The recipes of docs/architecture.md, taken from that page."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import jointtrack
from jointtrack import joint
from jointtrack.detect.networks import networks
from jointtrack.joint.features import features
from jointtrack.joint.problem import MOTION_TERMS, Problem, State
from jointtrack.joint.sampler.chain import Chain, Sites
from jointtrack.joint.sampler.records import Rule
from jointtrack.joint.sampler.sweep import moves, sweep_with
from jointtrack.sampling.kernel import Launcher

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed the page's package."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "lab").mkdir()
    for name, text in FILES.items():
        (source / ("lab" if name.endswith(".py") else "") / name).write_text(text, encoding="utf-8")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", target, source], check=True)
    return target


@pytest.fixture(autouse=True)
def forget():
    """Leaves the registries as in a new process."""

    def forget():
        for registry, name in [(features, "turn"), (networks, "dilated"), (moves, "drop_family")]:
            registry._known.pop(name, None)

    yield forget
    forget()


def test_a_package_adds_a_feature_and_a_detector_that_train_and_reload(site, data, tmp_path, forget):
    options = {
        "detector.network": "dilated",
        "detector.options.widths": [8, 8, 8],
        "learner.potentials.features.link": ["step", "lag", "jaccard", "turn"],
        "learner.logistic_steps": 100,
        "learner.confidence": None,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        model = jointtrack.train(data, steps=80, output=tmp_path / "run", **options)
        forget()
        reloaded = jointtrack.Model.load(tmp_path / "run")

    assert type(reloaded.detector.network).__module__ == "lab.dilated"
    assert reloaded.potentials.features["link"][-1].__module__ == "lab.turn"
    result = jointtrack.track(data / "01", reloaded, truth=data / "01_GT")
    assert result.scores["TRA"] > 0.9 and result.table.equals(jointtrack.track(data / "01", model).table)

    forget()
    with pytest.raises(jointtrack.InputError, match=r"'dilated' is not among.*install the package"):
        jointtrack.Model.load(tmp_path / "run")


def test_an_added_move_leaves_a_state_in_which_the_others_are_stuck(site, scene, cpu, monkeypatch):
    monkeypatch.syspath_prepend(site)
    family = Problem(
        places=np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 1]], float),
        members=sparse.csr_array(np.eye(3, dtype=bool)),
        frame=np.array([0, 1, 1]),
        position=np.zeros((3, 3), np.float32),
        profile=np.ones((3, 1), np.float32),
        transitions=np.array([[0, 1, 2]]),
        cell_energy=np.full(3, 3, np.float32),
        transition_energy=np.array([-8], np.float32),
        motion=np.zeros(MOTION_TERMS),
        reach=0,
    )

    def energy_after_descent(*names):
        whole = State(np.ones(3, bool), np.ones(1, bool))
        chain = Chain(family, whole, Sites(10**6, 1e6, 5), np.random.default_rng(0), cpu, moves=names)
        chain.sweep(Rule.PRESELECTED, 0)
        return family.energy(chain.state)

    assert (energy_after_descent(), energy_after_descent("drop_family")) == (1, 0)

    launched, run = set(), Launcher.run
    monkeypatch.setattr(Launcher, "run", lambda *given: launched.add(given[1]) or run(*given))
    result = jointtrack.track(scene[0], tracker={"moves": ["drop_family"]})
    assert sweep_with("drop_family") in launched and result.lineage.is_division().sum() == 1


def test_a_new_file_in_the_source_tree_is_found(tmp_path, monkeypatch):
    (tmp_path / "turn.py").write_text(FILES["turn.py"], encoding="utf-8")
    monkeypatch.setattr(joint, "__path__", [*joint.__path__, str(tmp_path)])

    assert features["turn"].__module__ == "jointtrack.joint.turn"


def test_an_unknown_move_is_refused_before_training(data, monkeypatch):
    monkeypatch.delattr("jointtrack.training.run.train_detector")
    with pytest.raises(jointtrack.InputError, match="'hop' is not among the moves"):
        jointtrack.train(data, tracker={"moves": ["hop"]})
