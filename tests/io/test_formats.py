"""The same movie, and the same masks, however they were saved."""

import json
from collections import defaultdict

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import jointtrack
from jointtrack.api.fingerprint import fingerprint
from jointtrack.core.errors import InputError
from jointtrack.io import arrays, vendor
from jointtrack.io.formats import positions
from jointtrack.io.masks import read_masks
from jointtrack.io.movie import open_movie, read_movie

SIZE, INTERVAL = 0.5, 120
OME = {"PhysicalSizeX": SIZE, "PhysicalSizeY": SIZE, "TimeIncrement": INTERVAL}


def two_channels(frames):
    return np.stack([frames[::-1], frames], axis=1)


def describe(group, **metadata):
    group.attrs.update(
        metadata if group.metadata.zarr_format == 2 else {"ome": {"version": "0.5", **metadata}}
    )


def put_image(group, pixels, unit="micrometer", size=SIZE):
    """As TCZYX, with half of the pixel size in the scale that all levels share."""
    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": unit} for name in "zyx"]
    own, shared = (
        [{"type": "scale", "scale": s}] for s in ([1, 1, 1, 2 * size, 2 * size], [2, 1, 1, 0.5, 0.5])
    )
    group.create_array("s0", data=pixels[:, :, None], chunks=(len(pixels), 1, 1, *pixels.shape[2:]))
    image = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": own}]}
    channels = [{"label": name} for name in ("GFP", "H2B")[-pixels.shape[1] :]]
    describe(
        group, multiscales=[{**image, "coordinateTransformations": shared}], omero={"channels": channels}
    )
    return group


def put_labels(image, **named):
    describe(image.create_group("labels"), labels=list(named))
    for name, masks in named.items():
        put_image(image["labels"].create_group(name), masks[:, None])


def put_plate(path, wells):
    plate = zarr.open_group(path, zarr_format=2)
    describe(plate, plate={"wells": [{"path": well} for well in wells]}, **{"bioformats2raw.layout": 3})
    for well, fields in wells.items():
        describe(plate.create_group(well), well={"images": [{"path": str(k)} for k in range(len(fields))]})
        for k, frames in enumerate(fields):
            put_image(plate[well].create_group(str(k)), frames[:, None])
    return plate


def folder(name, save, first=0, pattern=""):
    def write(path, frames):
        path.mkdir()
        for t, frame in enumerate(frames, first):
            save(path / name.format(t), frame)
        return path / pattern, {}

    return write


def save_png(path, frame):
    Image.fromarray(frame).save(path)


def beside_masks(path, frame):
    tifffile.imwrite(path, frame)
    tifffile.imwrite(path.with_stem(path.stem + "_cp_masks"), frame // 200)


def tiff(convert, options=None, **settings):
    def write(path, frames):
        tifffile.imwrite(path.with_suffix(".tif"), convert(frames), **settings)
        return path.with_suffix(".tif"), options or {}

    return write


def appended(path, frames):
    for frame in frames:
        tifffile.imwrite(path, frame, append=True)
    return path, {}


def ome_positions(path, frames):
    with tifffile.TiffWriter(path, ome=True) as file:
        for movie in (frames[::-1], frames):
            file.write(movie, metadata={"axes": "TYX", **OME})
    return path, {"position": 1}


def ome_zarr(version):
    def write(path, frames):
        put_image(zarr.open_group(path, zarr_format=version), two_channels(frames), "nanometer", 1000 * SIZE)
        return path, {"channel": "H2B"}

    return write


def bioformats2raw(path, frames):
    root = zarr.open_group(path, zarr_format=2)
    describe(root, **{"bioformats2raw.layout": 3})
    put_image(root.create_group("0"), frames[:, None])
    return path, {}


def plate(path, frames):
    put_plate(path, {"A/1": [frames[::-1]], "B/2": [frames[::-1], frames]})
    return path, {"position": "B2_1"}


def czi(path, frames):
    pytest.importorskip("bioio_czi")
    from pylibCZIrw.czi import create_czi

    with create_czi(str(path.with_suffix(".czi"))) as file:
        for t, c in np.ndindex(len(frames), 2):
            file.write(two_channels(frames)[t, c, ..., None], plane={"T": t, "C": c, "Z": 0})
        file.write_metadata(channel_names={0: "GFP", 1: "H2B"}, scale_x=SIZE / 1e6, scale_y=SIZE / 1e6)
    return path.with_suffix(".czi"), {"channel": "H2B", "frame_interval": INTERVAL}


def ilastik_h5(path, frames):
    with pytest.importorskip("h5py").File(path.with_suffix(".h5"), "w") as file:
        file["exported_data"] = frames.transpose(0, 2, 1)[..., None]
        file["exported_data"].attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "txyc"]})
    return path.with_suffix(".h5"), {}


def npy(path, frames):
    np.save(path.with_suffix(".npy"), frames)
    return path.with_suffix(".npy"), {}


IMAGEJ = {"axes": "TCYX", "unit": "um", "finterval": INTERVAL}
CALIBRATED = {
    "hyperstack": tiff(
        two_channels, {"channel": 1}, imagej=True, resolution=(1 / SIZE,) * 2, metadata=IMAGEJ
    ),
    "OME-TIFF": tiff(two_channels, {"channel": 1}, ome=True, metadata={"axes": "TCYX", **OME}),
    "OME-TIFF positions": ome_positions,
    "OME-Zarr 0.4": ome_zarr(2),
    "OME-Zarr 0.5": ome_zarr(3),
    "bioformats2raw": bioformats2raw,
    "plate": plate,
    "CZI": czi,
}
FORMS = {
    **CALIBRATED,
    "TIFF frames from 300": folder("t{}.tif", tifffile.imwrite, first=300),
    "PNG frames from 1": folder("t{}.png", save_png, first=1),
    "frames beside masks": folder("t{}.tif", beside_masks, pattern="t{t}.tif"),
    "pages": tiff(np.asarray, metadata=None),
    "floats": tiff(np.float64),
    "appended": appended,
    "grey RGB": tiff(lambda frames: np.stack([frames] * 3, -1), photometric="rgb"),
    "green RGB": tiff(lambda frames: np.stack([0 * frames, frames, 0 * frames], -1), photometric="rgb"),
    "HDF5": ilastik_h5,
    "npy": npy,
    "zarr array": lambda path, frames: (zarr.create_array(path, data=frames) and path, {}),
    "dask": lambda _, frames: (pytest.importorskip("dask.array").from_array(frames, (1, 50, 50)), {}),
}


@pytest.fixture(scope="module")
def frames(scene):
    return scene[0].frames[4:10]


@pytest.fixture(scope="module")
def tracks(frames):
    return jointtrack.track(frames).table


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_movie_gives_the_same_tracks(form, frames, tracks, tmp_path):
    source, options = FORMS[form](tmp_path / "well [A1], a=b+5µM", frames)

    result = jointtrack.track(source, **options)

    columns = ["track_id", "frame", "y", "x", "parent_id", "p_link", "area_px"]
    assert len(tracks) > len(frames) and result.table[columns].equals(tracks[columns])
    assert result.source.pixel_size == (pytest.approx((SIZE, SIZE)) if form in CALIBRATED else None)
    assert result.source.frame_interval == (INTERVAL if form in CALIBRATED else None)


def test_tracks_cross_a_missing_frame_and_unknown_pixels(scene, tmp_path):
    frames = scene[0].frames[:5].astype(np.float32)
    whole = jointtrack.track(frames).table
    frames[np.random.default_rng(0).random(frames.shape) < 0.02] = frames[:, :3] = np.nan
    folder("t{}.tif", tifffile.imwrite)(tmp_path / "movie", frames)
    (tmp_path / "movie/t2.tif").unlink()

    table = jointtrack.track(tmp_path / "movie").table

    assert (
        table.interpolated.equals(table.frame == 2) and table.track_id.nunique() == whole.track_id.nunique()
    )
    assert (
        np.abs(table.sort_values(["frame", "y"]).y.values - whole.sort_values(["frame", "y"]).y.values).max()
        < 2
    )


def test_masks_are_found_in_an_image_and_in_each_well(tmp_path):
    frames = np.arange(5 * 8 * 9, dtype=np.uint16).reshape(5, 8, 9)
    wells = put_plate(tmp_path / "plate.zarr", {"A/1": [frames], "A/2": [frames]})
    put_labels(wells["A/1/0"], nuclei=frames % 3)
    put_labels(wells["A/2/0"], nuclei=frames % 4, cells=frames % 5)

    assert list(positions(tmp_path / "plate.zarr")) == ["A1", "A2"]
    np.testing.assert_array_equal(read_masks(tmp_path / "plate.zarr", position="A1").frames, frames % 3)
    np.testing.assert_array_equal(read_masks(tmp_path / "plate.zarr/A/2/0/labels/cells").frames, frames % 5)
    with pytest.raises(InputError, match="label images nuclei, cells"):
        read_masks(tmp_path / "plate.zarr", position="A2")


def test_corrected_calibration_is_not_taken_for_a_finished_job(tmp_path):
    image, config = (
        put_image(zarr.open_group(tmp_path, zarr_format=2), np.ones((5, 1, 8, 9))),
        defaultdict(str),
    )
    before = fingerprint(config.copy(), [open_movie(tmp_path)])

    describe(image, multiscales=json.loads(json.dumps(image.attrs["multiscales"]).replace("micro", "nano")))

    assert fingerprint(config, [open_movie(tmp_path)]) != before


def test_zarr_scale_of_one_is_unknown_and_a_cut_chunk_is_refused(tmp_path):
    put_image(zarr.open_group(tmp_path, zarr_format=2), np.ones((5, 1, 8, 9)), size=1)
    assert read_movie(tmp_path).pixel_size is None

    (tmp_path / "s0/0.0.0.0.0").write_bytes(b"cut")
    with pytest.raises(InputError, match="cannot be read"):
        read_movie(tmp_path)


@pytest.mark.parametrize(("suffix", "cure"), [("nd2", "extra 'bioio'"), ("h5", "Install h5py")])
def test_missing_library_is_named(suffix, cure, tmp_path, monkeypatch):
    for module in (arrays, vendor):
        monkeypatch.setattr(module, "find_spec", lambda _: None)
    (tmp_path / f"movie.{suffix}").touch()

    with pytest.raises(InputError, match=cure):
        read_movie(tmp_path / f"movie.{suffix}")
