"""The augmentations of section 5.4.3, on the device, with changes of size, contrast and noise besides."""

from dataclasses import dataclass

import torch
from kornia.filters import gaussian_blur2d
from kornia.geometry.transform import elastic_transform2d, hflip, vflip
from torch import Tensor
from torch.nn import functional

from jointtrack.detect.images import resize
from jointtrack.training.targets import DISTANCE, FOREGROUND, IMAGE


def _blurred(images: Tensor, sigma: float) -> Tensor:
    planes = images.reshape(len(images), -1, *images.shape[-2:])
    return gaussian_blur2d(planes, 9, (sigma, sigma), "replicate").reshape(images.shape)


@dataclass(frozen=True)
class Augmentation:
    """Strengths; 0 switches one off.

    Attributes:
        turning: The share of training in which crops are flipped and turned. The rest learns what has a
            direction, such as the shadows of DIC.
        elastic: The standard deviation of the displacement, as a share of the crop's side.
        zoom: Sizes change by up to this factor, less one.
        gain: Contrast changes by up to this factor, less one.
        foreground: The largest offset that is added to the pixels of cells, with a blurred edge.
        shading: The largest offset that varies slowly across a crop. Offsets are shares of its contrast.
        defocus: The chance that a crop is blurred.
        dimming: The chance that cells in part of a crop fade.
        mottling: The chance that cells get bright patches, and dark ones down to the background.
        noise: The largest standard deviation of added noise.
    """

    turning: float
    elastic: float
    zoom: float
    gain: float
    foreground: float
    shading: float
    defocus: float
    dimming: float
    mottling: float
    noise: float

    def __call__(self, crops: Tensor, shape: tuple[int, ...], progress: float) -> Tensor:
        """Augment a batch of shape (batch, 4, *space), and zoom it to `shape`."""
        zoom = shape[-1] / crops.shape[-1]
        batch = self._warp(resize(crops.float(), shape), 0.5 * (progress < self.turning))
        batch[:, DISTANCE] = (batch[:, DISTANCE] * zoom).clamp(max=1)
        batch[:, IMAGE] = self._relight(batch[:, IMAGE], batch[:, FOREGROUND])
        return batch

    def _warp(self, batch: Tensor, flip_chance: float) -> Tensor:
        # Slices of a volume pass as channels, so that all get the same warp in the plane.
        planes = batch.flatten(1, -3)
        for flip in (hflip, vflip, lambda square: square.mT):  # together they make the quarter turns
            chosen = torch.rand(len(planes), 1, 1, 1, device=batch.device) < flip_chance
            planes = torch.where(chosen, flip(planes), planes)
        shifts = resize(torch.randn(len(planes), 2, 5, 5, device=batch.device), planes.shape[-2:])
        strength = (2 * self.elastic, 2 * self.elastic)
        planes = elastic_transform2d(planes, shifts, (3, 3), (1.0, 1.0), strength, padding_mode="reflection")
        return planes.reshape(batch.shape)

    def _relight(self, image: Tensor, foreground: Tensor) -> Tensor:
        def uniform(low: float = -1.0) -> Tensor:
            return image.new_empty(len(image), *[1] * (image.ndim - 1)).uniform_(low, 1)

        def sometimes(chance: float) -> Tensor:
            return uniform(0) < chance

        def field(grain: int) -> Tensor:
            knots = [n // grain + 2 for n in image.shape[1:]]
            return resize(image.new_empty(len(image), *knots).uniform_(-1, 1), image.shape[1:])

        side, mottled = image.shape[-1], sometimes(self.mottling)
        image = (
            image * (1 + self.gain) ** uniform() * torch.exp(sometimes(self.dimming) * (field(side // 2) - 1))
        )
        patches = (field(side // 16 + 1) + field(side // 10 + 1)) * (0.6 + uniform(0)) + 0.6 + 0.4 * uniform()
        image = image * torch.where(mottled, functional.softplus(patches, beta=4), 1)
        contrast = image.flatten(1).abs().amax(dim=1).reshape(-1, *[1] * (image.ndim - 1))
        glow = (
            sometimes(0.4)
            * uniform(0)
            * self.foreground
            * _blurred(foreground, 0.5 + 2 * float(torch.rand(())))
        )
        image = image + contrast * (glow + uniform() * self.shading * field(side // 2))
        image = torch.where(
            sometimes(self.defocus), _blurred(image, 0.5 + 1.5 * float(torch.rand(()))), image
        )
        # Mottling scales the noise too, so new noise has to hide its pattern.
        noise = self.noise * (mottled | sometimes(0.3)) * (0.1 + uniform(0) ** 2)
        return image + contrast * noise * torch.randn_like(image)
