"""A short movie from a still image, so that the terms meet real cells and a detector's real errors."""

import numpy as np
from scipy import ndimage

from jointtrack.core.movie import Movie
from jointtrack.core.truth import Truth
from jointtrack.simulate.render import annotate


def drift(
    image: np.ndarray, labels: np.ndarray, frames: int, diameter: float, rng: np.random.Generator
) -> tuple[Movie, Truth]:
    """The image flows smoothly, and gets fresh noise in each frame. The first frame is the image itself."""
    images, masks = [image.astype(np.float32)], [labels]
    place = np.indices(image.shape, np.float32)
    knots = np.ceil(np.array(image.shape) / (4 * diameter)).astype(int) + 1
    speed, noise = diameter * rng.uniform(0.03, 0.12), rng.uniform(0, 0.05) * image.std()
    for _ in range(frames - 1):
        place += [
            ndimage.zoom(rng.normal(0, speed, knots), image.shape / knots, order=2) for _ in image.shape
        ]
        moved = ndimage.map_coordinates(images[0], place, order=1, mode="nearest")
        images.append(moved + rng.normal(0, noise, image.shape).astype(np.float32))
        masks.append(ndimage.map_coordinates(labels, place, order=0, mode="nearest"))
    return Movie(np.stack(images)), annotate(np.stack(masks), [[]] * frames)
