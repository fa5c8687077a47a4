"""The pixel forest: a detector that learns in a second, from a few strokes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from jointtrack.core.movie import Movie
from jointtrack.core.threads import map_threads
from jointtrack.detect.components import depth
from jointtrack.detect.detector import Detector, DetectorSettings
from jointtrack.detect.filters import blur, feature_count, slabs
from jointtrack.detect.forest import Forest
from jointtrack.detect.images import brightness_levels, compress, quantise
from jointtrack.detect.maps import LOGIT_RANGE, LOGIT_STEP, Maps

FOREST = "forest"  # in place of a network's name
_JURY, _UNANIMOUS = 2, 0.02  # if so many trees give a pixel less than this, no more are asked
_MOST_SCALES = 12


@dataclass(frozen=True)
class PixelOptions:
    """The forest's `DetectorSettings.options`; see conf/detector/forest.yaml."""

    scales: Sequence[float]
    trees: int
    depth: int
    smoothing: float
    erosion: float
    seam: float

    def __post_init__(self) -> None:
        rising = all(np.diff([0, *self.scales]) > 0)
        if not (1 <= len(self.scales) <= _MOST_SCALES and rising and self.scales[-1] <= 4):
            raise ValueError(f"give 1 to {_MOST_SCALES} rising scales of up to 4 cell diameters")
        if not all(0 <= length <= 0.5 for length in (self.smoothing, self.erosion, self.seam)):
            raise ValueError("smoothing, erosion and seam are 0 to 0.5 cell diameters")


class ForestDetector(Detector):
    """Its foreground is the trees' smoothed vote, and its distance the depth within that foreground."""

    def __init__(self, settings: DetectorSettings) -> None:
        nn.Module.__init__(self)
        self.settings, self.options = settings, PixelOptions(**settings.options)
        features = feature_count(settings.ndim, len(self.options.scales))
        self.forest = Forest(features, 2, self.options.trees, self.options.depth)

    def responses(self, image: Tensor, spacing: Sequence[float]) -> Iterator[tuple[slice, Tensor]]:
        """`slabs` of a normalised frame on the working grid. They do not depend on the magnification."""
        return slabs(compress(image), self.options.scales, self._in_diameters(spacing))

    def probability(self, image: Tensor, spacing: Sequence[float]) -> Tensor:
        """That each pixel of such a frame belongs to a cell."""
        votes = torch.empty_like(image)
        for rows, features in self.responses(image, spacing):
            listed = features.flatten(1)
            share = self.forest(listed, _JURY)[1]
            (unsettled,) = torch.where(share > _UNANIMOUS)
            share[unsettled] = self.forest(listed[:, unsettled])[1]
            votes[..., rows, :] = share.view(features.shape[1:])
        return blur(votes, self.options.smoothing, self._in_diameters(spacing))

    def maps(self, movie: Movie, window: range | None = None) -> Maps:
        shape, spacing = self.settings.grid(movie)
        frames = range(len(movie.frames)) if window is None else window
        brightness = self.settings.brightness(movie)
        stored = np.empty((3, len(frames), *shape), np.uint8)

        def predict(row: int) -> None:
            image = brightness.frame(frames[row], shape, self.forest.leaves.device)
            logit = self.probability(image, spacing).logit(1e-4).cpu()
            inside = depth((logit > 0).numpy(), self._in_diameters(spacing), self.settings.truncation)
            stored[0, row] = quantise((logit + LOGIT_RANGE) / LOGIT_STEP)
            stored[1, row], stored[2, row] = np.rint(255 * inside), brightness_levels(image).cpu()

        map_threads(predict, range(len(frames)), "frames")
        return self.wrap(stored, movie)

    def _in_diameters(self, spacing: Sequence[float]) -> list[float]:
        return [pixel / self.settings.cell_diameter for pixel in spacing]
