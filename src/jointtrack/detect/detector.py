"""A trained network, run over a movie in tiles at the scale that its cells need."""

import copy
import itertools
import math
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jointtrack.core.backend import free_memory, mixed_precision
from jointtrack.core.errors import DimensionError
from jointtrack.core.movie import Movie
from jointtrack.core.threads import map_threads
from jointtrack.detect.candidates import Candidates
from jointtrack.detect.images import Brightness, brightness_levels, compress, quantise
from jointtrack.detect.lean import lean
from jointtrack.detect.maps import LOGIT_RANGE, LOGIT_STEP, Maps
from jointtrack.detect.networks import networks
from jointtrack.detect.partition import partition
from jointtrack.detect.propose import Requests, propose
from jointtrack.sampling.kernel import Launcher

_LAYOUTS = {2: torch.channels_last, 3: torch.channels_last_3d}
_TILE_PIXELS = {2: 2**20, 3: 2**23}  # without the overlap, which would be most of a smaller volume
_GPU_SHARE = 0.5  # of the free memory; the rest is for cuDNN and for other jobs
_BYTES_PER_VALUE = 16  # a few layers are alive at once
_MOST_VALUES = 2**31  # in a layer, for cuDNN


@dataclass(frozen=True)
class DetectorSettings:
    """Everything about a detector but its weights. Lengths are in the movie's pixels along x.

    Attributes:
        network: A name in `networks`.
        options: The network's arguments.
        cell_diameter: Of a typical cell.
        working_diameter: How many pixels of the working grid span that cell.
        truncation: The thesis's λ_dist, in cell diameters.
        threshold: The thesis's λ_seg, the foreground probability above which a pixel is part of a blob.
        outline: The foreground probability at which a clear cell's outline is drawn.
        leeway: How far doubt, size and the cell's track may move that outline; 0 for not at all.
        offset: In (y, x), from the image to where the training data drew its outlines.
        flatten: Whether uneven light is taken off the images first.
        any_size: Whether it is for fluorescent nuclei of any size, which `sizing.suited` finds in each movie.
    """

    network: str
    options: dict[str, Any]
    ndim: int
    cell_diameter: float
    working_diameter: float
    truncation: float
    threshold: float
    outline: float
    offset: tuple[int, int] = (0, 0)
    leeway: float = 0.0
    flatten: bool = False
    any_size: bool = False

    def brightness(self, movie: Movie) -> Brightness:
        return Brightness(movie.frames, self.offset, self.flatten, movie.typical)

    def grid(self, movie: Movie) -> tuple[tuple[int, ...], tuple[float, ...]]:
        """The shape and spacing of the working grid. An axis that is coarser than x is not refined."""
        if len(movie.shape) != self.ndim:
            raise DimensionError(
                f"The model is for {self.ndim}D frames, but the movie's have shape {movie.shape}. "
                "Check axes=, or train a model on such movies."
            )
        pixel = self.cell_diameter / self.working_diameter
        extent = np.multiply(movie.shape, movie.spacing)
        spacing = np.where(np.greater(movie.spacing, 1), np.maximum(movie.spacing, pixel), pixel)
        shape = np.maximum(np.rint(extent / spacing), 1)
        return tuple(shape.astype(int).tolist()), tuple((extent / shape).tolist())


class Detector(nn.Module):
    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.network = networks[settings.network](settings.ndim, **settings.options)
        self.network.to(memory_format=_LAYOUTS[settings.ndim])  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """Logit and distance, shape (batch, 2, *space), of normalised images, shape (batch, 1, *space)."""
        shape = images.shape[2:]
        padding = [amount for n in reversed(shape) for amount in (0, -n % self.network.stride)]
        output = self.network(functional.pad(compress(images), padding))
        return output[(..., *map(slice, shape))].float()

    def room(self, device: torch.device) -> tuple[int, int]:
        """The most pixels in a tile, and in a batch of frames. The host takes one frame at a time."""
        if (free := free_memory(device)) is None:
            return _TILE_PIXELS[self.settings.ndim], 1
        widest = max(getattr(layer, "out_channels", 1) for layer in self.network.modules())
        pixels = int(min(_GPU_SHARE * free / _BYTES_PER_VALUE, _MOST_VALUES) / widest)
        return max(pixels, 1), pixels

    def tiled(self, image: Tensor, tile_pixels: int | None = None) -> Tensor:
        """The output for one frame, shape (2, *space), computed in overlapping tiles to bound memory."""
        tile_pixels = tile_pixels or self.room(image.device)[0]
        if image.numel() <= tile_pixels:
            return self(image[None, None])[0]
        stride = self.network.stride
        halo = stride * math.ceil(2 * self.settings.working_diameter / stride)
        side = max(stride * int(tile_pixels ** (1 / image.ndim) / stride), 2 * halo)
        output = image.new_empty(2, *image.shape)
        for corner in itertools.product(*(range(0, n, side) for n in image.shape)):
            seen = [slice(max(start - halo, 0), start + side + halo) for start in corner]
            kept = [slice(min(start, halo), min(start, halo) + side) for start in corner]
            place = [slice(start, start + side) for start in corner]
            output[:, *place] = self(image[None, None, *seen])[0, :, *kept]
        return output

    def lean(self, exact: bool = False) -> "Detector":
        """A faster copy, for prediction only."""
        copied = copy.deepcopy(self, {id(self.network): lean(self.network, exact)})
        return copied.to(memory_format=_LAYOUTS[self.settings.ndim])  # type: ignore[call-overload]

    def maps(self, movie: Movie, window: range | None = None) -> Maps:
        """Run over a movie, or some of its frames, on the device that holds the weights."""
        fast, device = self.lean(), next(self.parameters()).device
        shape, _ = self.settings.grid(movie)
        frames = range(len(movie.frames)) if window is None else window
        brightness = self.settings.brightness(movie)
        stored = np.empty((3, len(frames), *shape), np.uint8)
        tile_pixels, batch_pixels = self.room(device)
        size = max(batch_pixels // math.prod(shape), 1)
        turn = threading.Lock() if device.type == "cuda" else nullcontext()  # a GPU has room for one batch

        def predict(row: int) -> None:
            batch = frames[row : row + size]
            images = torch.stack([brightness.frame(t, shape, device) for t in batch])
            with turn, mixed_precision(device):
                output = fast(images[:, None]) if size > 1 else fast.tiled(images[0], tile_pixels)[None]
            foreground = quantise((output[:, 0] + LOGIT_RANGE) / LOGIT_STEP)
            levels = [foreground, quantise(255 * output[:, 1]), brightness_levels(images)]
            stored[:, row : row + size] = torch.stack(levels).cpu()
            for at, t in enumerate(batch, row):
                if (pixels := movie.frames[t]).min() == pixels.max():  # dropped or saturated
                    stored[0, at] = 0

        map_threads(predict, range(0, len(frames), size), "frames")
        return self.wrap(stored, movie)

    def candidates(self, maps: Maps, launcher: Launcher) -> Candidates:
        return partition(maps, self.settings.threshold, self.settings.cell_diameter, launcher)

    def propose(self, candidates: Candidates, requests: Requests) -> None:
        """Answer the tracker's feedback with new candidates."""
        propose(candidates, requests)

    def wrap(self, levels: np.ndarray, movie: Movie) -> Maps:
        """`Maps` from the three stacked arrays that this detector gave for a movie."""
        truncation = self.settings.truncation * self.settings.cell_diameter
        return Maps(levels[0], levels[1], levels[2], self.settings.grid(movie)[1], truncation)
