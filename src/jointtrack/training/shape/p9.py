"""The P9 model (4.3.1): how much work each learner needs to match its 3 × 3 marginals."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Literal

import numpy as np
import torch
from annotated_types import Ge, Le, MinLen
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

from jointtrack.core.errors import InputError
from jointtrack.core.limits import AtLeastOne, Positive
from jointtrack.pipeline.shape_model import ShapeModel
from jointtrack.shape import ShapePrior, gibbs, sample
from jointtrack.training.shape.curves import Checkpoints, Curve, compare, plot
from jointtrack.training.shape.learners import LEARNERS
from jointtrack.training.shape.pictures import field_sheet, label_sheet
from jointtrack.training.shape.run import Run
from jointtrack.training.shape.settings import Batch, LearnerName, Settings

_FORBIDDEN = -12.0
_MARGIN = 4  # px at the border, where patterns are not counted
_COUNT_EVERY = 4  # sweeps


@dataclass(frozen=True)
class Data:
    factors: Annotated[list[Annotated[float, Ge(1.001), Le(1e3)]], MinLen(1)]
    images: Batch
    sweeps: AtLeastOne


@dataclass(frozen=True)
class Comparison:
    name: Literal["p9"]
    rates: Annotated[list[Positive], MinLen(1)]
    repeats: AtLeastOne
    checkpoints: Annotated[int, Ge(2)]
    chains: Batch
    sweeps: Annotated[int, Ge(2 * _COUNT_EVERY)]


@dataclass(frozen=True)
class P9Settings(Settings):
    data: Data
    study: Comparison


@torch.no_grad()
def p9_model(factor: float) -> ShapePrior:
    """Summed over y, each 3 × 3 patch has the weight `factor` if it is all one label, and 1 if not."""
    prior = ShapePrior(labels=2, latents=3, field=3)
    prior.fields[0, 1] = prior.fields[1, 0] = _FORBIDDEN
    prior.latent_bias[:2] = math.log(factor - 1)
    return prior


def pattern_counts(labels: Tensor) -> Tensor:
    """How often each of the 512 binary 3 × 3 patterns occurs."""
    powers = (2.0 ** torch.arange(9, device=labels.device)).view(1, 1, 3, 3)
    return functional.conv2d(labels[:, None].float(), powers).round().long().flatten().bincount(minlength=512)


def patch_marginals(prior: ShapePrior, side: int, chains: int, sweeps: int) -> Tensor:
    """From the second half of chains that start at noise. Unseen patterns get half a count.

    A pattern is pooled with its negative, since a chain that has settled on one label never finds the other.
    """
    generator = torch.Generator(prior.fields.device).manual_seed(chains)
    labels, counts = sample(prior, chains, (side, side), sweeps // 2, generator), torch.tensor(0.5)
    margin = min(_MARGIN, side // 4)
    for _ in range(sweeps // 2 // _COUNT_EVERY):
        labels = gibbs(prior, labels, _COUNT_EVERY, generator=generator).labels
        counts = counts + pattern_counts(labels[:, margin:-margin, margin:-margin])
    return (counts + counts.flip(0)).double() / (2 * counts.sum())


def divergence(wanted: Tensor, found: Tensor) -> float:
    return float((wanted * (wanted / found).log()).sum())


class Race:
    """Both learners on samples of one true model."""

    def __init__(self, run: Run, settings: P9Settings, factor: float) -> None:
        self.run, self.settings, self.factor = run, settings, factor
        data, plan, side = settings.data, settings.study, settings.shape.side
        truth = p9_model(factor).to(run.device)
        self.tuning, self.examples = sample(truth, 2 * data.images, (side, side), data.sweeps).chunk(2)
        self.wanted = patch_marginals(truth, side, 8 * plan.chains, plan.sweeps)
        self.floor = self.measure(truth)

    def measure(self, prior: ShapePrior) -> float:
        plan = self.settings.study
        return divergence(
            self.wanted, patch_marginals(prior, self.settings.shape.side, plan.chains, plan.sweeps)
        )

    def tune(self, name: LearnerName) -> dict[float, float]:
        """For each step size, the geometric mean of the divergence along a run on other images."""
        curves = {lr: self._trace(name, lr, 0)[0] for lr in self.settings.study.rates}
        return {lr: float(np.exp(np.log(curve.divergence).mean())) for lr, curve in curves.items()}

    def repeat(self, name: LearnerName, lr: float) -> tuple[list[Curve], ShapePrior]:
        """The curves, and the prior at the end of the first."""
        traces = [self._trace(name, lr, 1 + index) for index in range(self.settings.study.repeats)]
        return [curve for curve, _ in traces], traces[0][1]

    def _trace(self, name: LearnerName, lr: float, repeat: int) -> tuple[Curve, ShapePrior]:
        """Repeat 0 is for tuning."""
        settings, plan = self.settings, self.settings.study
        torch.manual_seed(settings.seed + repeat)  # each learner gets the same start
        learner, prior = replace(settings.learner, name=name, lr=lr), self.run.new_prior(2)
        # Tuning skips the start, where a step so large that it freezes every image looks like progress.
        steps = learner.steps
        kept = Checkpoints(1, steps, plan.checkpoints) if repeat else Checkpoints(steps // 30, steps, 4)
        runs = len(settings.data.factors) * len(LEARNERS) * (len(plan.rates) + plan.repeats)
        log = f"{name}-{self.factor:g}" if repeat == 1 else None
        self.run.learn(log, prior, self.examples if repeat else self.tuning, 1 / runs, learner, [kept])
        return Curve(kept.work, [self.measure(each) for each in kept.priors]), prior


def study(run: Run, settings: P9Settings) -> ShapeModel:
    if settings.init or settings.shape.atlases or not settings.learner.steps:
        raise InputError("p9 compares learners from a random start. Give steps, but no init and no atlases.")
    if settings.trainer.get("devices", 1) != 1:
        raise InputError("p9 compares the work of learners on one device. Use trainer=default.")
    factors, shown = settings.data.factors, []
    scores: dict[str, float] = {}
    figure = Figure(figsize=(4.6 * len(factors), 3.6), layout="constrained")
    for factor, axes in zip(factors, figure.subplots(1, len(factors), squeeze=False)[0], strict=True):
        with run.recorder.stage("simulate"):
            race = Race(run, settings, factor)
        curves: dict[str, list[Curve]] = {}
        searched, priors, rates = {}, {}, {}
        for name in LEARNERS:
            with run.recorder.stage(f"tune {name}"):
                searched[name] = race.tune(name)
                rates[f"{name} lr"] = lr = min(searched[name], key=searched[name].__getitem__)
            with run.recorder.stage(name):
                curves[name], priors[name] = race.repeat(name, lr)
        found = {**rates, **compare(curves), "floor KL": race.floor}
        scores |= {f"factor {factor:g}: {key}": value for key, value in found.items()}
        traced = {name: list(map(asdict, repeats)) for name, repeats in curves.items()}
        run.details[f"factor {factor:g}"] = {"mean_kl_by_lr": searched, "curves": traced}
        plot(axes, curves, found, f"A uniform patch weighs {factor:g}")
        drawn = [sample(each, 2, race.examples.shape[1:], settings.data.sweeps) for each in priors.values()]
        shown += [race.examples[[0, -1]], *drawn]
    prior = priors[settings.learner.name]
    run.picture("kl", figure)
    run.picture("samples", label_sheet(torch.cat(shown), columns=6))
    run.picture("fields", field_sheet(prior))
    record = {"steps": settings.learner.steps, "held_back": scores}
    return ShapeModel(prior, run.new_appearance(2), settings.shape.inference, record=record)
