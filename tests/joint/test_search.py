import runpy
from pathlib import Path

import pytest
import torch

from jointtrack.api import joint
from jointtrack.config import compose
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate.cells import simulate

lower_bound = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "relaxation.py")["lower_bound"]


@pytest.mark.parametrize("seed", range(2))
def test_the_search_ends_near_the_bound_of_the_linear_relaxation(seed):
    movie, _ = simulate("crowded", seed, contrast=25)
    model, launcher = Model.load(BUNDLED), Launcher(torch.device("cpu"))
    tracking = Tracking(model, joint.check_tracking(compose("track")), launcher, Recorder())
    tracker = tracking.tracker(model.detector.candidates(model.detector.maps(movie), launcher))
    mode = tracker.find_mode().state
    problem, bound = tracker.problem, lower_bound(tracker.problem)

    assert bound - 1e-2 <= problem.table_energy(mode) <= 0.995 * bound
    assert problem.table_energy(tracker.first_choice(problem).state) > 0.995 * bound
