import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image

from jointtrack.core.errors import InputError
from jointtrack.io.masks import read_masks

LABELS = np.zeros((5, 12, 14), np.uint16)
LABELS[:, 2:5, 2:5], LABELS[:, 7:10, 6:12] = 1, 2
IS_CELL = LABELS > 0
CHANCE = np.where(IS_CELL, 0.9, 0.2).astype(np.float32)
MANY = np.tile(IS_CELL, (1, 3, 3))
THREE_CLASSES = np.where(IS_CELL, 3, 1 + (np.arange(14) == 13))


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (LABELS.astype(np.int32), {}),
        (np.where(IS_CELL, LABELS, np.nan), {}),
        (IS_CELL, {}),
        (IS_CELL * np.uint8(255), {}),
        (~IS_CELL * np.uint8(255), {"foreground": 0}),
        (np.stack([IS_CELL * np.uint8(255), 0 * LABELS, 0 * LABELS], -1), {}),
        (1 + IS_CELL, {}),
        ((2 - IS_CELL)[..., None], {"axes": "TCYX"}),
        (THREE_CLASSES, {"foreground": 3}),
        (CHANCE, {}),
        (np.stack([1 - CHANCE, CHANCE], -1), {}),
        (np.stack([CHANCE, 1 - CHANCE], 1), {"axes": "TCYX"}),
        (np.stack([0 * CHANCE, 1 - CHANCE, CHANCE], -1), {"foreground": 2}),
    ],
)
def test_objects_classes_and_probabilities_give_the_same_labels(saved, options):
    np.testing.assert_array_equal(read_masks(saved, **options).frames, LABELS, strict=True)


def test_large_labels_and_a_layer_without_background_stay_as_they_are():
    stripes = np.broadcast_to(1 + np.arange(14) // 4, LABELS.shape)

    np.testing.assert_array_equal(read_masks(LABELS * 7e4).frames, LABELS * np.uint32(70_000), strict=True)
    np.testing.assert_array_equal(read_masks(stripes).frames, stripes)


def test_black_cells_on_white_give_a_warning(caplog):
    read_masks(IS_CELL)
    assert not caplog.text

    read_masks(~IS_CELL)
    assert "foreground=0" in caplog.text


def test_missing_frame_of_classes_is_empty(tmp_path):
    for t in (0, 1, 3, 4):
        tifffile.imwrite(tmp_path / f"t{t}_Simple Segmentation.tif", (1 + IS_CELL[t]).astype(np.uint8))

    np.testing.assert_array_equal(read_masks(tmp_path).frames, LABELS * (np.arange(5) != 2)[:, None, None])


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        (-LABELS.astype(int), {}, "not labels"),
        (LABELS + 0.5, {}, "not labels"),
        (np.random.default_rng(0).poisson(100, (2, 40, 40)), {}, "looks like a picture"),
        (np.stack([LABELS == 1, LABELS == 2, IS_CELL], -1), {}, "colours, not labels"),
        (THREE_CLASSES, {}, "foreground=3"),
        (2 * MANY, {}, "18 objects of one frame share the value 2.*foreground=2"),
        (np.where(MANY, 255, 9 * np.roll(MANY, 1, axis=2)), {}, "probabilities as real numbers"),
        (THREE_CLASSES, {"foreground": 4}, "from 1 to 3"),
        (np.stack([CHANCE] * 3, -1), {}, "to foreground=2"),
    ],
)
def test_what_is_no_mask_is_refused(saved, options, message):
    with pytest.raises(InputError, match=message):
        read_masks(saved, **options)


def test_pickles_and_jpeg_are_refused_with_the_export_to_use(tmp_path, monkeypatch):
    for name in ("t0_seg.npy", "t1_seg.npy", "renamed.npy"):
        np.save(tmp_path / name, {"masks": LABELS[0]})
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("unpickled"))

    for source, cure in [
        (tmp_path, "--save_tif"),
        (tmp_path / "t{t}_seg.npy", "--save_tif"),
        (tmp_path / "t0_seg.npy", "--save_tif"),
        (tmp_path / "renamed.npy", "TIFF"),
    ]:
        with pytest.raises(InputError, match=cure):
            read_masks(source)
    Image.fromarray(LABELS[0].astype(np.uint8)).save(tmp_path / "t0.jpg")
    with pytest.raises(InputError, match="PNG or TIFF"):
        read_masks(tmp_path)
