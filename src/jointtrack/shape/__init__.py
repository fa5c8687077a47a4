"""The shape prior of chapter 4, as a torch module that can be used alone. See docs/shape.md."""

from jointtrack.shape.appearance import Appearance
from jointtrack.shape.prior import Hidden, ShapePrior
from jointtrack.shape.sampler import gibbs, sample
from jointtrack.shape.segmentation import FREE, Inference, Segmentation, segment, segment_images

__all__ = [
    "FREE",
    "Appearance",
    "Hidden",
    "Inference",
    "Segmentation",
    "ShapePrior",
    "gibbs",
    "sample",
    "segment",
    "segment_images",
]
