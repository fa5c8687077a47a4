from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

from jointtrack import InputError
from jointtrack.io.stills import annotated_stills, read_regions, unique_names


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_images_find_their_masks_whatever_the_endings(tmp_path):
    lay_out(tmp_path, "images/a.1.IMG.png", "images/a.2.tif", "images/notes.txt", "images/._a.2.tif")
    lay_out(tmp_path, "masks/a.1.gif", "masks/a.2.png", "masks/old/a.1.png")

    pairs = annotated_stills(tmp_path)

    names = {name: [file.name for file in (image, *masks)] for name, (image, masks) in pairs.items()}
    assert names == {"a.1": ["a.1.IMG.png", "a.1.gif"], "a.2": ["a.2.tif", "a.2.png"]}


def test_two_images_cannot_share_a_mask(tmp_path):
    lay_out(tmp_path, "images/a.png", "images/a.tif", "masks/a.png")

    with pytest.raises(InputError, match="share the mask"):
        annotated_stills(tmp_path)


def test_jpeg_mask_is_refused(tmp_path):
    imageio.imwrite(tmp_path / "mask.jpg", 255 * np.eye(8, dtype=np.uint8))

    with pytest.raises(InputError, match="PNG or TIFF"):
        read_regions(tmp_path / "mask.jpg")


def test_files_with_one_stem_keep_their_endings():
    assert unique_names([Path("a.png"), Path("A.tif")]) == ["a.png", "A.tif"]


@pytest.mark.parametrize("file", ["mask.png", "mask.tif"])
def test_each_colour_of_a_mask_is_a_value_and_grey_keeps_its_own(tmp_path, file):
    colours = [(0, 0, 0), (9, 9, 9), (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)]
    imageio.imwrite(tmp_path / file, np.array([colours] * 6, np.uint8))

    values = read_regions(tmp_path / file)[0].tolist()

    assert values[:2] == [0, 9] and len(set(values)) == len(colours)
