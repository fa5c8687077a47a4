"""Training the score map: each pixel's chance of holding the centre of a spot."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from jointtrack.particles.look import Look
from jointtrack.particles.network import SpotNetwork
from jointtrack.training.budget import Budget
from jointtrack.training.detector import overlay
from jointtrack.training.particles.data import Clip
from jointtrack.training.particles.settings import NetworkSettings
from jointtrack.training.timed import Endless, Timed

_SHOWN_EVERY = 500  # steps


def examples(clip: Clip, look: Look) -> Tensor:
    """Shape (frames, 2, [z], y, x): whitened frames, and each centre shared among the pixels around it."""
    frames, shape = clip.movie.frames, np.array(clip.movie.shape)
    pairs = torch.zeros(len(frames), 2, *clip.movie.shape, dtype=torch.half)
    backdrop = look.backdrop(frames)
    for part in backdrop.chunks():
        pairs[part, 0] = look.whitened(backdrop, part, torch.device("cpu"))[0].half()
    position = clip.truth[list("zyx"[-len(shape) :])].to_numpy()
    for corner in product((0, 1), repeat=len(shape)):
        pixel = np.floor(position).astype(int) + corner
        share = (1 - np.abs(position - pixel)).prod(axis=1)
        np.add.at(pairs[:, 1].numpy(), (clip.truth["frame"].to_numpy(), *pixel.clip(0, shape - 1).T), share)
    return pairs.clamp_(-1e4, 1e4)


class Crops(Endless):
    """Endless batches of mirrored crops."""

    def __init__(self, movies: list[Tensor], settings: NetworkSettings, seed: int) -> None:
        self.examples, self.settings, self.seed = movies, settings, seed

    def __iter__(self) -> Iterator[Tensor]:
        rng = self.generator(self.seed)
        sides = np.min([movie.shape[2:] for movie in self.examples], axis=0).clip(max=self.settings.crop)

        def crop() -> Tensor:
            movie = self.examples[int(rng.integers(len(self.examples)))]
            corner = rng.integers(movie.shape[2:] - sides + 1)
            window = movie[int(rng.integers(len(movie)))][(slice(None), *map(slice, corner, corner + sides))]
            return window.flip((1 + np.flatnonzero(rng.random(len(sides)) < 0.5)).tolist())

        while True:
            yield torch.stack([crop() for _ in range(self.settings.batch_size)])


class NetworkTraining(Timed):
    def __init__(self, network: SpotNetwork, lr: float, budget: Budget) -> None:
        super().__init__(budget)
        self.network, self.lr = network, lr

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr)

    def loss(self, batch: Tensor) -> Tensor:
        """Cross-entropy per expected spot."""
        white, centres = batch.float().unbind(1)
        logits, prior = self.network(white).float() + self.network.prior, self.network.prior.sigmoid()
        return functional.binary_cross_entropy_with_logits(logits, centres.clamp(max=1)) / prior

    @torch.no_grad()
    def _show(self, white: Tensor, centres: Tensor) -> None:
        """Found centres in red, and true ones in green."""
        board: Any = self.logger
        found = (self.network.eval()(white[None])[0].float() + self.network.prior).sigmoid()
        self.network.train()
        board.experiment.add_image("detector/found_and_wanted", overlay(white, found, centres), self.steps)

    def training_step(self, batch: Tensor) -> Tensor:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.lr * min(1, 2.02 - 2 * self.progress)
        self.advance()
        self.report({"detector/loss": (loss := self.loss(batch))})
        if self.logger and (self.steps % _SHOWN_EVERY == 0 or self.progress >= 1):
            self._show(*batch[0].float())
        return loss
