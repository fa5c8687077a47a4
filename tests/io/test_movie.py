import logging

import numpy as np
import pytest
import tifffile

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.movie import read_masks, read_movie


def pixels(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def write_frames(folder, names, shape=(8, 9)):
    frames = pixels(len(names), *shape)
    for name, frame in zip(names, frames, strict=True):
        tifffile.imwrite(folder / name, frame, photometric="minisblack")
    return frames


def refusal(read, *args, **options):
    with pytest.raises(InputError) as error:
        read(*args, **options)
    assert "\n" not in str(error.value)
    return str(error.value)


def write_appended(path, frames):
    for frame in frames:
        tifffile.imwrite(path, frame, append=True)


STACKS = {
    "shaped": lambda path, frames: tifffile.imwrite(path, frames, photometric="minisblack"),
    "pages": lambda path, frames: tifffile.imwrite(path, frames, photometric="minisblack", metadata=None),
    "compressed": lambda path, frames: tifffile.imwrite(
        path, frames, photometric="minisblack", compression="lzw"
    ),
    "big-endian": lambda path, frames: tifffile.imwrite(
        path, frames, photometric="minisblack", byteorder=">"
    ),
    "slices": lambda path, frames: tifffile.imwrite(path, frames, imagej=True, metadata={"axes": "ZYX"}),
    "ome": lambda path, frames: tifffile.imwrite(path, frames, ome=True, metadata={"axes": "TYX"}),
    "grey-rgb": lambda path, frames: tifffile.imwrite(path, np.stack([frames] * 3, -1), photometric="rgb"),
    "planes": lambda path, frames: tifffile.imwrite(path, frames, photometric="rgb", planarconfig="separate"),
    "appended": write_appended,
}


@pytest.mark.parametrize("kind", STACKS)
def test_stack_gives_the_frames_that_were_saved(tmp_path, kind):
    path, frames = tmp_path / "well A1 (2), 10µM.tif", pixels(4, 8, 9)
    STACKS[kind](path, frames)

    movie = read_movie(str(path))

    np.testing.assert_array_equal(movie.frames, frames, strict=True)
    assert (movie.pixel_size, movie.frame_interval) == (None, None)


@pytest.mark.parametrize("kind", STACKS)
def test_truncated_stack_never_gives_fewer_or_other_frames(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(logging.getLogger("tifffile"), "disabled", True)
    path, frames = tmp_path / "movie.tif", pixels(4, 20, 20)
    STACKS[kind](path, frames)
    whole = path.read_bytes()

    for length in range(0, len(whole), len(whole) // 23):
        path.write_bytes(whole[:length])
        try:
            movie = read_movie(path)
        except InputError:
            continue
        np.testing.assert_array_equal(movie.frames, frames)


def test_folder_is_read_in_natural_order_without_hidden_files(tmp_path):
    frames = write_frames(tmp_path, ["t9.tif", "t10.TIF", "t11.tiff"])
    (tmp_path / "._t9.tif").write_bytes(b"resource fork")

    np.testing.assert_array_equal(read_movie(tmp_path).frames, frames)


def test_folder_of_volumes_is_a_3d_movie_with_the_inputs_digits(tmp_path):
    frames = write_frames(tmp_path, ["exp2_t0000.tif", "exp2_t0001.tif"], shape=(3, 8, 9))

    movie = read_movie(tmp_path, axes="ZYX")

    np.testing.assert_array_equal(movie.frames, frames)
    assert movie.digits == 4


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no .tif"),
        (["t0.tif", "t1.tif", "t3.tif"], "between t1.tif and t3.tif"),
        (["t0_c0.tif", "t0_c1.tif", "t1_c0.tif", "t1_c1.tif"], "several series"),
        (["gfp_0.tif", "gfp_1.tif", "rfp_2.tif"], "gfp_0.tif, rfp_2.tif"),
    ],
)
def test_folder_that_is_not_one_series_is_refused(tmp_path, names, message):
    write_frames(tmp_path, names)

    assert message in refusal(read_movie, tmp_path)


def test_frame_of_another_shape_is_named(tmp_path):
    write_frames(tmp_path, ["t0.tif", "t1.tif"])
    write_frames(tmp_path, ["t2.tif"], shape=(8, 8))

    assert "t2.tif has shape (8, 8)" in refusal(read_movie, tmp_path)


def test_missing_or_foreign_file_is_refused(tmp_path):
    (tmp_path / "notes.tif").write_text("not an image")

    assert "does not exist" in refusal(read_movie, tmp_path / "absent.tif")
    assert "not a whole TIFF" in refusal(read_movie, tmp_path / "notes.tif")


def test_imagej_hyperstack_needs_a_channel_and_is_calibrated(tmp_path):
    path, data = tmp_path / "movie.tif", pixels(2, 3, 2, 8, 9)
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 2.0, "finterval": 5, "tunit": "min"}
    tifffile.imwrite(path, data, imagej=True, resolution=(4, 2), metadata=metadata)

    movie = read_movie(path, channel=1)

    np.testing.assert_array_equal(movie.frames, data[:, :, 1])
    assert (movie.pixel_size, movie.frame_interval) == ((2.0, 0.5, 0.25), 300.0)
    assert read_movie(path, channel=1, pixel_size=0.1).pixel_size == (2.0, 0.1, 0.1)
    assert "channel=" in refusal(read_movie, path)


def test_ome_units_and_plane_times_are_converted(tmp_path):
    sizes = {"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.65}
    metadata = {"axes": "TYX", "Plane": {"DeltaT": [1.0, 31.0, 61.0]}, **sizes}
    tifffile.imwrite(tmp_path / "movie.ome.tif", pixels(3, 8, 9), metadata=metadata)

    movie = read_movie(tmp_path / "movie.ome.tif")

    assert movie.pixel_size == pytest.approx((0.65, 0.65))
    assert movie.frame_interval == 30


def test_file_with_several_positions_is_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "plate.ome.tif") as file:
        for _ in range(2):
            file.write(pixels(5, 8, 9), metadata={"axes": "TYX"})

    assert "2 separate series" in refusal(read_movie, tmp_path / "plate.ome.tif")


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((8, 9), {}, lambda data: data[None]),
        ((1, 8, 9), {}, lambda data: data),
        ((5, 1, 8, 9), {}, lambda data: data[:, 0]),
        ((5, 6, 8, 9), {}, lambda data: data),
        ((1, 6, 8, 9), {}, lambda data: data),
        ((5, 2, 8, 9), {"channel": 1}, lambda data: data[:, 1]),
        ((5, 8, 9, 3), {"channel": 2}, lambda data: data[..., 2]),
        ((5, 2, 8, 9), {"axes": "TZYX"}, lambda data: data),
        ((8, 9, 5), {"axes": "yxt"}, lambda data: np.moveaxis(data, 2, 0)),
        ((6, 8, 9), {"axes": "ZYX"}, lambda data: data[None]),
    ],
)
def test_array_is_ordered_as_time_then_space(shape, options, expected):
    data = pixels(*shape)

    np.testing.assert_array_equal(read_movie(data, **options).frames, expected(data), strict=True)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pixels(5, 2, 8, 9), {}, "axes="),
        (pixels(5, 6, 7, 8, 9), {}, "axes="),
        (pixels(8, 9, 3), {}, "channel="),
        (pixels(5, 8, 9, 3), {}, "channel="),
        (pixels(5, 8, 9), {"channel": 1}, "channel=1"),
        (pixels(5, 8, 9), {"axes": "TCYX"}, "4 axes"),
        (pixels(5, 8, 9), {"axes": "TXX"}, "not valid"),
        (pixels(5, 8, 9), {"pixel_size": 0}, "pixel_size=0"),
        (pixels(5, 6, 8, 9), {"pixel_size": 0.5}, "z step"),
        (pixels(5, 8, 9), {"frame_interval": "soon"}, "frame_interval=soon"),
        (pixels(0, 8, 9), {}, "no image"),
        (None, {}, "no image"),
        (np.full((2, 8, 9), np.nan), {}, "NaN"),
        (pixels(2, 8, 9, dtype=complex), {}, "complex"),
        ([pixels(8, 9), pixels(8, 8)], {}, "equal frames"),
    ],
)
def test_unusable_array_is_refused_with_its_cause(data, options, message):
    assert message in refusal(read_movie, data, **options)


def test_tensors_and_zarr_arrays_are_read():
    import torch
    import zarr

    data = pixels(3, 8, 9, dtype=np.float32)

    for source in (torch.tensor(data, requires_grad=True), torch.tensor(data).bfloat16(), zarr.array(data)):
        np.testing.assert_array_equal(read_movie(source).frames, data, strict=True)


def test_movie_keeps_the_calibration_that_is_not_overridden():
    movie = read_movie(Movie(pixels(2, 3, 8, 9), (2.0, 1.0, 1.0), 60.0, digits=4), frame_interval=30)

    assert (movie.shape, movie.pixel_size, movie.frame_interval, movie.digits) == (
        (3, 8, 9),
        (2, 1, 1),
        30,
        4,
    )


def test_whole_floats_are_labels():
    labels = pixels(2, 8, 9, dtype=np.uint32) * 1000

    np.testing.assert_array_equal(read_masks(labels.astype(float)).frames, labels, strict=True)


@pytest.mark.parametrize("foreground", [np.True_, np.uint8(1), np.uint8(255)])
def test_binary_masks_get_a_label_per_part(foreground):
    row = np.array([1, 1, 0, 1, 0, 1], bool) * foreground

    assert read_masks(np.tile(row, (2, 5, 1))).frames[1, 0].tolist() == [1, 1, 0, 2, 0, 3]


@pytest.mark.parametrize("value", [-1, 0.5])
def test_negative_or_fractional_masks_are_refused(value):
    assert "not labels" in refusal(read_masks, np.full((2, 8, 9), value))
