"""A folder of images and masks, at the size that a prior works at."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from annotated_types import Ge, Lt
from scipy import ndimage
from torch import Tensor

from jointtrack.core.errors import InputError
from jointtrack.core.limits import Count
from jointtrack.detect.images import resize
from jointtrack.io.movie import BINARY_VALUES
from jointtrack.io.stills import annotated_stills, read_regions, read_still

log = logging.getLogger(__name__)

_MOST_LABELS = 16
_USUAL_LABELS = 3  # background, cytoplasm and nucleus
_SHARED_LAYOUT = 0.25  # the least correlation between masks; scattered objects have 0


@dataclass(frozen=True)
class Data:
    root: str | None
    held_back: Annotated[float, Ge(0), Lt(1)]
    binary: bool | None
    channel: Count | None
    aligned: bool | None = None


class Examples:
    """Files are read when asked for. Labels number the masks' values from the lowest, which is background.

    Attributes:
        train, test: Names, split at random.
        values: In the masks, of each label. With two labels, the second is all that lies above the first.
    """

    def __init__(self, data: Data, seed: int) -> None:
        if data.root is None:
            raise InputError("data.root is not set. Name a folder with images/ and masks/: data.root=DIR.")
        self.data, self.files = data, annotated_stills(Path(data.root).expanduser())
        names = list(self.files)
        names = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
        count = max(len(names) - round(data.held_back * len(names)), 1)
        self.train, self.test = names[:count], sorted(names[count:])
        self.values = np.array([0, 1]) if data.binary else self._values()
        self.labels = len(self.values)

    def image(self, name: str) -> np.ndarray:
        return read_still(self.files[name][0], self.data.channel)

    def mask(self, name: str) -> np.ndarray:
        mask = self._stored_mask(name)
        return np.searchsorted(self.values[:-1], mask).astype(np.uint8)

    def pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The two may differ in resolution, but must show the same view."""
        image, mask = self.image(name), self.mask(name)
        if not math.isclose(image.shape[0] / image.shape[1], mask.shape[0] / mask.shape[1], rel_tol=0.02):
            raise InputError(
                f"The image {name} is {image.shape}, but its mask {mask.shape}. Give its own mask."
            )
        return image, mask

    def chances(self, mask: np.ndarray, shape: tuple[int, ...]) -> Tensor:
        """The share of each label in each pixel of a resized mask."""
        return resize(torch.from_numpy(mask == np.arange(self.labels)[:, None, None]).float(), shape)

    def are_aligned(self) -> bool:
        """Whether the training masks share a layout, as radiographs do and scattered cells do not."""
        if self.data.aligned is not None:
            return self.data.aligned
        regions = torch.stack([self.chances(self.mask(name), (32, 32))[0].flatten() for name in self.train])
        regions = regions - regions.mean(1, keepdim=True)
        return bool(torch.cosine_similarity(regions[1:], regions[:-1]).mean() >= _SHARED_LAYOUT)

    def _stored_mask(self, name: str) -> np.ndarray:
        parts = [read_regions(file) for file in self.files[name][1]]
        if len(shapes := {part.shape for part in parts}) > 1:
            raise InputError(f"The masks of {name} have shapes {sorted(shapes)}. Save them at one size.")
        return np.maximum.reduce(parts)

    def _values(self) -> np.ndarray:
        values, are_binary = np.empty(0), True
        for name in self.files:
            own = np.unique(self._stored_mask(name))
            are_binary &= any(set(own) <= {0, high} for high in BINARY_VALUES)
            values = np.union1d(values, own)
            if len(values) > _MOST_LABELS:
                raise InputError(
                    f"With {name}, the masks hold {len(values)} values, and {_MOST_LABELS} kinds of region "
                    "are the limit. If the values number objects, set data.binary=true."
                )
        if self.data.binary is None and len(values) > _USUAL_LABELS:
            raise InputError(
                f"The masks hold {len(values)} values. Set data.binary=true if those number objects, "
                "or data.binary=false if each is a kind of region."
            )
        return values[:2] if are_binary else values  # tools differ in what they write for foreground


def warn_of_background(labels: Tensor) -> None:
    """Shape (images, y, x)."""
    if torch.cat([labels[:, [0, -1]].flatten(), labels[..., [0, -1]].flatten()]).bincount().argmax():
        log.warning(
            "The masks' lowest value is taken for background, but another fills their borders. "
            "If that is the background, make it 0 or black."
        )


def object_diameters(mask: np.ndarray) -> np.ndarray:
    """Of discs with the areas of the connected objects. Those that the border cuts count only if all are."""
    owner = ndimage.label(mask)[0]
    areas = np.bincount(owner.ravel())
    whole = np.delete(areas, np.concatenate([[0], owner[[0, -1]].ravel(), owner[:, [0, -1]].ravel()]))
    return 2 * np.sqrt((whole if len(whole) else areas[1:]) / math.pi)


def tiles(image: Tensor, side: int) -> Tensor:
    """Squares that cover an image, overlapping where they must."""
    rows, columns = (np.linspace(0, n - side, math.ceil(n / side)).round().astype(int) for n in image.shape)
    return torch.stack([image[y : y + side, x : x + side] for y in rows for x in columns])
