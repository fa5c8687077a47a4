"""The augmentations of section 5.4.3, on the device, with changes of size, contrast and noise besides."""

from dataclasses import dataclass

import torch
from kornia.geometry.transform import elastic_transform2d, hflip, vflip
from torch import Tensor

from jointtrack.detect.images import resize
from jointtrack.training.targets import DISTANCE, FOREGROUND, IMAGE


@dataclass(frozen=True)
class Augmentation:
    """Strengths; 0 switches one off.

    Attributes:
        elastic: The standard deviation of the displacement, as a share of the crop's side.
        zoom: Sizes change by up to this factor, less one.
        gain: Contrast changes by up to this factor, less one.
        foreground: The largest offset that is added to the pixels of cells.
        dimming: The chance that cells in part of a crop fade.
        noise: The largest standard deviation of added noise.
    """

    elastic: float
    zoom: float
    gain: float
    foreground: float
    dimming: float
    noise: float

    def __call__(self, crops: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Augment a batch of shape (batch, 4, *space), and zoom it to `shape`."""
        zoom = shape[-1] / crops.shape[-1]
        batch = self._warp(resize(crops.float(), shape))
        batch[:, DISTANCE] = (batch[:, DISTANCE] * zoom).clamp(max=1)
        batch[:, IMAGE] = self._relight(batch[:, IMAGE], batch[:, FOREGROUND])
        return batch

    def _warp(self, batch: Tensor) -> Tensor:
        # Slices of a volume pass as channels, so that all get the same warp in the plane.
        planes = batch.flatten(1, -3)
        for flip in (hflip, vflip, lambda square: square.mT):  # together they make the quarter turns
            chosen = torch.rand(len(planes), 1, 1, 1, device=batch.device) < 0.5
            planes = torch.where(chosen, flip(planes), planes)
        shifts = resize(torch.randn(len(planes), 2, 5, 5, device=batch.device), planes.shape[-2:])
        strength = (2 * self.elastic, 2 * self.elastic)
        planes = elastic_transform2d(planes, shifts, (3, 3), (1.0, 1.0), strength, padding_mode="reflection")
        return planes.reshape(batch.shape)

    def _relight(self, image: Tensor, foreground: Tensor) -> Tensor:
        def uniform(low: float = -1.0) -> Tensor:
            return image.new_empty(len(image), *[1] * (image.ndim - 1)).uniform_(low, 1)

        def smooth_field() -> Tensor:
            return resize(image.new_empty(len(image), *[3] * (image.ndim - 1)).uniform_(), image.shape[1:])

        faded = (uniform(0) < self.dimming) * smooth_field()
        image = image * (1 + self.gain) ** uniform() * 0.1**faded
        contrast = image.flatten(1).abs().amax(dim=1).reshape(-1, *[1] * (image.ndim - 1))
        image = image + contrast * self.foreground * (uniform() * foreground + uniform() * smooth_field())
        return image + contrast * self.noise * uniform(0) ** 3 * torch.randn_like(image)
