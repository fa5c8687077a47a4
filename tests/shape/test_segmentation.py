import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from jointtrack import InputError
from jointtrack.shape import Appearance, ShapePrior, gibbs, sample, segment, segment_images
from jointtrack.shape.appearance import fitted_density
from jointtrack.shape.features import smoothed
from jointtrack.shape.segmentation import decided


def test_em_recovers_a_mixture_of_three_gaussians():
    parts = [(0.5, 40, 9), (0.2, 120, 14), (0.3, 200, 6)]
    wanted = sum(share * stats.norm(mean, spread).pdf(np.arange(256)) for share, mean, spread in parts)

    found = fitted_density(torch.tensor(wanted).float(), 3)

    assert np.abs(found.numpy() - wanted).sum() < 0.05


def test_smoothing_agrees_with_scipy():
    planes = torch.rand(2, 5, 9, 7, generator=torch.Generator().manual_seed(0))
    wanted = ndimage.gaussian_filter(planes, 1.0, mode="nearest", truncate=3, axes=(2, 3))

    np.testing.assert_allclose(smoothed(planes, 1.0, 2), wanted, atol=1e-6)


def test_appearance_learns_that_objects_are_dark_and_ignores_the_grey_scale():
    labels = (torch.arange(32) > 20).long().expand(2, 32, 32)
    images = -labels + 0.1 * torch.randn(2, 32, 32, generator=torch.Generator().manual_seed(0))
    appearance = Appearance(2)
    appearance.learn(images, labels)
    brighter = 3000 * images + 20_000
    brighter[:, 0, 0] = 1e7  # a hot pixel

    found = segment_images(ShapePrior(2, 2, 3), brighter, appearance).labels

    assert (found != labels).float().mean() < 0.005


def test_appearance_by_place_tells_labels_whose_contrast_flips_across_the_image():
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(2, (40, 16, 32), generator=generator)
    images = (labels - 0.5) * (torch.arange(32) - 15.5).sign() + 0.1 * torch.randn(
        40, 16, 32, generator=generator
    )
    errors = {}
    for grid in (None, (16, 32)):
        appearance = Appearance(2, grid=grid)
        appearance.learn(images[1:], labels[1:])
        weights = torch.stack([1 - labels[:1], labels[:1]], 1).float()
        scores = appearance(appearance.levels(images[:1]), weights)
        errors[grid] = (scores.argmax(1) != labels[:1]).float().mean()

    assert errors[16, 32] < 0.05 and errors[None] > 0.3


def test_labels_are_clamped_where_the_atlases_are_certain():
    prior = ShapePrior(2, 2, 3, atlases=1, grid=(8, 8))
    prior.atlases.chances[0, :, 0] = torch.tensor([[0.001], [0.999]])
    images = torch.rand(1, 8, 8, generator=torch.Generator().manual_seed(0))

    found = segment_images(prior, images)

    assert decided(prior, 0.99).unique(return_counts=True)[1].tolist() == [56, 8]
    assert (found.marginals[0, 1, 0] == 1).all() and (found.marginals[0, 1, 1:] < 1).any()


def test_blank_image_gives_finite_marginals():
    assert segment_images(ShapePrior(3, 2, 3), torch.full((1, 9, 9), 7)).marginals.isfinite().all()


def test_sampling_and_learning_stay_on_the_priors_device():
    prior = ShapePrior(3, 4, 5, atlases=2, grid=(8, 8)).to("meta")
    labels = torch.zeros(2, 8, 8, dtype=torch.long, device="meta")

    chains = gibbs(prior, labels, 1, torch.zeros(2, 3, 8, 8, device="meta"), counted=1)
    (prior.pseudolikelihood(labels, prior.draw_hidden(labels)) + prior.log_weight(labels)).sum().backward()

    assert chains.marginals.is_meta and all(weight.grad.is_meta for weight in prior.parameters())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda prior: segment(prior, torch.zeros(1, 3, 4, 4)), "2 labels"),
        (lambda prior: segment(prior, torch.zeros(1, 2, 5, 4)), r"grid of \(4, 4\)"),
        (lambda prior: segment(prior, torch.full((1, 2, 4, 4), torch.nan)), "16 pixels"),
        (lambda prior: segment(prior, torch.zeros(1, 2, 4, 4), torch.full((4, 4), 2)), "below 2"),
        (lambda prior: segment(prior, torch.zeros(1, 2, 4, 4), sweeps=0), "sweeps=0"),
        (lambda _: sample(ShapePrior(2, 2, 3), 1), "2 axes"),
        (lambda _: Appearance(2, features=["colour"]), "grey, detail, slope"),
        (lambda _: ShapePrior(1, 2, 3), "labels=1"),
        (lambda _: ShapePrior(2, 2, 3, atlases=2), "needs a grid"),
    ],
)
def test_misuse_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call(ShapePrior(2, 2, 3, atlases=1, grid=(4, 4)))
