"""The prior against an enumeration of all states of a tiny grid, written from (4.1) edge by edge."""

from itertools import product

import numpy as np
import pytest
import torch

from jointtrack.shape import FREE, Hidden, ShapePrior, gibbs, sample, segment
from jointtrack.shape.atlas import Atlases

# labels, latent values, field, atlases, grid
SIZES = {
    "three labels": (3, 2, (3, 3), 0, (2, 3)),
    "atlases and an even field": (2, 3, (2, 3), 3, (3, 2)),
    "a field wider than the grid": (3, 4, (5, 7), 2, (2, 2)),
    "a line": (2, 2, (3,), 0, (7,)),
    "a volume": (2, 2, (3, 2, 3), 2, (2, 2, 2)),
}


class Enumerated:
    """`joint` has an axis for all x, one for all y, and one for g."""

    def __init__(self, labels, latents, field, atlases, grid):
        self.prior, self.grid = ShapePrior(labels, latents, field, atlases, grid).double(), grid
        generator = torch.Generator().manual_seed(0)
        for weight in self.prior.parameters():
            weight.data.normal_(0, 0.6, generator=generator)
        pixels = list(np.ndindex(grid))
        self.x, self.y = (torch.tensor([*product(range(n), repeat=len(pixels))]) for n in (labels, latents))
        self.edges = [
            (i, j, h)
            for (i, there), (j, here) in product(enumerate(pixels), repeat=2)
            if (h := tuple(np.subtract(there, here) + np.array(field) // 2)) in set(np.ndindex(field))
        ]
        prior = self.prior
        energy = sum(prior.fields[..., *h][self.y[None, :, j], self.x[:, None, i]] for i, j, h in self.edges)
        energy = energy + prior.label_bias[self.x].sum(1)[:, None] + prior.latent_bias[self.y].sum(1)
        self.energy = energy[..., None]
        if atlases:
            placed = sum(prior.atlas_fields.flatten(2)[:, self.x[:, i], i] for i in range(len(pixels)))
            self.energy = self.energy + (placed.T + prior.atlas_bias)[:, None]
        self.joint = self.energy.detach().flatten().softmax(0).view(self.energy.shape)

    def per_pixel(self, weights, states):
        """From weights of shape (batch, states) to marginals of shape (batch, values, *grid)."""
        marginals = torch.einsum("bs,siv->bvi", weights, torch.nn.functional.one_hot(states).double())
        return (marginals / marginals.sum(1, keepdim=True)).unflatten(2, self.grid)

    def maps(self, states):
        return states.view(-1, *self.grid)

    def hidden(self, y, g):
        return Hidden(self.maps(self.y[y]), torch.as_tensor(g) if self.prior.atlases else None)


@pytest.fixture(scope="module", params=SIZES)
def exact(request):
    return Enumerated(*SIZES[request.param])


def test_latent_layer_given_labels_is_exact(exact):
    local, atlas = exact.prior.given_labels(exact.maps(exact.x))

    torch.testing.assert_close(local.exp(), exact.per_pixel(exact.joint.sum(2), exact.y))
    if exact.prior.atlases:
        torch.testing.assert_close(atlas.exp(), exact.joint.sum(1) / exact.joint.sum((1, 2))[:, None])


def test_labels_given_latent_layer_are_exact(exact):
    for g, joint in enumerate(exact.joint.unbind(2)):
        found = exact.prior.given_hidden(exact.hidden(slice(None), [g] * len(exact.y)))

        torch.testing.assert_close(found.exp(), exact.per_pixel(joint.T, exact.x))


def test_log_weight_normalises_to_the_distribution_of_labels(exact):
    found = exact.prior.log_weight(exact.maps(exact.x)).log_softmax(0)

    torch.testing.assert_close(found, exact.joint.sum((1, 2)).log())


def test_samples_follow_the_distribution_of_whole_label_maps(exact):
    wanted, count = exact.joint.sum((1, 2)), 6000

    drawn = sample(exact.prior, count, exact.grid, 30, torch.Generator().manual_seed(0)).flatten(1)

    index = drawn @ exact.prior.labels ** torch.arange(drawn.shape[1] - 1, -1, -1)
    found = index.bincount(minlength=len(wanted))
    assert ((found - count * wanted).abs() < 4.5 * (count * wanted).sqrt() + 3).all()


def test_posterior_marginals_are_exact_with_scores_and_clamps(exact):
    generator, labels = torch.Generator().manual_seed(1), exact.prior.labels
    scores = torch.randn(2, labels, *exact.grid, generator=generator).double()
    clamped = torch.full((2, exact.x.shape[1]), FREE)
    clamped[1, 0], clamped[1, -1] = labels - 1, 0
    likelihood = scores.flatten(2)[:, exact.x, torch.arange(exact.x.shape[1])].sum(2).exp()
    allowed = ((clamped[:, None] == FREE) | (clamped[:, None] == exact.x)).all(2)
    wanted = exact.per_pixel(exact.joint.sum((1, 2)) * likelihood * allowed, exact.x)

    found = segment(exact.prior, scores, exact.maps(clamped), 80, 400, generator)

    torch.testing.assert_close(found.marginals, wanted, atol=0.02, rtol=0)
    assert (found.marginals[wanted == 0] == 0).all()
    assert torch.equal(found.labels, found.marginals.argmax(1))


def test_pseudolikelihood_has_the_gradient_of_4_12(exact):
    prior, (x, y, g) = exact.prior, (len(exact.x) // 3, len(exact.y) // 5, exact.joint.shape[2] - 1)
    latent_chances = exact.per_pixel(exact.joint[x].sum(1)[None], exact.y)[0].flatten(1)
    label_chances = exact.per_pixel(exact.joint[None, :, y, g], exact.x)[0].flatten(1)
    wanted = torch.zeros_like(prior.fields)
    for i, j, h in exact.edges:
        label, latent = exact.x[x, i], exact.y[y, j]
        wanted[latent, label, *h] += 2
        wanted[:, label, *h] -= latent_chances[:, j]
        wanted[latent, :, *h] -= label_chances[:, i]

    found = prior.pseudolikelihood(exact.maps(exact.x[x]), exact.hidden(y, [g]))[0]

    torch.testing.assert_close(torch.autograd.grad(found, prior.fields, retain_graph=True)[0], wanted)
    energy, weights = exact.energy, list(prior.parameters())
    by_enumeration = 2 * energy[x, y, g] - energy[x].logsumexp((0, 1)) - energy[:, y, g].logsumexp(0)
    gradients = (torch.autograd.grad(each, weights, retain_graph=True) for each in (found, by_enumeration))
    torch.testing.assert_close(found, by_enumeration)
    torch.testing.assert_close(*gradients)


def test_atlases_alone_give_exact_marginals():
    generator, atlases = torch.Generator().manual_seed(0), Atlases(3, 2, (4,))
    atlases.chances = torch.randn(3, 2, 4, generator=generator).softmax(1)
    atlases.shares, scores = torch.tensor([0.2, 0.7, 0.1]), torch.randn(1, 2, 4, generator=generator)
    states, pixels = torch.tensor([*product(range(2), repeat=4)]), torch.arange(4)
    weights = (
        atlases.shares @ atlases.chances[:, states, pixels].prod(2) * scores[0, states, pixels].sum(1).exp()
    )

    torch.testing.assert_close(atlases.marginals(scores)[0, 1], weights @ states.float() / weights.sum())


def test_chains_keep_their_own_scores_across_batches():
    prior, wanted = ShapePrior(2, 2, 3), torch.arange(5) % 2
    scores = torch.nn.functional.one_hot(wanted).log()[..., None, None].expand(-1, -1, 256, 256)

    labels, marginals = gibbs(prior, torch.zeros(5, 256, 256, dtype=torch.long), 1, scores, counted=1)

    assert (labels == wanted[:, None, None]).all() and (marginals[:, 1] == labels).all()
