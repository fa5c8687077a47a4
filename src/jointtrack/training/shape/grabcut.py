"""The thesis's baseline: OpenCV's GrabCut (Rother et al., 2004), with the regions that the atlases fix."""

import torch
from torch import Tensor

from jointtrack.shape.codes import one_hot
from jointtrack.shape.features import standardised
from jointtrack.shape.segmentation import FREE

_ITERATIONS = 5


def grabcut(images: Tensor, likely: Tensor, clamped: Tensor) -> Tensor:
    """One-hot labels of (batch, y, x) images. `likely` and `clamped` are binary maps of one image's shape."""
    import cv2

    probable = torch.where(likely > 0, cv2.GC_PR_FGD, cv2.GC_PR_BGD)
    start = torch.where(clamped == FREE, probable, torch.where(clamped > 0, cv2.GC_FGD, cv2.GC_BGD)).cpu()
    found = []
    for image in standardised(images):
        grey = (255 * (image - image.min()) / (image.max() - image.min()).clamp(min=1e-6)).byte()
        mask = start.byte().numpy()
        cv2.setRNGSeed(0)
        cv2.grabCut(
            grey[..., None].repeat(1, 1, 3).numpy(),
            mask,
            None,
            None,
            None,
            _ITERATIONS,
            cv2.GC_INIT_WITH_MASK,
        )
        found.append(torch.from_numpy((mask == cv2.GC_FGD) | (mask == cv2.GC_PR_FGD)))
    return one_hot(torch.stack(found), 2)
