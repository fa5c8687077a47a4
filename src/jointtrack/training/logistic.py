"""The start of learning: each term alone learns to tell right variables from wrong ones."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional
from torch.utils.data import IterableDataset

from jointtrack.detect.candidates import Candidates
from jointtrack.joint.features import Appearance
from jointtrack.joint.graph import variables
from jointtrack.joint.neighbours import Limits
from jointtrack.joint.potentials import KINDS, Potentials
from jointtrack.joint.problem import FIRST, NONE, SECOND, SOURCE, linked_neighbours, motion_basis
from jointtrack.training.matching import Matching

_FAR = 100.0  # cell diameters
_DOUBT = 1e-3  # in each label; clean data would otherwise teach odds that no other movie bears out
_BATCH = 256  # of each class
_WITHOUT_IMAGE = 0.15  # the share of transitions that are shown as if only masks had been given


@dataclass(frozen=True)
class Examples:
    features: Tensor
    on: Tensor

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        features, on = zip(*((part.features, part.on) for part in parts), strict=True)
        return cls(torch.cat(features), torch.cat(on))


def labelled_cells(appearance: Appearance, matching: Matching, potentials: Potentials) -> Examples:
    features = potentials.evidence("cell", appearance, np.argwhere(matching.is_known)).features
    return Examples(features.cpu(), torch.from_numpy(matching.is_true[matching.is_known]))


def labelled(
    candidates: Candidates, matching: Matching, potentials: Potentials, limits: Limits
) -> tuple[list[tuple[str, Examples]], int]:
    """Batches of examples for each term and for motion, and how many true edges the tables hold.

    Transitions are learned between true cells only; among all candidates they would relearn what a cell is.
    """
    appearance, right = Appearance(candidates), []
    batches = [("cell", labelled_cells(appearance, matching, potentials))]
    # Cells that lie far apart offer no wrong link within reach to learn from, so the reach is lifted.
    for kind, ids in variables(appearance, 0, replace(limits, max_step=_FAR)):
        if kind == "cell":
            continue
        ids = ids[np.append(matching.is_true, True)[ids].all(axis=1)]
        on = matching.is_right(ids)
        right.append((ids, on))
        features = potentials.evidence(kind, appearance, ids).features
        batches.append((kind, Examples(features.cpu(), torch.from_numpy(on))))

    ids, on = map(np.concatenate, zip(*right, strict=True))
    adjacent = candidates.frame[ids[:, FIRST]] - candidates.frame[ids[:, SOURCE]] == 1
    ids, on = ids[adjacent], on[adjacent]
    before = linked_neighbours(ids[on], len(candidates))[0][ids[:, SOURCE]]
    inner = (before != NONE) & (ids[:, SECOND] == NONE)
    tracklets = np.column_stack([before, ids[:, :SECOND]])[inner]
    roots = motion_basis(tracklets, candidates.frame, appearance.position, candidates.count)[:, 1::2]
    batches.append(("motion", Examples(torch.from_numpy(roots).float(), torch.from_numpy(on[inner]))))
    kept = ids[on & (appearance.distance(ids[:, SOURCE], ids[:, FIRST]) <= limits.max_step)]
    return batches, int((np.unique(matching.node[kept[:, FIRST:]]) != NONE).sum())


def adapt(potentials: Potentials, examples: dict[str, Examples]) -> None:
    """Standardise the features, and fit the Gaussians by their moments."""
    for kind in KINDS:
        potentials.terms[kind].adapt(examples[kind].features, examples[kind].on)  # type: ignore[operator]
    motion = examples["motion"]
    potentials.motion.adapt(motion.features, motion.on)
    with torch.no_grad():  # links already pay for a track, so true motion is to cost nothing on average
        potentials.motion.bias.sub_(potentials.motion(motion.features[motion.on]).mean().nan_to_num())


class BalancedBatches(IterableDataset):
    """Endless batches with as many right variables as wrong ones, since true divisions are rare."""

    def __init__(self, examples: dict[str, Examples], names: dict[str, list[str]], seed: int) -> None:
        self.classes = {
            kind: [examples[kind].features[examples[kind].on == on] for on in (0, 1)] for kind in KINDS
        }
        self.needs_image = {
            kind: torch.tensor([kind != "cell" and "brightness" in name for name in names[kind]])
            for kind in KINDS
        }
        self.seed = seed

    def __iter__(self) -> Iterator[dict[str, list[Tensor]]]:
        generator = torch.Generator().manual_seed(self.seed)

        def draw(kind: str, features: Tensor) -> Tensor:
            drawn = (
                features[torch.randint(len(features), (_BATCH,), generator=generator)]
                if len(features)
                else features
            )
            blind = torch.rand(len(drawn), 1, generator=generator) < _WITHOUT_IMAGE
            return drawn.masked_fill(blind & self.needs_image[kind], torch.nan)

        while True:
            yield {
                kind: [draw(kind, features) for features in classes] for kind, classes in self.classes.items()
            }


class LogisticTraining(pl.LightningModule):
    """Maximises each term's posterior under a Gaussian prior on its weights."""

    def __init__(self, potentials: Potentials, data: BalancedBatches, prior: float, steps: int) -> None:
        super().__init__()
        self.terms, self.prior, self.steps = potentials.terms, prior, steps
        self.counts = {
            kind: [len(features) + 1 for features in classes] for kind, classes in data.classes.items()
        }

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.Adam(self.parameters(), 0.05)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, self.steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: dict[str, list[Tensor]]) -> Tensor:
        losses = {}
        for kind, (off, on) in batch.items():
            term, (wrong, right) = self.terms[kind], self.counts[kind]
            # Balancing shifts the log-odds by a known amount; the term keeps the true ones.
            z = term(torch.cat([off, on])) + math.log(wrong / right)
            target = torch.cat([z.new_full((len(off),), _DOUBT), z.new_full((len(on),), 1 - _DOUBT)])
            fit = functional.binary_cross_entropy_with_logits(z, target, reduction="sum") / _BATCH
            weights = sum(w.square().sum() for name, w in term.named_parameters() if name.endswith("weight"))
            losses[f"logistic/{kind}"] = fit + self.prior * weights / min(wrong, right)
        self.log_dict(losses, batch_size=_BATCH)
        return torch.stack(list(losses.values())).sum()
