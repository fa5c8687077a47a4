"""A trained shape prior with all that it needs to segment an image of any size."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jointtrack.core.errors import DimensionError, InputError
from jointtrack.detect.images import resize
from jointtrack.detect.networks import UNet
from jointtrack.pipeline.stored import opened, restored, write_tensors
from jointtrack.shape import Appearance, Inference, Segmentation, ShapePrior, segment, segment_images
from jointtrack.shape.features import standardised

FORMAT = 1
_SUREST = 1e-6  # the least chance that a network is taken to give
_MOST_LOGITS = 2**28  # of one chain; 33 megapixels with 3 labels and 5 latent values


class ScoreNetwork(nn.Module):
    """The detector's U-Net with a logit for each label. It takes images of shape (batch, *grid)."""

    def __init__(self, labels: int, widths: Sequence[int], grid: Sequence[int]) -> None:
        super().__init__()
        self.arguments = {"labels": labels, "widths": tuple(widths), "grid": tuple(grid)}
        self.grid, self.unet = tuple(grid), UNet(2, widths)
        if any(side % self.unet.stride for side in grid):
            raise InputError(f"A network of {len(widths)} levels needs a multiple of {self.unet.stride} px.")
        self.unet.head = nn.ConvTranspose2d(widths[0], labels, 4, 2, padding=1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.unet(standardised(images)[:, None]).contiguous()


@dataclass
class ShapeModel:
    """
    Attributes:
        appearance: Gives the scores, or a network does.
        diameter: Without atlases, that of the objects in the training images, in px.
        zoom: What brought those to the size that the fields were learned at.
        record: The steps reached, and the scores on held-back images.
    """

    system = "shape"

    prior: ShapePrior
    appearance: Appearance | ScoreNetwork
    inference: Inference = field(default_factory=Inference)
    diameter: float | None = None
    zoom: float = 1.0
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """What training prints, before the scores."""
        scored = "Scores:" if self.record["held_back"] else "No image was held back to score it."
        return f"a shape prior after {self.record['steps']} steps. {scored}"

    def to(self, device: torch.device) -> "ShapeModel":
        self.prior.to(device)
        self.appearance.to(device)
        return self

    def working_shape(self, shape: tuple[int, ...], cell_diameter: float | None = None) -> tuple[int, ...]:
        """What an image of this shape is resized to."""
        if len(shape) != len(self.prior.field):
            raise DimensionError(
                f"The prior is {len(self.prior.field)}D, but the images have shape {shape}. "
                "Give single planes, or name the axes with axes=TYX."
            )
        if cell_diameter and not self.diameter:
            raise InputError("This prior knows no object size to match cell_diameter to. Leave that out.")
        if grid := self.appearance.grid or self.prior.grid:
            return grid
        zoom = self.zoom * (self.diameter / cell_diameter if self.diameter and cell_diameter else 1)
        working = tuple(max(round(side * zoom), 2) for side in shape)
        if math.prod(working) > (most := _MOST_LOGITS // (self.prior.labels + self.prior.latents)):
            raise InputError(
                f"At the prior's scale an image of {shape} is {working}, above the limit of "
                f"{most / 1e6:.0f} megapixels. Cut it into tiles, or check cell_diameter."
            )
        return working

    @torch.no_grad()
    def marginals(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Of shape (batch, labels, *grid), from images of the working shape. A blank one is background."""
        images = images.to(self.prior.fields.device)
        marginals, (low, high) = self._posterior(images, generator), images.flatten(1).aminmax(dim=1)
        marginals[low == high] = 0
        marginals[low == high, 0] = 1
        return marginals

    def _posterior(self, images: Tensor, generator: torch.Generator | None) -> Tensor:
        prior, settings = self.prior, self.inference
        if isinstance(self.appearance, Appearance):
            return segment_images(prior, images, self.appearance, settings, generator).marginals
        chances, grid = self.appearance.eval()(images).softmax(1), self.appearance.grid
        scores = settings.weight * _log(resize(chances, prior.grid or grid), _SUREST)
        marginals = segment(prior, scores, None, settings.sweeps, settings.chains, generator).marginals
        # The prior's coarse grid would round off the edges. So only what it adds goes to the network's.
        added = resize(_log(marginals, 1e-37) - scores, grid) / settings.weight
        return (_log(chances, _SUREST) + added).softmax(1)

    def save(self, path: str | Path) -> None:
        modules: dict[str, Any] = {
            "prior": self.prior,
            "appearance" if isinstance(self.appearance, Appearance) else "network": self.appearance,
        }
        parts = {
            name: {"arguments": part.arguments, "weights": {k: v.cpu() for k, v in part.state_dict().items()}}
            for name, part in modules.items()
        }
        plain = {"diameter": self.diameter, "zoom": self.zoom, "record": self.record}
        stored = {"system": "shape", "format": FORMAT, "inference": asdict(self.inference), **parts, **plain}
        write_tensors(path, stored)

    @classmethod
    def load(cls, path: str | Path) -> "ShapeModel":
        """Open a model file, or the one in a training run's folder. Nothing in it is run."""
        with opened(path, "shape", FORMAT) as stored:
            scorer = ("network", ScoreNetwork) if "network" in stored else ("appearance", Appearance)
            prior, appearance = (
                _build(kind, **stored[name]) for name, kind in [("prior", ShapePrior), scorer]
            )
            plain = {name: stored[name] for name in ("diameter", "zoom", "record")}
            return cls(prior, appearance, Inference(**stored["inference"]), **plain)


def _log(chances: Tensor, least: float) -> Tensor:
    return chances.clamp(min=least).log()


def _build(kind: Any, arguments: dict[str, Any], weights: dict[str, Tensor]) -> Any:
    return restored(lambda: kind(**arguments), weights)


def shrunk(image: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    if image.min() == image.max():  # the rounding errors of resizing would be standardised into a texture
        return torch.zeros(shape)
    return resize(torch.from_numpy(image.astype(np.float32)), shape)


def enlarged(marginals: Tensor, shape: tuple[int, ...]) -> Segmentation:
    """One image's, at its own size. Interpolating before deciding places edges between working pixels."""
    labels, full = Segmentation.of(resize(marginals[None], shape).cpu())
    return Segmentation(labels[0], full[0])
