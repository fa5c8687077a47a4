"""Other ways to segment the held-back images. Each row is their marginals, (images, labels, y, x)."""

import logging
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import product
from typing import Annotated

import torch
from annotated_types import Ge, Le, MinLen
from torch import Tensor

from jointtrack.pipeline.shape_model import ScoreNetwork, ShapeModel
from jointtrack.shape.segmentation import decided
from jointtrack.training.fitting import fit
from jointtrack.training.shape.grabcut import grabcut
from jointtrack.training.shape.learning import Batches
from jointtrack.training.shape.network import NetworkSettings, NetworkTraining
from jointtrack.training.shape.run import Run
from jointtrack.training.shape.settings import AppearanceSettings, Field

log = logging.getLogger(__name__)

_GREY = AppearanceSettings(gaussians=3, features=["grey"], by_place=False)  # the thesis's
_BATCH = 32


@dataclass(frozen=True)
class Table:
    fields: Annotated[list[Field], MinLen(1)]
    atlases: Annotated[list[Annotated[int, Ge(1), Le(256)]], MinLen(1)]


@dataclass
class Views:
    """The examples at one size: training images above their labels' shares, and held-back images."""

    seen: list[Tensor] = field(default_factory=list)
    unseen: list[Tensor] = field(default_factory=list)

    def images(self) -> Tensor:
        return torch.stack(self.seen)[:, 0]

    def labels(self) -> Tensor:
        return torch.stack(self.seen)[:, 1:].argmax(1)

    def segmented(self, model: ShapeModel) -> Tensor:
        return torch.cat([model.marginals(batch).cpu() for batch in torch.stack(self.unseen).split(_BATCH)])


def table_rows(run: Run, model: ShapeModel, views: Views, table: Table) -> dict[str, Tensor]:
    """Table 4.1, with the thesis's grey values and with the model's appearance, and with no local fields."""
    shape, main, rows = run.settings.shape, model.prior, {}
    assert main.atlases
    mean = main.atlases.mean()
    rows["mean atlas, no image"] = mean.expand(len(views.unseen), *mean.shape)
    clamped = decided(main, shape.inference.certain)
    if main.labels == 2 and find_spec("cv2") and clamped is not None and mean.argmax(0).unique().numel() == 2:
        with run.recorder.stage("grabcut"):
            rows["GrabCut"] = grabcut(torch.stack(views.unseen), mean.argmax(0), clamped)
    else:
        log.warning("GrabCut is left out. It needs two labels, and OpenCV from the benchmark extra.")
    appearances = {"grey": run.new_appearance(main.labels, _GREY).to(run.device), "full": model.appearance}
    for atlases, size in product(table.atlases, table.fields):
        name, prior = f"{size}x{size}/{atlases}", main
        if (size, atlases) != (shape.field, shape.atlases):
            with run.recorder.stage("other priors"):
                prior = run.new_prior(main.labels, replace(shape, field=size, atlases=atlases))
                run.learn(name.replace("/", "-"), prior, views.labels(), 0.1)
        for kind, appearance in appearances.items():
            with run.recorder.stage("table"):
                if size == table.fields[0]:
                    alone = ShapeModel(prior, appearance, replace(shape.inference, rounds=0))
                    rows[f"{atlases} atlases alone, {kind}"] = views.segmented(alone)
                if prior is not main or kind == "grey":  # the other is the model itself
                    rows[f"{name}, {kind}"] = views.segmented(ShapeModel(prior, appearance, shape.inference))
    return rows


def network_rows(
    run: Run, model: ShapeModel, views: Views, large: Views, settings: NetworkSettings
) -> dict[str, Tensor]:
    """A network alone and with the prior, and the same from a few images. Saves the first as network.pt."""
    settings = replace(settings, steps=run.settings.steps or settings.steps)
    inference, labels, rows = replace(model.inference, weight=settings.weight), model.prior.labels, {}
    counts = {
        "network": len(large.seen),
        **({f"network of {settings.few}": settings.few} if settings.few else {}),
    }
    for name, count in counts.items():
        with run.recorder.stage(name):
            network = ScoreNetwork(labels, settings.widths, [settings.side] * 2)
            training = NetworkTraining(network, settings, run.budget(0.35))
            batches = Batches(torch.stack(large.seen[:count]), settings.batch_size)
            options = {**run.settings.trainer, "checkpoints": run.checkpoints}
            fit(training, batches, device=run.device, logger=run.logger(name), **options)
            run.steps[name] = training.steps
            with torch.no_grad():
                unseen = torch.stack(large.unseen).to(run.device).split(_BATCH)
                rows[name] = torch.cat([network.eval()(batch).softmax(1).cpu() for batch in unseen])
            both = ShapeModel(model.prior, network, inference, record={"steps": training.steps})
            rows[f"{name} + prior"] = large.segmented(both)
            if name == "network":
                if run.folder:
                    both.save(run.folder / "network.pt")
                continue
            # The prior above has seen every training mask, which is an advantage of its own.
            prior = run.new_prior(labels, replace(run.settings.shape, atlases=1))
            run.learn(f"prior of {count}", prior, views.labels()[:count], 0.2)
            rows[f"{name} + prior of {count}"] = large.segmented(replace(both, prior=prior))
    return rows
