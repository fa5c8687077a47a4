"""Training the score map: each pixel's chance of holding the centre of a spot."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import IterableDataset

from jointtrack.particles.look import Look
from jointtrack.particles.network import SpotNetwork
from jointtrack.training.budget import Budget
from jointtrack.training.particles.data import Clip
from jointtrack.training.particles.settings import NetworkSettings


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


class Crops(IterableDataset):
    """Endless batches of mirrored crops."""

    def __init__(self, movies: list[Tensor], settings: NetworkSettings, seed: int) -> None:
        self.movies, self.settings, self.seed = movies, settings, seed

    def __iter__(self) -> Iterator[Tensor]:
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        rng = np.random.default_rng([self.seed, rank])
        sides = np.min([movie.shape[2:] for movie in self.movies], axis=0).clip(max=self.settings.crop)

        def crop() -> Tensor:
            movie = self.movies[rng.integers(len(self.movies))]
            corner = rng.integers(movie.shape[2:] - sides + 1)
            window = movie[int(rng.integers(len(movie)))][(slice(None), *map(slice, corner, corner + sides))]
            return window.flip((1 + np.flatnonzero(rng.random(len(sides)) < 0.5)).tolist())

        while True:
            yield torch.stack([crop() for _ in range(self.settings.batch_size)])


class NetworkTraining(pl.LightningModule):
    steps: Tensor

    def __init__(self, network: SpotNetwork, lr: float, budget: Budget) -> None:
        super().__init__()
        self.network, self.lr, self.budget = network, lr, budget
        self.register_buffer("steps", torch.tensor(0))  # a buffer comes back from spawned workers

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr)

    def loss(self, batch: Tensor) -> Tensor:
        """Cross-entropy per expected spot."""
        white, centres = batch.float().unbind(1)
        logits, prior = self.network(white) + self.network.prior, self.network.prior.sigmoid()
        return functional.binary_cross_entropy_with_logits(logits, centres.clamp(max=1)) / prior

    def training_step(self, batch: Tensor) -> Tensor:
        progress = self.budget.progress(self.global_step)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.lr * min(1, 2.02 - 2 * progress)
        self.log("detector/loss", loss := self.loss(batch))
        return loss

    def on_train_batch_end(self, *_: object) -> None:
        self.steps += 1
        self.trainer.should_stop = self.budget.progress(self.global_step) >= 1
