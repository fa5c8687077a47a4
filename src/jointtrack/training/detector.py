"""The Lightning module that trains the detector, and the crops that it learns from."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jointtrack.detect.detector import Detector
from jointtrack.detect.images import compress
from jointtrack.training.augment import Augmentation
from jointtrack.training.budget import Budget
from jointtrack.training.muon import Muon
from jointtrack.training.targets import DISTANCE, FOREGROUND, IMAGE, KNOWN
from jointtrack.training.timed import Endless, Timed

_DISTANCE_WEIGHT = 8.0
_SHARE_AROUND_CELLS = 0.7
_EMPTY = 50  # a frame without cells is drawn as often as one with a few
_CONFLUENT, _SHARE_EMPTIED = 0.35, 0.2  # where cells cover more than the first, the second gets an empty part


def _emptied(crop: Tensor, rng: np.random.Generator) -> Tensor:
    """With one side flat but for noise. A network that sees little background takes flat parts for cells."""
    crop = crop.clone()
    sides = crop.movedim(int(rng.choice([-1, -2])), 1)
    edge, band = int(rng.integers(1, sides.shape[1] + 1)), sides.shape[1] // 8
    empty, unknown = torch.arange(edge), torch.arange(edge, min(edge + band, sides.shape[1]))
    if rng.random() < 0.5:
        empty, unknown = -1 - empty, -1 - unknown
    noise = rng.normal(rng.normal(0, 0.05), rng.uniform(0, 0.03), sides[IMAGE, empty].shape)
    sides[:, empty], sides[KNOWN, unknown] = 0, 0
    sides[IMAGE, empty], sides[KNOWN, empty] = torch.from_numpy(noise).to(crop.dtype), 1
    return crop


class Crops(Endless):
    """Endless batches of crops, most of them around cells. Each batch has its own size, to be zoomed."""

    def __init__(self, examples: list[Tensor], side: int, batch_size: int, zoom: float, seed: int) -> None:
        self.examples, self.batch_size, self.zoom, self.seed = examples, batch_size, zoom, seed
        self.room = np.min([example.shape[1:] for example in examples], axis=0)
        self.room[-2:] = self.room[-2:].min()  # quarter turns need squares
        self.shape = tuple(np.minimum(self.room, side).tolist())
        self.cell_pixels = [(example[FOREGROUND] > 0.5).nonzero()[::16].numpy() for example in examples]
        weight = np.sqrt([(len(pixels) or _EMPTY) + 1 for pixels in self.cell_pixels])
        self.chance = weight / weight.sum()
        covered, known = (
            sum(float(e[layer].float().sum()) for e in examples) for layer in (FOREGROUND, KNOWN)
        )
        self.is_confluent = covered > _CONFLUENT * known

    def __iter__(self) -> Iterator[Tensor]:
        rng = self.generator(self.seed)
        while True:
            size = np.multiply(self.shape, (1 + self.zoom) ** rng.uniform(-1, 1)).round().astype(int)
            frames = rng.choice(len(self.examples), self.batch_size, p=self.chance)
            yield torch.stack([self._crop(frame, size.clip(1, self.room), rng) for frame in frames])

    def _crop(self, frame: int, size: np.ndarray, rng: np.random.Generator) -> Tensor:
        example, cells = self.examples[frame], self.cell_pixels[frame]
        last = np.subtract(example.shape[1:], size)
        if len(cells) and rng.random() < _SHARE_AROUND_CELLS:
            corner = (rng.choice(cells) - rng.integers(size // 4, size - size // 4)).clip(0, last)
        else:
            corner = rng.integers(0, last + 1)
        crop = example[:, *map(slice, corner, corner + size)]
        return _emptied(crop, rng) if self.is_confluent and rng.random() < _SHARE_EMPTIED else crop


def detector_losses(output: Tensor, batch: Tensor) -> dict[str, Tensor]:
    """Mean losses over the known pixels. The squared error leaves a doubtful boundary as a shallow valley."""
    weight = batch[:, KNOWN] / batch[:, KNOWN].sum().clamp(min=1)
    foreground = functional.binary_cross_entropy_with_logits(
        output[:, 0], batch[:, FOREGROUND], weight, reduction="sum"
    )
    distance = (weight * (output[:, 1] - batch[:, DISTANCE].clamp(max=1)).square()).sum()
    return {"foreground": foreground, "distance": distance, "loss": foreground + _DISTANCE_WEIGHT * distance}


def overlay(image: Tensor, foreground: Tensor, distance: Tensor) -> Tensor:
    """An RGB picture of the middle slice: foreground in red, and distance in green."""
    planes = torch.stack([compress(image), foreground, distance]).reshape(3, -1, *image.shape[-2:])
    grey, red, green = planes[:, planes.shape[1] // 2]
    grey = 0.6 * (grey - grey.min()) / (grey.max() - grey.min() + 1e-6)
    return torch.stack([grey + 0.4 * red, grey + 0.4 * green, grey]).clamp(0, 1)


class DetectorTraining(Timed):
    def __init__(
        self, detector: Detector, augment: Augmentation, crop: tuple[int, ...], lr: float, budget: Budget
    ) -> None:
        super().__init__(budget)
        self.detector, self.augment, self.crop, self.lr = detector, augment, crop, lr
        self.automatic_optimization = False

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        weights = list(self.detector.parameters())
        hidden = {id(w) for w in weights if w.ndim > 2 and min(w.shape[:2]) > 2}
        return [
            Muon([w for w in weights if id(w) in hidden], self.lr, weight_decay=0.05),
            torch.optim.Adam([w for w in weights if id(w) not in hidden], self.lr, fused=True),
        ]

    def training_step(self, crops: Tensor) -> None:
        self.advance()
        with torch.autocast(self.device.type, enabled=False):  # bfloat16 would round away dim cells
            batch = self.augment(crops, self.crop, self.progress)
        losses = detector_losses(self.detector(batch[:, IMAGE, None]), batch)
        self.report({f"detector/{name}": value for name, value in losses.items()})
        self.zero_grad()
        self.manual_backward(losses["loss"])
        optimizers: Any = self.optimizers()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = self.lr * min(self.steps / 20, 1, (1.01 - self.progress) / 0.7)
            optimizer.step()

    def validation_step(self, example: Tensor, index: int) -> None:
        example = example.float()
        output = self.detector.tiled(example[IMAGE])
        loss = detector_losses(output[None], example[None])["loss"]
        self.report({"detector/held_back_loss": loss}, batch_size=1, sync_dist=True)
        board: Any = self.logger
        if board and index == 0:
            found = overlay(example[IMAGE], output[0].sigmoid(), output[1])
            wanted = overlay(example[IMAGE], example[FOREGROUND], example[DISTANCE].clamp(max=1))
            picture = torch.cat([found, wanted], dim=-1)
            board.experiment.add_image("detector/found_and_wanted", picture, self.steps)
