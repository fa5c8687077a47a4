from dataclasses import replace

import numpy as np
import pytest
import tifffile

from jointtrack.core.errors import InputError
from jointtrack.core.lineage import Lineage
from jointtrack.core.truth import UNLABELLED
from jointtrack.io.ctc import (
    list_sequences,
    read_result,
    read_truth,
    write_result,
    write_sequence,
    write_truth,
)
from jointtrack.io.movie import read_movie
from jointtrack.simulate.cells import simulate


def test_sequence_comes_back_with_its_calibration_and_silver_masks(tmp_path):
    movie, truth = simulate("cells3d", frames=3)
    write_sequence(tmp_path, "01", movie, replace(truth, silver={1: truth.gold[1]}))
    write_truth(tmp_path / "02_GT", truth)

    read, images = read_truth(tmp_path / "01_GT" / "TRA"), read_movie(tmp_path / "01")

    assert list_sequences(tmp_path) == ["01"]
    assert images.pixel_size == movie.pixel_size
    np.testing.assert_array_equal(images.frames, movie.frames)
    np.testing.assert_array_equal(read.lineage.ctc_rows(), truth.lineage.ctc_rows())
    np.testing.assert_array_equal(read.markers[2], truth.markers[2])
    assert (list(read.gold), list(read.silver)) == ([0, 1, 2], [1])


def test_same_data_gives_the_same_bytes(tmp_path):
    for name in "ab":
        write_sequence(tmp_path / name, "01", *simulate("cells3d", frames=1))

    first, second = ([file.read_bytes() for file in sorted((tmp_path / name).rglob("*.t*"))] for name in "ab")
    assert len(first) == 4
    assert first == second


def test_slices_that_nobody_outlined_are_unlabelled(tmp_path):
    _, truth = simulate("cells3d", frames=2)
    write_truth(tmp_path / "01_GT", replace(truth, gold={}))
    tifffile.imwrite(tmp_path / "01_GT/SEG/man_seg_001_007.tif", truth.gold[1][7])

    gold = read_truth(tmp_path / "01_GT").gold

    assert list(gold) == [1]
    np.testing.assert_array_equal(gold[1][7], truth.gold[1][7])
    assert (np.delete(gold[1], 7, axis=0) == UNLABELLED).all()


def test_result_passes_the_official_validation(tmp_path):
    from ctc_metrics import validate_sequence

    _, truth = simulate("dividing_cell")
    masks = np.stack(list(truth.markers.values()))

    write_result(tmp_path / "ctc", masks.astype(np.int32), truth.lineage, 4)

    assert validate_sequence(str(tmp_path / "ctc"), threads=1)["Valid"] == 1
    assert tifffile.imread(tmp_path / "ctc/mask0013.tif").dtype == np.uint16
    np.testing.assert_array_equal(read_result(tmp_path)[0], masks)


def test_labels_past_16_bits_go_to_zarr(tmp_path):
    masks = np.full((2, 4, 4), 70_000)

    write_result(tmp_path, masks, Lineage.from_ctc_rows(np.array([[70_000, 0, 1, 0]])))

    assert sorted(file.name for file in tmp_path.iterdir()) == ["labels.zarr", "res_track.txt"]
    np.testing.assert_array_equal(read_result(tmp_path)[0], masks)


@pytest.fixture
def empty_result(tmp_path):
    write_result(tmp_path, np.zeros((3, 4, 4), int), Lineage(*np.zeros((3, 0), int)))
    return tmp_path


def test_empty_result_comes_back_empty(empty_result):
    masks, lineage = read_result(empty_result)

    assert (masks.shape, len(lineage)) == ((3, 4, 4), 0)


def test_missing_mask_is_named(empty_result):
    (empty_result / "mask001.tif").unlink()

    with pytest.raises(InputError, match=r"lacks mask001\.tif"):
        read_result(empty_result)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 2", "four whole numbers"),
        ("1 0 0 0\n1 1 2 0", "label of its own"),
        ("1 0 3 0", "frames 0 to 2"),
        ("1 0 2 9", "parent that is listed"),
        ("1 0 1 0\n2 1 2 1", "after its parent ends"),
    ],
)
def test_faulty_track_file_is_refused(empty_result, text, message):
    (empty_result / "res_track.txt").write_text(text)

    with pytest.raises(InputError, match=message):
        read_result(empty_result)
