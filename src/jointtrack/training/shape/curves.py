"""Learning curves: a divergence against the work that was done."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytorch_lightning as pl
from matplotlib.axes import Axes

from jointtrack.shape import ShapePrior

_SLACK = 1.25  # the level that is compared lies this far above the poorer learner's best


class Checkpoints(pl.Callback):
    """Copies the prior at geometrically spaced steps, and at the last."""

    def __init__(self, first: int, steps: int, count: int) -> None:
        self.due = np.geomspace(max(first, 1), steps, count).round()
        self.priors: list[ShapePrior] = []
        self.work: list[float] = []

    def on_train_batch_end(self, trainer: pl.Trainer, learner: Any, *_: Any) -> None:
        if trainer.should_stop or learner.steps >= self.due[0]:
            self.due = self.due[self.due > learner.steps]
            self.priors.append(copy.deepcopy(learner.prior))
            self.work.append(learner.work / 1e6)


@dataclass(frozen=True)
class Curve:
    """`work` is in megapixels convolved."""

    work: list[float]
    divergence: list[float]

    @classmethod
    def median(cls, curves: list["Curve"]) -> "Curve":
        """As far as the shortest goes, since a deadline may cut some short."""
        length = min(len(curve.work) for curve in curves)
        return cls(*np.median([[c.work[:length], c.divergence[:length]] for c in curves], axis=0).tolist())

    def work_to(self, level: float) -> float:
        """At which the divergence first falls to a level that it reaches, or NaN if it starts below."""
        first = next(index for index, value in enumerate(self.divergence) if value <= level)
        if not first:
            return math.nan
        pair = [first, first - 1]
        return math.exp(np.interp(math.log(level), np.log(self.divergence)[pair], np.log(self.work)[pair]))


def compare(curves: Mapping[str, list[Curve]]) -> dict[str, float]:
    """The lowest and last points of each learner's median curve, and its work to a level that both reach."""
    medians = {name: Curve.median(repeats) for name, repeats in curves.items()}
    level = _SLACK * max(min(curve.divergence) for curve in medians.values())
    work = {f"{name} work": curve.work_to(level) for name, curve in medians.items()}
    last = {f"{name} last KL": curve.divergence[-1] for name, curve in medians.items()}
    lowest = {f"{name} lowest KL": min(curve.divergence) for name, curve in medians.items()}
    return {**lowest, **last, "level KL": level, **work, "pcd / em work": work["pcd work"] / work["em work"]}


def plot(axes: Axes, curves: Mapping[str, list[Curve]], scores: Mapping[str, float], title: str) -> None:
    for colour, (name, repeats) in enumerate(curves.items()):
        for curve in repeats:
            axes.loglog(curve.work, curve.divergence, f"C{colour}", alpha=0.25)
        median, label = Curve.median(repeats), f"{name.upper()}, step size {scores[f'{name} lr']:g}"
        axes.loglog(median.work, median.divergence, f"C{colour}.-", label=label)
    axes.axhline(scores["level KL"], color="grey", linestyle="--", label="level compared")
    axes.axhline(scores["floor KL"], color="grey", linestyle=":", label="true model, sampled again")
    axes.set(xlabel="Work (megapixels convolved)", ylabel="KL divergence of 3 × 3 marginals", title=title)
    axes.legend(fontsize="small", loc="best")
