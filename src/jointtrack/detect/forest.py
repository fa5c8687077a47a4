"""A random forest as three arrays. scikit-learn grows the trees, and nothing of its own is kept.

Every tree is stored full, in heap order: node n has the children 2n and 2n + 1. So a vote takes a fixed
number of steps with no branch to mispredict, and no file can describe a tree that never ends.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jointtrack.sampling.kernel import Kernel, Launcher

MOST_TREES, MOST_DEPTH = 500, 14
_BLOCK = 128


@Kernel
def vote(
    block: int, features: Any, asked: Any, limits: Any, leaves: Any, depth: int, nodes: Any, votes: Any
) -> None:
    """Add up the trees' leaves. A block of samples descends level by level, so that none waits for memory."""
    start, width = block * _BLOCK, leaves.shape[1]
    node = nodes[start : start + _BLOCK]
    for tree in range(len(leaves)):
        feature, limit = asked[tree], limits[tree]
        for i in range(len(node)):
            node[i] = 1
        for _ in range(depth):
            for i in range(len(node)):  # unsigned indices need no check for being negative
                node[i] = 2 * node[i] + (features[feature[node[i]], np.uint64(start + i)] > limit[node[i]])
        for k in range(len(votes)):
            total, shares = votes[k][start : start + _BLOCK], leaves[tree]
            for i in range(len(node)):
                total[i] += shares[np.uint64(node[i] - width), k]


class Forest(nn.Module):
    """
    Attributes:
        asked, limits: Shape (trees, 2^depth). A sample goes right if that feature is above that limit.
        leaves: Shape (trees, 2^depth, classes), the share of each class.
    """

    asked: Tensor
    limits: Tensor
    leaves: Tensor

    def __init__(self, features: int, classes: int, trees: int, depth: int) -> None:
        super().__init__()
        if not (1 <= trees <= MOST_TREES and 1 <= depth <= MOST_DEPTH):
            raise ValueError(
                f"a forest has 1 to {MOST_TREES} trees of depth 1 to {MOST_DEPTH}, not {trees} of {depth}"
            )
        self.features, self.depth = features, depth
        self.register_buffer("asked", torch.zeros(trees, 2**depth, dtype=torch.uint8))
        self.register_buffer("limits", torch.zeros(trees, 2**depth))
        self.register_buffer("leaves", torch.full((trees, 2**depth, classes), 1 / classes))
        self.register_load_state_dict_post_hook(_check)

    def forward(self, features: Tensor, trees: int | None = None) -> Tensor:
        """Shape (classes, samples), from (features, samples): the mean vote of the first `trees`, or all."""
        if len(features) != self.features:
            raise ValueError(f"The forest takes {self.features} features, not {len(features)}.")
        launcher, samples = Launcher(self.leaves.device), features.shape[1]
        arrays = (features.float(), self.asked[:trees], self.limits[:trees], self.leaves[:trees])
        given = [launcher.put(array.cpu().numpy()) for array in arrays]
        nodes = launcher.put(np.empty(samples, np.uint16))
        votes = launcher.put(np.zeros((self.leaves.shape[2], samples), np.float32))
        launcher.run(vote, -(-samples // _BLOCK), *given, self.depth, nodes, votes)
        return torch.from_numpy(launcher.get(votes)).to(features.device) / len(arrays[-1])

    def fit(self, features: np.ndarray, classes: np.ndarray, seed: int, **options: Any) -> "Forest":
        """Grow the trees on features of shape (features, samples). `options` go to scikit-learn."""
        from sklearn.ensemble import RandomForestClassifier

        grown = RandomForestClassifier(
            len(self.leaves),
            max_depth=self.depth,
            random_state=seed % 2**32,
            n_jobs=torch.get_num_threads(),
            **options,
        ).fit(features.T, classes)
        self.leaves.zero_()
        for row, estimator in enumerate(grown.estimators_):
            asked, limits, shares = map(torch.from_numpy, _full(estimator.tree_, self.depth))
            self.asked[row], self.limits[row] = asked, limits
            self.leaves[row][:, grown.classes_.astype(int).tolist()] = shares.to(self.leaves)
        return self


def _full(tree: Any, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tree in heap order. Below an early leaf, every way leads to a copy of it."""
    children = np.stack([tree.children_left, tree.children_right], axis=1)
    children = np.where(children < 0, np.arange(len(children))[:, None], children)
    levels = [np.zeros(1, int)]
    for _ in range(depth):
        levels.append(children[levels[-1]].ravel())
    inner = np.concatenate([levels[0], *levels[:-1]])  # entry 0 is unused
    # Rounding a limit up to single precision could carry it onto the sample just above it.
    exact, limits = tree.threshold[inner], tree.threshold[inner].astype(np.float32)
    limits = np.where(limits > exact, np.nextafter(limits, np.float32(-np.inf)), limits)
    return tree.feature[inner].clip(min=0), limits, tree.value[levels[-1], 0]


def _check(forest: Forest, _: Any) -> None:
    if int(forest.asked.max()) >= forest.features or not ((forest.leaves >= 0) & (forest.leaves <= 1)).all():
        raise ValueError("These arrays are not a forest.")
