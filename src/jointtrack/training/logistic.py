"""Logistic training: each term alone learns to tell right from wrong."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import IterableDataset

from jointtrack.training.stage import Run

_DOUBT = 1e-3  # in each label; clean data would otherwise teach odds that no other movie bears out
_BATCH = 256  # of each class
_FEW = 30  # examples of either class, below which a term only adjusts one that was learned elsewhere


@dataclass(frozen=True)
class Examples:
    features: Tensor
    on: Tensor

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        features, on = zip(*((part.features, part.on) for part in parts), strict=True)
        return cls(torch.cat(features), torch.cat(on))

    @property
    def are_few(self) -> bool:
        return min(int(self.on.sum()), int((~self.on).sum())) < _FEW


class BalancedBatches(IterableDataset):
    """Endless batches with as many right examples as wrong ones, since one class is mostly rare.

    `blind` has, for each feature of some terms, the chance that it is shown as not measured. One draw
    decides for all the features of an example.
    """

    def __init__(self, examples: Mapping[str, Examples], blind: Mapping[str, Tensor], seed: int) -> None:
        self.classes = {
            kind: [part.features[part.on == on] for on in (0, 1)] for kind, part in examples.items()
        }
        self.blind, self.seed = blind, seed

    def __iter__(self) -> Iterator[dict[str, list[Tensor]]]:
        generator = torch.Generator().manual_seed(self.seed)

        def draw(kind: str, features: Tensor) -> Tensor:
            if not len(features):
                return features
            drawn = features[torch.randint(len(features), (_BATCH,), generator=generator)]
            hidden = torch.rand(_BATCH, 1, generator=generator) < self.blind.get(kind, 0)
            return drawn.masked_fill(hidden, torch.nan)

        while True:
            yield {
                kind: [draw(kind, features) for features in classes] for kind, classes in self.classes.items()
            }


class LogisticTraining(pl.LightningModule):
    """Maximises each term's posterior under a Gaussian prior about 0, or about its start if `borrowed`."""

    def __init__(
        self, terms: nn.ModuleDict, data: BalancedBatches, borrowed: Iterable[str], prior: float, steps: int
    ) -> None:
        super().__init__()
        self.terms, self.prior, self.steps = terms, prior, steps
        self.starts = nn.ModuleDict(
            {kind: copy.deepcopy(terms[kind]).requires_grad_(False) for kind in borrowed}
        )
        self.counts = {
            kind: [len(features) + 1 for features in classes] for kind, classes in data.classes.items()
        }

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.Adam(self.terms.parameters(), 0.05, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, self.steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _departure(self, kind: str) -> Any:
        weights = dict(self.terms[kind].named_parameters())
        if kind in self.starts:
            return sum((weights[name] - w).square().sum() for name, w in self.starts[kind].named_parameters())
        return sum(w.square().sum() for name, w in weights.items() if name.endswith("weight"))

    def training_step(self, batch: dict[str, list[Tensor]]) -> Tensor:
        losses = {}
        for kind, (off, on) in batch.items():
            wrong, right = self.counts[kind]
            # Balancing shifts the log-odds by a known amount; the term keeps the true ones.
            z = self.terms[kind](torch.cat([off, on])) + math.log(wrong / right)
            target = torch.cat([z.new_full((len(off),), _DOUBT), z.new_full((len(on),), 1 - _DOUBT)])
            fit = functional.binary_cross_entropy_with_logits(z, target, reduction="sum") / _BATCH
            losses[f"logistic/{kind}"] = fit + self.prior * self._departure(kind) / min(wrong, right)
        self.log_dict(losses, batch_size=_BATCH)
        return torch.stack(list(losses.values())).sum()


def learn(
    terms: Any,
    examples: Mapping[str, Examples],
    lenders: Mapping[str, nn.Module],
    blind: Mapping[str, Tensor],
    run: Run,
    only_adjust: bool = False,
) -> None:
    """Train the terms that have examples. With few, a term only adjusts its lender's, if it has one."""
    borrowed = [kind for kind in examples if (only_adjust or examples[kind].are_few) and kind in lenders]
    for kind, part in examples.items():
        if kind in borrowed:
            terms[kind].load_state_dict(lenders[kind].state_dict())
        else:
            terms[kind].adapt(part.features, part.on)
    learner, data = run.settings.learner, BalancedBatches(examples, blind, run.settings.seed)
    module = LogisticTraining(terms, data, borrowed, learner.prior, learner.logistic_steps)
    run.fit(module, data, max_steps=learner.logistic_steps)
