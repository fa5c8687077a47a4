"""The still images of nuclei in BBBC038, as sequences to train on."""

from pathlib import Path

import numpy as np
import torch

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import ball_diameter, nearest_resize, regions
from jointtrack.detect.images import resize
from jointtrack.io.picture import read_picture
from jointtrack.simulate.drift import drift
from jointtrack.simulate.settings import Settings
from jointtrack.training.sequences import Annotated

_SCALES = (0.4, 2.5)  # beyond these, an image is too small to crop, or mostly interpolation
_ANIMATED, _HELD_BACK = 4, 12  # every so-manieth image
_FRAMES, _SIDE = 6, 320  # of an animated one


def read_nuclei(folder: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """An image and its labels, unless it is stained tissue or bright field."""
    image, axes = read_picture(next((folder / "images").glob("*.png")))
    if axes != "YX" or np.median(image) > image.mean():
        return None
    labels = np.zeros(image.shape, np.uint16)
    for label, file in enumerate(sorted((folder / "masks").glob("*.png")), start=1):
        labels[read_picture(file)[0] > 0] = label
    return image, labels


def nuclei_sequences(root: Path, seed: int) -> list[Annotated]:
    """The fluorescent images, scaled so that their nuclei are as large as the simulator's."""
    folders = sorted(masks.parent for masks in root.glob("*/masks"))
    if not folders:
        raise InputError(f"{root} has no folders NAME/images and NAME/masks. Give BBBC038's stage1_train.")
    rng, sequences = np.random.default_rng(seed), []
    for number, folder in enumerate(folders):
        if (still := read_nuclei(folder)) is None:
            continue
        image, labels = still
        scale = np.clip(Settings.diameter / np.median(ball_diameter(regions(labels)[1], 2)), *_SCALES)
        shape = tuple(round(scale * side) for side in image.shape)
        image, labels = resize(torch.from_numpy(image).float(), shape).numpy(), nearest_resize(labels, shape)
        frames, seen = (1, np.s_[:]) if number % _ANIMATED else (_FRAMES, np.s_[:_SIDE, :_SIDE])
        movie, truth = drift(image[seen], labels[seen], frames, Settings.diameter, rng)
        sequences.append(
            Annotated(folder.name, movie, truth, [] if number % _HELD_BACK else [range(frames)], 0)
        )
    return sequences
