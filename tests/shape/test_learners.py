import math
from itertools import product

import numpy as np
import pytest
import torch

from jointtrack import InputError
from jointtrack.shape import ShapePrior, sample
from jointtrack.simulate.discs import disc_cells
from jointtrack.training.budget import Budget
from jointtrack.training.shape.cells import cell_scores
from jointtrack.training.shape.curves import Curve, compare
from jointtrack.training.shape.learning import initialise, learn
from jointtrack.training.shape.p9 import p9_model, pattern_counts
from jointtrack.training.shape.regions import dice
from jointtrack.training.shape.settings import LearnerSettings, Start


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def all_maps(*grid):
    return torch.tensor([*product(range(2), repeat=math.prod(grid))]).view(-1, *grid)


@pytest.mark.parametrize("name", ["em", "pcd"])
def test_learner_approaches_the_true_distribution(name):
    truth, prior, maps = ShapePrior(2, 2, 3), ShapePrior(2, 2, 3), all_maps(3, 3)
    truth.fields.data[1] = torch.tensor([-0.5, 0.5])[:, None, None]
    wanted, examples = truth.log_weight(maps).log_softmax(0), sample(truth, 4000, (3, 3), 50)

    def divergence():
        return (wanted.exp() * (wanted - prior.log_weight(maps).log_softmax(0))).sum()

    initialise(prior, examples, Start(iterations=0))
    before = divergence()
    learner = learn(prior, examples, LearnerSettings(name, steps=200, batch_size=256, lr=0.03, m_steps=2))

    assert learner.steps == 200 and before > 1 and divergence() < 0.05


def test_learning_stops_at_its_deadline():
    labels = torch.randint(2, (4, 8, 8))

    assert learn(ShapePrior(2, 2, 3), labels, LearnerSettings(steps=10**6), budget=Budget(None, 0)).steps == 1


def test_naive_bayes_finds_the_kinds_of_patch_and_of_layout():
    columns = (torch.arange(8) % 2).expand(8, 8)
    kinds, prior = torch.stack([columns, columns.T]), ShapePrior(2, 4, 3, atlases=2, grid=(8, 8))

    initialise(prior, kinds[[0] * 9 + [1] * 3], Start(strength=1, smoothing=0))

    order = prior.atlases.shares.argsort(descending=True)
    assert torch.equal(prior.atlases.chances[order].argmax(1), kinds)
    assert prior.atlases.shares[order].tolist() == pytest.approx([0.75, 0.25], abs=0.01)
    assert prior.draw_hidden(kinds).local[:, 3:5, 3:5].unique(return_counts=True)[1].tolist() == [2, 2, 2, 2]


def test_labels_that_the_prior_lacks_are_refused():
    with pytest.raises(InputError, match="from 0 to 255"):
        learn(ShapePrior(2, 2, 3), 255 * torch.eye(8, dtype=torch.uint8)[None])


def test_p9_model_weighs_each_uniform_patch_by_its_factor():
    maps = all_maps(3, 4)
    fields = [maps[:, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].flatten(1) for y, x in np.ndindex(3, 4)]
    uniform = sum((field == field[:, :1]).all(1) for field in fields)

    found = p9_model(3).log_weight(maps).log_softmax(0)

    torch.testing.assert_close(found, (uniform * math.log(3)).log_softmax(0), atol=1e-3, rtol=0)


def test_each_pattern_is_counted_apart():
    assert (pattern_counts(all_maps(3, 3)) == 1).all()


def test_work_is_compared_at_a_level_that_both_learners_reach():
    work = [1, 10, 100, 1000]
    curves = {"em": [Curve(work, [10, 1, 0.1, 0.01])], "pcd": [Curve(work, [100, 10, 1, 0.1])]}

    scores = compare(curves)

    assert (scores["level KL"], scores["em work"], scores["pcd / em work"]) == pytest.approx((0.125, 80, 10))


def test_a_level_that_a_learner_starts_below_gives_no_ratio():
    curves = {"em": [Curve([1, 10], [1, 0.1])], "pcd": [Curve([1, 10], [1, 1])]}

    assert math.isnan(compare(curves)["pcd / em work"])


def test_simulated_cells_are_round_with_a_nucleus():
    scores = cell_scores(disc_cells(8, 64, 10, np.random.default_rng(0)), 10)

    assert scores["round with nucleus"] == 1 and scores["cells"] > 8
    assert scores["diameter"] == pytest.approx(10, abs=0.3)


def test_cell_measure_fails_worms_and_missing_double_or_bare_nuclei():
    y, x = np.indices((21, 21)) - 10
    labels = np.tile((np.hypot(y, x) < 5).astype(int), (5, 1, 1))
    labels[0, 10, 10] = labels[2, 10, [8, 12]] = labels[3, 10, 14] = 2
    labels[4] = np.abs(y) < 4  # from border to border
    labels[4, 10, 10] = 2

    scores = cell_scores(labels, 10)

    assert (scores["cells"], scores["with nucleus"], scores["round with nucleus"]) == (1, 0.4, 0.2)


def test_dice_is_the_mean_over_the_labels_that_occur():
    assert dice(np.array([0, 1, 1, 1, 3]), np.array([1, 1, 0, 0, 3]), 4) == pytest.approx((0.4 + 1) / 2)
