import math

import pytest
import torch

from jointtrack.joint.terms import GaussianTerm, NeuralTerm


def gaussian(**values):
    term = GaussianTerm(len(values["weight"][0]))
    term.load_state_dict({name: torch.tensor(value) for name, value in values.items()}, strict=False)
    return term


def test_gaussian_term_is_the_difference_of_weighted_log_densities():
    term = gaussian(weight=[[0.5], [3.0]], centre=[[0.0], [1.0]], log_width=[[math.log(2)], [0.0]], bias=0.25)

    # At f = 3, off has q = −log 2 − 9/8, and on has q = −2.
    assert term(torch.tensor([[3.0]])).item() == pytest.approx(0.25 + 3 * -2 - 0.5 * (-math.log(2) - 9 / 8))


def test_a_feature_that_was_not_measured_adds_nothing():
    both = gaussian(weight=[[1.0, 2.0], [3.0, 4.0]], centre=[[0.0, 1.0], [1.0, 2.0]])
    first = gaussian(weight=[[1.0], [3.0]], centre=[[0.0], [1.0]])

    assert both(torch.tensor([[0.7, math.nan]])).item() == pytest.approx(first(torch.tensor([[0.7]])).item())


def test_adapting_fits_each_class_by_its_moments():
    term = gaussian(weight=[[1.0], [1.0]])

    term.adapt(torch.tensor([[0.0], [4.0], [5.0], [7.0]]), torch.tensor([False, False, True, True]))

    # Off is N(2, 2²) and on is N(6, 1), so at f = 5 the log of their ratio is:
    assert term(torch.tensor([[5.0]])).item() == pytest.approx(-1 / 2 + math.log(2) + 9 / 8)


def test_polynomial_is_the_same_function():
    term = gaussian(
        weight=[[0.5, 1.5], [2.0, 0.7]],
        centre=[[0.3, -1.0], [-0.4, 0.2]],
        log_width=[[0.2, -0.3], [-0.5, 0.4]],
        bias=0.8,
        mean=[0.4, 0.6],
        spread=[0.3, 2.0],
    )
    features = torch.rand(20, 2, generator=torch.Generator().manual_seed(0))
    f, g = features.T

    basis = torch.stack([torch.ones_like(f), f, f**2, g, g**2], dim=1)

    assert torch.allclose(basis @ term.polynomial(), term(features), atol=1e-4)


@pytest.mark.parametrize("kind", [GaussianTerm, NeuralTerm])
def test_missing_and_extreme_features_give_finite_gradients(kind):
    term = kind(2)

    term(torch.tensor([[math.nan, 1.0], [math.inf, -1e30]])).sum().backward()

    assert all(weight.grad.isfinite().all() for weight in term.parameters())
