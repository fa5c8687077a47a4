import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from jointtrack.analysis.scores import score
from jointtrack.api import joint
from jointtrack.config import compose
from jointtrack.detect.outline import draw_cells
from jointtrack.detect.pieces import Pieces
from jointtrack.joint.graph import transitions as all_transitions
from jointtrack.joint.problem import NONE
from jointtrack.pipeline.cells import label_tracks
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.tracking import Tracking
from jointtrack.sampling.kernel import Launcher
from jointtrack.simulate import scenes
from jointtrack.simulate.cells import simulate
from jointtrack.training import matching
from jointtrack.training.budget import Budget
from jointtrack.training.line_search import BacktrackingDescent
from jointtrack.training.loss_decrease import LossDecreaseTraining, expected_gain
from jointtrack.training.muon import orthogonalised
from jointtrack.training.sequences import Annotated
from jointtrack.training.stage import Run
from jointtrack.training.steps import Lesson


@pytest.fixture(scope="module")
def solved():
    """A crowded movie, solved by the bundled model with costs that make it err."""
    movie, truth = simulate("crowded", seed=3)
    model, launcher = Model.load(BUNDLED), Launcher(torch.device("cpu"))
    model.potentials.costs.data = torch.tensor([2.0, 1, 1, 4, 6, 3, 0])
    window = matching.Window(
        Annotated("", movie, truth, [], 0), range(len(movie.frames)), model.detector.maps(movie)
    )
    settings = joint.check_tracking(compose("track", ["tracker.samples=0", "max_gap=0"]))
    tracking = Tracking(model, settings, launcher, Recorder())
    return window, Lesson(window, tracking.tracker(model.detector.candidates(window.maps, launcher)))


def test_expected_gain_is_equation_5_10():
    energy, gain, step = (
        torch.tensor([1.0, -2.0, -200.0]),
        torch.tensor([3.0, -1.0, 5.0]),
        torch.tensor([0, 0, 1]),
    )
    first = (3 * np.exp(-1) - np.exp(2)) / (1 + np.exp(-1) + np.exp(2))
    assert expected_gain(energy, gain, step, 2).tolist() == pytest.approx([first, 5.0])


def test_the_loss_differs_from_aogm_by_a_constant(solved, monkeypatch):
    window, lesson = solved
    monkeypatch.setattr(matching, "_DIVISION", 0)
    monkeypatch.setattr(matching, "_OUTLINE", 0)
    tracker, problem = lesson.tracker, lesson.problem
    matches = matching.Matching(window, tracker.candidates)
    # The challenge counts only edges between cells that match one marker each.
    counted = np.append(matches.marks == 1, True)[problem.transitions].all(axis=1)
    loss = replace(
        problem,
        cell_energy=matches.cell_loss(),
        transition_energy=matches.transition_loss(problem.transitions) * counted,
    )
    for state in lesson.states():
        state = replace(state, transitions=state.transitions & counted)
        solution = tracker.solution(*tracker.decide([state]), np.zeros((len(problem.places), 2)))
        shape, alone = window.sequence.movie.shape, solution.lineage.around(0)
        runs = draw_cells(tracker.candidates, solution.cells, alone, shape, outline=1e-3, leeway=0)
        tracked = label_tracks(Pieces(runs, tracker.candidates.launcher), solution, shape, 0, None)
        scores = score(tracked.masks, tracked.lineage, window.truth)
        assert scores["AOGM"] > 0
        # One cell may match on the working grid alone: a miss, a false cell and two edges.
        assert scores["AOGM_0"] + loss.table_energy(state) == pytest.approx(scores["AOGM"], abs=14)


def test_the_ideal_run_lowers_the_loss(solved):
    _, lesson = solved
    _, ideal, mode = (lesson.loss.table_energy(state) for state in lesson.states())
    assert ideal < mode - 50


def test_links_over_a_division_are_not_right(solved):
    window, lesson = solved
    matches = matching.Matching(window, lesson.tracker.candidates)
    batches = all_transitions(lesson.appearance, 0, lesson.tracker.graph.limits)
    transitions = np.concatenate([ids for _, ids in batches])
    right = transitions[matches.is_right(transitions)]
    is_mother = window.truth.lineage.is_division()[matches.node[right[:, 0]]]
    assert is_mother.any() and np.array_equal(is_mother, right[:, 2] != NONE)


@pytest.mark.parametrize(("optimizer", "lr", "steps"), [("adam", 0.02, 40), ("line_search", 1.0, 40)])
def test_loss_decrease_mends_bad_costs(solved, optimizer, lr, steps):
    window, lesson = solved
    potentials = lesson.tracker.graph.potentials
    start = {name: value.clone() for name, value in potentials.state_dict().items()}
    model, settings = (
        replace(Model.load(BUNDLED), potentials=potentials),
        joint.check_tracking(compose("track")),
    )
    tracking = Tracking(model, settings, Launcher(torch.device("cpu")), Recorder())

    def errors():
        tracked = tracking.of_maps(window.maps, window.sequence.movie.shape)
        return score(tracked.masks, tracked.lineage, window.truth)["AOGM"]

    batches, before = lesson.batches(2000, 4000, np.random.default_rng(0)), errors()
    module = LossDecreaseTraining(potentials, optimizer, lr, errors, steps, Budget(steps, 0))
    descent = module.configure_optimizers()

    def closure():
        descent.zero_grad()
        loss = -torch.cat([module.gain(batch) for batch in batches]).mean()
        loss.backward()
        return loss

    for _ in range(steps):
        descent.step(closure)
    after = errors()
    potentials.load_state_dict(start)
    assert after < before - 50


def test_line_search_never_goes_uphill():
    x = torch.tensor([3.0, -2.0], requires_grad=True)
    descent = BacktrackingDescent([x], lr=100.0)

    def closure():
        descent.zero_grad()
        loss = x[0] ** 2 + 10 * x[1] ** 2
        loss.backward()
        return loss

    losses = [descent.step(closure).item() for _ in range(60)]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 1e-3


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_steps_along_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    scaled = u.T @ orthogonalised(matrix) @ v.T
    assert torch.allclose(scaled, torch.eye(8), atol=0.35)


@pytest.mark.parametrize(("losses", "kept"), [([100, 50, 70], 1), ([100, 95, 120], 0)])
def test_the_potentials_end_as_at_their_clearly_best_check(solved, losses, kept):
    _, lesson = solved
    potentials, seen = copy.deepcopy(lesson.tracker.graph.potentials), []

    def held_back_loss():
        seen.append(potentials.costs.detach().clone())
        return losses[len(seen) - 1]

    module = LossDecreaseTraining(potentials, "adam", 0.01, held_back_loss, 1, Budget(2, 0))
    batches = lesson.batches(500, 500, np.random.default_rng(0))
    Run(None, [], torch.device("cpu"), None, None).fit(module, [batches] * 5)
    assert [torch.equal(potentials.costs, costs) for costs in seen] == [step == kept for step in range(3)]


def test_a_mirror_image_makes_lonely_cells_collide():
    movie, truth = scenes.faint_cell(contrast=1)
    detector, launcher = Model.load(BUNDLED).detector, Launcher(torch.device("cpu"))
    lonely = matching.Window(
        Annotated("", movie, truth, [], 0), range(len(movie.frames)), detector.maps(movie)
    )
    alone, crowded = (
        matching.Matching(window, detector.candidates(window.maps, launcher)).marks
        for window in (lonely, matching.Crowded(lonely))
    )
    assert alone.max() == 1 and (crowded == 2).sum() >= len(movie.frames) and crowded.min() > 0
