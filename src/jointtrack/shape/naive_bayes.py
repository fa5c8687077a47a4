"""The naive-Bayes initialisation (4.2.2): a latent variable with its neighbours is a mixture on its own."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from jointtrack.shape.codes import one_hot
from jointtrack.shape.features import smoothed
from jointtrack.shape.prior import ShapePrior


def patches(labels: Tensor, field: Sequence[int], count: int) -> Tensor:
    """Random receptive fields that lie wholly in the images, of shape (count, *field)."""
    for axis, size in enumerate(field, start=1):
        labels = labels.unfold(axis, size, 1)
    places = labels.shape[: 1 + len(field)]
    return labels[tuple(torch.randint(n, (count,), device=labels.device) for n in places)]


class Mixture:
    """p(x) = Σ_c shares[c] Π_i chances[c, x_i, i], fitted by EM.

    Args:
        examples: Labels, of shape (examples, *positions).
        pseudocount: Each label is taken to have been seen this often more at each position.
    """

    def __init__(self, examples: Tensor, labels: int, components: int, pseudocount: float) -> None:
        self.shape, self.pseudocount = (components, labels, *examples.shape[1:]), pseudocount
        self.examples = one_hot(examples, labels).flatten(1)
        self._maximise(one_hot(self._nearest_seed(), components))

    def step(self) -> Tensor:
        """One iteration. Returns the mean log-likelihood before it."""
        joint = self.examples @ self.chances.flatten(1).log().T + self.shares.log()
        self._maximise(joint.softmax(1))
        return joint.logsumexp(1).mean()

    def _maximise(self, responsibility: Tensor) -> None:
        counts = (responsibility.T @ self.examples).view(self.shape) + self.pseudocount
        self.chances = counts / counts.sum(1, keepdim=True)
        members = responsibility.sum(0) + self.pseudocount
        self.shares = members / members.sum()

    def _nearest_seed(self) -> Tensor:
        """Seeds as in k-means++. Most fields are plain background, and random seeds would all be that."""
        positions = math.prod(self.shape[2:])
        nearest = self.examples.new_full((len(self.examples),), positions + 1.0)
        owner = torch.zeros_like(nearest, dtype=torch.long)
        for component in range(self.shape[0]):
            seed = self.examples[torch.multinomial(nearest + 1e-6, 1)[0]]
            differing = positions - self.examples @ seed
            owner[differing < nearest] = component
            nearest = nearest.minimum(differing)
        return owner


@torch.no_grad()
def start_fields(prior: ShapePrior, mixture: Mixture, strength: float) -> None:
    """Set the local fields to a mixture's log-chances, times `strength`.

    Each pixel lies in many fields, and at full strength each would vouch for it as if alone. The weights
    are centred, so that an average neighbour adds nothing, and one that the border cuts off is not missed.
    """
    weights = strength * mixture.chances.log().flatten(2)
    label_shares = torch.einsum("c,ckh->k", mixture.shares, mixture.chances.flatten(2)) / weights.shape[2]
    average = torch.einsum("ckh,k->ch", weights, label_shares)
    weights = weights - average[:, None]
    prior.fields.copy_((weights - torch.tensordot(mixture.shares, weights, 1)).view_as(prior.fields))
    prior.latent_bias.copy_(mixture.shares.log() + average.sum(1))
    prior.label_bias.copy_(label_shares.log() * (prior.atlases is None))  # atlases hold the shares already


@torch.no_grad()
def start_atlases(prior: ShapePrior, mixture: Mixture, smoothing: float) -> None:
    """Set the atlases to a mixture's components, blurred by `smoothing` px since each has few examples."""
    chances = smoothed(mixture.chances, smoothing, len(prior.field))
    prior.get_submodule("atlases").load_state_dict({"chances": chances, "shares": mixture.shares})
    prior.atlas_fields.copy_(chances.log())
    prior.atlas_bias.copy_(mixture.shares.log())
