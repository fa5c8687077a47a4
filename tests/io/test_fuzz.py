"""The project's own parsers, on good input with random edits: each reads it, or says what is wrong."""

import json
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tifffile

from jointtrack import InputError
from jointtrack.config import parse
from jointtrack.core.movie import Movie
from jointtrack.io import ctc, tracks
from jointtrack.io.folder import check_output, check_result
from jointtrack.io.marks import read_examples
from jointtrack.io.movie import open_movie, read_movie
from jointtrack.io.pins import read_pins
from jointtrack.io.plate import read_groups
from jointtrack.io.point_table import read_points

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

ROUNDS = 30
ODD = [
    *",;\t\n\r\0\"' -.eµ[](){}<>/=*",
    *[
        "",
        "",
        "0",
        "-1",
        "1.5",
        "1,200",
        "1e999",
        "nan",
        "9" * 25,
        "4000000000",
        "٣",
        "²",
        "null",
        "x",
        "\ufeff",
    ],
]
SHAPE = (9, 50, 50)


def edited(text, rng):
    """With up to three of its words, numbers or marks replaced, doubled or swapped, or with its end lost."""
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(parts))
        parts[at] = rng.choice([rng.choice(ODD), rng.choice(ODD), parts[at] * 2, rng.choice(parts)])
    return "".join(parts[: rng.randrange(len(parts))] if rng.random() < 0.1 else parts)


def fuzz(text, read):
    read(text)
    rng = random.Random(text)
    for _ in range(ROUNDS):
        with suppress(InputError):
            read(edited(text, rng))


def points(path):
    table = read_points(path)
    assert np.isfinite(table.position).all() and table.position.shape[1] in (2, 3) and table.frame.min() >= 0
    assert len(table.frame) == len(table.position) == len(table.others)


def pins(path):
    table = read_pins(path, SHAPE)
    places = table[["frame", "y", "x"]].to_numpy(int)
    assert ((places >= 0) & (places < SHAPE)).all() and not (table["frame2"] <= table["frame"]).any()


def examples(path):
    places = read_examples(path, Movie(np.zeros(SHAPE)), 3)[["frame", "y", "x"]].to_numpy()
    assert ((places >= -0.5) & (places < SHAPE)).all()


def lineage(path):
    found = ctc.read_tracks(path, SHAPE[0])
    is_linked = found.predecessor >= 0
    assert (found.frame[found.predecessor[is_linked]] < found.frame[is_linked]).all()


def particle_tracks(path):
    table = tracks.read_tracks(path, 0.1)
    assert np.isfinite(table.to_numpy(float)).all() and (table["frame"] >= 0).all()


def groups(path):
    assert set(read_groups(path, ["A1", "A2", "B1"])) <= {"A1", "A2", "B1"}


def record(path):
    check_result(path.parent)
    check_output(path.parent, True)


FILES = {
    "trackpy.csv": (points, ",y,x,mass,frame\n0,2,1,7,0\n1,4,3.5,8,1\n2,4,3.5,8,2\n"),
    "imagej.xls": (points, " \tXM\tYM\tSlice\tFrame\n1\t1.5\t2.5\t1\t1\n2\t4\t4.5\t2\t2\n"),
    "storm.csv": (points, '"id","frame","x [nm]","y [nm]"\n1,1.0,150,250\n2,2.0,400,450\n'),
    "trackmate.csv": (
        particle_tracks,
        "TRACK_ID,POSITION_X,POSITION_Y,FRAME\nTrack,X,Y,Frame\n,(micron),(micron),\n1,0.1,0.2,0\nø,0.3,0.4,1\n",
    ),
    "isbi.xml": (
        particle_tracks,
        '<TrackContestISBI2012><particle><detection t="0" x="1" y="2" z="0"/><detection t="1" x="1.5" y="2"/>'
        "</particle></TrackContestISBI2012>",
    ),
    "pins.csv": (pins, "kind,frame,y,x,frame2,y2,x2,count\nlink,3,12,40,2,13,42,\ncount,1,5,6,,,,2\n"),
    "examples.csv": (examples, "frame;y;x;count;divides\n1;2,5;3;2;\n0;4;5;;yes\n"),
    "man_track.txt": (lineage, "1 0 4 0\n2 5 8 1\n3 5 6 1\n7 2 3 0\n"),
    "plate.csv": (groups, "movie,group\na01.tif,control\nA2,control\nB1,drug 10 µM\n"),
    "run.json": (record, '{"format": 1, "files": ["run.json"]}'),
}


@pytest.mark.parametrize("name", FILES)
def test_text_file(name, tmp_path):
    parser, text = FILES[name]

    def read(text):
        (tmp_path / name).write_bytes(text.encode())
        parser(tmp_path / name)

    fuzz(text, read)


def is_sound(movie):
    sizes = [*(movie.pixel_size or ()), movie.frame_interval or 1]
    return movie.frames.ndim in (3, 4) and movie.frames.size and 0 < min(sizes) <= max(sizes) < np.inf


@pytest.mark.parametrize(
    "description",
    [
        "ImageJ=1.5\nimages=4\nframes=2\nslices=2\nhyperstack=true\nunit=um\nspacing=2\nfinterval=3\ntunit=min\n",
        '<?xml version="1.0"?><OME><Image ID="a" Name="a"><Pixels DimensionOrder="XYCZT" Type="uint8" '
        'SizeX="6" SizeY="5" SizeC="1" SizeZ="1" SizeT="4" PhysicalSizeX="1" PhysicalSizeY="1"><TiffData/>'
        '<Plane TheZ="0" TheC="0" DeltaT="0"/><Plane TheZ="0" TheC="0" DeltaT="2"/></Pixels></Image></OME>',
    ],
    ids=["imagej", "ome"],
)
def test_description_of_a_tiff(description, tmp_path):
    def read(text):
        pixels, options = np.ones((4, 5, 6), np.uint8), {"photometric": "minisblack", "metadata": None}
        tifffile.imwrite(tmp_path / "movie.tif", pixels, description=text.encode(), **options)
        assert is_sound(read_movie(tmp_path / "movie.tif"))

    fuzz(description, read)


def test_metadata_of_an_ome_zarr(tmp_path):
    import zarr

    zarr.create_group(tmp_path, zarr_format=2).create_array("0", data=np.ones((3, 5, 6), np.uint8))
    axes = [{"name": "t", "type": "time", "unit": "minute"}, *({"name": n, "unit": "nm"} for n in "yx")]
    level = {"path": "0", "coordinateTransformations": [{"scale": [2, 300, 300]}]}

    def read(text):
        (tmp_path / ".zattrs").write_bytes(text.encode())
        assert is_sound(read_movie(tmp_path))

    fuzz(json.dumps({"multiscales": [{"axes": axes, "datasets": [level]}]}, separators=",:"), read)


@pytest.mark.parametrize("names", ["a-t-1-c-1|a-t-2-c-1|a-t-3-c-1", "2024y01m05d_23h30m|2024y01m06d_00h30m"])
def test_names_of_frames(names, tmp_path_factory):
    frame = tmp_path_factory.mktemp("one") / "frame.tif"
    tifffile.imwrite(frame, np.ones((5, 6), np.uint8))

    def read(text):
        folder, stems = tmp_path_factory.mktemp("frames"), set(re.sub("[/\0]", "", text).split("|"))
        for stem in stems:
            (folder / f"{stem}.tif").hardlink_to(frame)
        assert open_movie(folder).shape[0] <= 2 * len(stems)

    fuzz(names, read)


def test_pattern_axes_and_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for t, c in np.ndindex(2, 2):
        tifffile.imwrite(f"A1_t{t}_w{c}.tif", np.ones((5, 6), np.uint8))

    def read(text):
        pattern, *options = text.split("|")
        given = {
            key: value for key, value in parse(options).items() if key in ("axes", "channel", "position")
        }
        assert is_sound(read_movie(Path(f"./{pattern.lstrip('/')}"), **given))

    fuzz("{name}_t{t}_w{c}.tif|axes=TCYX|channel=1|position=A1", read)
