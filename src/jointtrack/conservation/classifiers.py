"""How many cells a detection holds, and whether it divides: by forest, or by rule where none is trained."""

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor, nn

from jointtrack.conservation.detections import FEATURES, LOBES, SIZE
from jointtrack.conservation.graph import FAMILY
from jointtrack.core.geometry import ball_diameter
from jointtrack.detect.forest import Forest

_TREES, _DEPTH = 48, 10
_RULE_EXAMPLES = 10  # a rule counts for as much as so many examples
_EMPTY = 0.25  # the weight of a vote for no cell


class Classifier(nn.Module):
    """A forest, whose vote is mixed with a rule's for as long as its examples are few.

    As it stands, it is the division classifier.

    Attributes:
        examples: How many of each class it learned from.
    """

    features: tuple[str, ...] = FAMILY
    examples: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.forest = Forest(len(self.features), classes, _TREES, _DEPTH)
        self.register_buffer("examples", torch.zeros(classes, dtype=torch.long))

    @classmethod
    def fitted(cls, features: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> "Classifier":
        classifier = cls(classes)
        classifier.examples += torch.from_numpy(np.bincount(labels, minlength=classes))
        classifier.forest.fit(features.T, labels, seed, min_samples_leaf=1 if len(labels) < 500 else 3)
        return classifier

    def forward(self, features: np.ndarray, rule: np.ndarray) -> np.ndarray:
        """Probabilities of shape (samples, classes), like the rule's."""
        votes, examples = np.zeros_like(rule), self.examples.cpu().numpy()
        found = self.forest(torch.from_numpy(features.T)).numpy().T * self._leaning(examples)
        votes[:, : found.shape[1]] = (found / found.sum(1, keepdims=True))[:, : rule.shape[1]]
        trust = examples.sum() / (examples.sum() + _RULE_EXAMPLES)
        return trust * votes + (1 - trust) * rule

    def _leaning(self, examples: np.ndarray) -> np.ndarray:
        return np.ones(len(examples))


class CountClassifier(Classifier):
    features = FEATURES

    def _leaning(self, examples: np.ndarray) -> np.ndarray:
        """How common mergers are depends on crowding, so their rarity in training is half undone.

        And a lost cell does more harm than a false one, which is often just a cell that nobody marked.
        """
        rarity = (examples[1] + _RULE_EXAMPLES) / (examples + _RULE_EXAMPLES)
        return np.append([_EMPTY, 1], np.sqrt(rarity[2:]).clip(min=1))


def count_rule(features: np.ndarray, ndim: int, single: float, most: int) -> np.ndarray:
    """k cells are nearly k times as large as one, whose diameter is `single`, and have at most k lobes.

    Debris is small.
    """
    size = ndim * np.log(ball_diameter(features[:, SIZE, None], ndim) / single)
    cells = np.arange(1, most + 1)
    merged = -((size - 0.85 * np.log(cells)) ** 2) * np.sqrt(cells) / (2 * 0.4**2) - np.log(cells)
    merged -= 2 * (features[:, LOBES, None] - cells).clip(0, 2)
    return softmax(np.hstack([-3 - np.logaddexp(0, 2 * (size + 1)), merged]), axis=1)


def division_rule(families: np.ndarray) -> np.ndarray:
    """Children are alike, smaller than their mother and on either side of her, and nobody else's."""
    seen = dict(zip(FAMILY, families.T.astype(float), strict=True))
    logit = (
        -4 * np.log(seen["children_size"]).clip(min=0.1)
        - 1.5 * seen["size_asymmetry"]
        - 3 * seen["midpoint_offset"]
        + 2 * seen["rival_step"].clip(max=1)
    )
    return expit(np.stack([-logit, logit], axis=1))


CLASSIFIERS = {"counts": CountClassifier, "divisions": Classifier}
