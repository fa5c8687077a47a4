import json
import logging
import struct
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.formats import positions
from jointtrack.io.masks import read_masks
from jointtrack.io.movie import open_movie, read_movie, read_training_movie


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
        (["t0.tif", "t1.tif", "t9.tif"], "between t1.tif and t9.tif"),
        (["t0_c0.tif", "t0_c1.tif", "t1_c0.tif", "t1_c1.tif"], "several series"),
        (["d1_h12.tif", "d1_h18.tif", "d2_h00.tif", "d2_h06.tif"], "no running number"),
        (["gfp_0.tif", "gfp_1.tif", "rfp_2.tif"], "gfp_0.tif, rfp_2.tif"),
    ],
)
def test_folder_that_is_not_one_series_is_refused(tmp_path, names, message):
    write_frames(tmp_path, names)

    assert message in refusal(read_movie, tmp_path)


@pytest.mark.parametrize("word", ["t", "well"])
def test_stacks_that_may_be_movies_of_their_own_give_a_warning(tmp_path, word, caplog):
    write_frames(tmp_path, [f"{word}1.tif", f"{word}2.tif"], shape=(6, 8, 9))

    read_movie(tmp_path)

    assert ("{name}.tif" in caplog.text) == (word == "well")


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


def test_frames_saved_as_channels_are_refused_with_their_axes(tmp_path):
    tifffile.imwrite(tmp_path / "movie.tif", pixels(6, 8, 9), imagej=True)

    assert "axes=TYX" in refusal(read_movie, tmp_path / "movie.tif")


def test_ome_units_and_plane_times_are_converted(tmp_path):
    sizes = {"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.65}
    metadata = {"axes": "TYX", "Plane": {"DeltaT": [1.0, 31.0, 61.0]}, **sizes}
    tifffile.imwrite(tmp_path / "movie.ome.tif", pixels(3, 8, 9), metadata=metadata)

    movie = read_movie(tmp_path / "movie.ome.tif")

    assert movie.pixel_size == pytest.approx((0.65, 0.65))
    assert movie.frame_interval == 30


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


@pytest.mark.parametrize("kind", STACKS)
def test_run_of_frames_is_read_from_any_stack(tmp_path, kind):
    frames = pixels(4, 8, 9)
    STACKS[kind](tmp_path / "movie.tif", frames)

    movie = open_movie(tmp_path / "movie.tif")

    assert (movie.name, movie.shape) == ("movie", (4, 8, 9))
    np.testing.assert_array_equal(movie.pixels(slice(1, 3))[0], frames[1:3])


def test_opening_a_folder_reads_no_other_frames_than_asked_for(tmp_path):
    frames = write_frames(tmp_path, [f"t{t}.tif" for t in range(5)])
    (tmp_path / "t4.tif").write_text("still being written")

    movie = open_movie(tmp_path)

    np.testing.assert_array_equal(movie.pixels(slice(4))[0], frames[:4])
    assert "t4.tif is not a whole TIFF" in refusal(movie.read)


@pytest.mark.parametrize(
    "numbers",
    [
        [300, 301, 302, 304],
        [1, 2, 3, 5],
        [0, 998, 2003, 4001],
        ["00d23h00m", "00d23h30m", "01d00h00m", "01d01h00m"],
    ],
)
def test_missing_number_is_an_empty_frame_and_strays_are_left_out(tmp_path, numbers, caplog):
    frames = write_frames(tmp_path, [f"A1_{number}.tif" for number in numbers])
    write_frames(tmp_path, ["overview.tif"], shape=(30, 30))

    np.testing.assert_array_equal(read_movie(tmp_path).frames, np.insert(frames, 3, 0, axis=0))
    assert f"after A1_{numbers[2]}.tif" in caplog.text and "overview.tif" in caplog.text


def test_pattern_picks_wells_channels_and_masks_from_one_folder(tmp_path):
    folder, data = tmp_path / "plate [1], 5µM", pixels(2, 3, 3, 8, 9)
    folder.mkdir()
    for (w, well), t, (c, kind) in product(
        enumerate(["A2", "A10"]), range(3), enumerate(["dapi", "gfp", "seg"])
    ):
        tifffile.imwrite(folder / f"{well}_t{t + 9}_{kind}.tif", data[w, t, c])

    movie = read_movie(folder / "{name}_t{t}_{c}.tif", channel="gfp", position=1)

    assert (movie.name, list(movie.channels)) == ("A10", ["dapi", "gfp", "seg"])
    np.testing.assert_array_equal(movie.frames, data[1, :, 1])
    np.testing.assert_array_equal(movie.channels["dapi"], data[1, :, 0])
    np.testing.assert_array_equal(read_masks(folder / "A2_*_seg.tif").frames, data[0, :, 2])
    assert read_movie(folder / "A2_t{t}_gfp.tif").name == "A2_gfp"
    assert "{t} is the frame number" in refusal(read_movie, folder)
    assert "(A2, A10)" in refusal(read_movie, folder / "{name}_t{t}_gfp.tif")
    assert "No file matches" in refusal(read_movie, folder / "B1_t{t}_gfp.tif")


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["2024y01m31d_12h00m", "2024y01m31d_18h00m", "2024y02m01d_00h00m", "2024y02m01d_06h00m"], ""),
        (["31-01_t9", "31-01_t10", "01-02_t11", "01-02_t12"], "*{t}.tif"),
    ],
)
def test_frames_keep_their_order_past_midnight(tmp_path, names, pattern):
    frames = write_frames(tmp_path, [f"A1_{name}.tif" for name in names])

    np.testing.assert_array_equal(read_movie(tmp_path / pattern).frames, frames)


def test_channel_is_the_number_in_the_files_name(tmp_path):
    frames = write_frames(tmp_path, ["t0_w1.tif", "t1_w1.tif", "t0_w2.tif", "t1_w2.tif"])

    np.testing.assert_array_equal(read_movie(tmp_path / "t{t}_w{c}.tif", channel=1).frames, frames[:2])
    assert "channel=1 to channel=2" in refusal(read_movie, tmp_path / "t{t}_w{c}.tif", channel=0)


def test_further_axis_holds_positions_or_is_refused_but_is_never_z(tmp_path):
    data = pixels(3, 5, 8, 9)
    for letter in "RA":
        tifffile.imwrite(tmp_path / f"{letter}.tif", data, metadata={"axes": f"T{letter}YX"})

    np.testing.assert_array_equal(read_movie(tmp_path / "R.tif", position=3).frames, data[:, 3])
    assert "5 position(s)" in refusal(read_movie, tmp_path / "R.tif")
    assert "axes=" in refusal(read_movie, tmp_path / "A.tif")


def write_micro_manager(path, frames, position, count):
    """Each page is a directory of 162 bytes and then its pixels. An index says which page is which."""
    summary = json.dumps({"MicroManagerVersion": "2.0", "Frames": len(frames), "Positions": count}).encode()
    (_, height, width), size, note = frames.shape, frames[0].nbytes, 40 + len(summary)
    starts = [note + 8 + t * (162 + size) for t in range(len(frames) + 1)]
    data = struct.pack("<2sH9I", b"II", 42, starts[0], 54773648, starts[-1], *[0] * 4, 2355492, len(summary))
    data += summary + b'{"a": 1}'
    for start, following, frame in zip(starts, [*starts[1:-1], 0], frames, strict=False):
        tags = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 273: start + 162, 274: 1, 277: 1}
        tags |= {278: height, 279: size, 284: 1, 296: 1}
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        data += b"\x0d\0" + entries + struct.pack("<HHIII", 51123, 2, 8, note, following) + frame.tobytes()
    index = [number for t, start in enumerate(starts[:-1]) for number in (0, 0, t, position, start)]
    path.write_bytes(data + np.array([3453623, len(frames), *index, *[0] * 50], "<u4").tobytes())


def test_micro_managers_file_is_its_own_position(tmp_path):
    data = pixels(2, 3, 8, 9)
    for k, frames in enumerate(data):
        write_micro_manager(tmp_path / f"a_MMStack_Pos{k}.ome.tif", frames, k, len(data))

    assert list(positions(tmp_path / "a_MMStack_Pos1.ome.tif")) == [""]
    np.testing.assert_array_equal(read_movie(tmp_path / "a_MMStack_Pos1.ome.tif").frames, data[1])


def test_positions_keep_their_own_calibration_and_get_safe_names(tmp_path):
    path, data = tmp_path / "plate.ome.tif", pixels(2, 5, 2, 8, 9)
    with tifffile.TiffWriter(path) as file:
        for name, size, movie in zip(["A1", "../B:2"], [0.5, 2], data, strict=True):
            sizes = {"PhysicalSizeX": size, "PhysicalSizeY": size}
            file.write(
                movie, metadata={"axes": "TCYX", "Name": name, "Channel": {"Name": ["a/b", "c"]}, **sizes}
            )

    movie = read_movie(path, channel="c", position=1)

    assert (movie.name, movie.pixel_size, list(movie.channels)) == ("plate__B_2", (2, 2), ["a_b", "c"])
    np.testing.assert_array_equal(movie.frames, data[1, :, 1])
    assert "position=A1" in refusal(read_movie, path)
    assert "but not C3" in refusal(read_movie, path, position="C3")
    assert "just one movie" in refusal(read_movie, data[0, :, 0], position="C3")


def test_unknown_pixels_are_filled_in_a_copy():
    frames = np.full((2, 12, 12), 10.0)
    frames[0, 6:11, 6:11] = 50
    holed = frames.copy()
    holed[0, 8, 8], holed[0, :3], holed[1, 0, 0] = np.nan, np.nan, np.inf

    np.testing.assert_array_equal(read_movie(holed).frames, frames)
    assert np.isnan(holed[0, 8, 8])


def claim_in_ome(path):
    tifffile.imwrite(path, pixels(5, 8, 9), ome=True, metadata={"axes": "TYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeT="5"', 'SizeT="2000000000"'))


def claim_in_tags(path):
    tifffile.imwrite(path, pixels(8, 9), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(2_000_000)


def claim_in_zarr(path):
    import zarr

    zarr.create_array(path, shape=(10**6, 40_000, 40_000), chunks=(1, 512, 512), dtype="uint16")


@pytest.mark.parametrize("claim", [claim_in_ome, claim_in_tags, claim_in_zarr])
def test_impossible_size_is_refused_with_the_limit(tmp_path, claim):
    claim(tmp_path / "huge")

    assert "The limit" in refusal(read_movie, tmp_path / "huge")


def test_training_names_its_own_options():
    data = SimpleNamespace(axes="TCYX", channel=None, pixel_size=None)

    assert "one of data.channel=0" in refusal(read_training_movie, pixels(3, 2, 8, 9), data)
