import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jointtrack
from jointtrack import InputError
from jointtrack.detect.detector import Detector
from jointtrack.io.pins import read_pins
from jointtrack.napari.session import Session


@pytest.fixture(scope="module", params=["joint", "conservation"])
def saved(request, data, tmp_path_factory):
    """A result, and a folder that holds it as `out` beside its movie."""
    root = tmp_path_factory.mktemp("saved")
    shutil.copy(data / "movie.tif", root)
    result = jointtrack.track(root / "movie.tif", tracker=request.param, border=20, pixel_size=0.5)
    result.save(root / "out")
    return result, root


@pytest.fixture
def moved(saved, tmp_path):
    return shutil.copytree(saved[1] / "out", tmp_path / "out")


def a_cell(result):
    return tuple(result.table.query("frame == 3")[["frame", "y", "x"]].iloc[0])


def test_a_saved_result_is_corrected_as_the_one_in_memory_is_and_without_the_network(
    saved, pin, broken, monkeypatch
):
    (result, root), pins = saved, [pin("count", a_cell(saved[0]), count=2), pin("cell", (9, 5, 90))]
    pd.DataFrame(pins).to_csv(root / "pins.csv", index=False)
    rerun = jointtrack.track(
        root / "movie.tif",
        **{name: result.config[name] for name in ("border", "pixel_size")},
        tracker=result.config["tracker"]["name"],
        pins=root / "pins.csv",
    )
    monkeypatch.delattr(Detector, "maps")

    loaded = jointtrack.load(root / "out")
    loaded.corrected(root / "pins.csv").save(root / "corrected")
    again = jointtrack.load(root / "corrected")

    pd.testing.assert_frame_equal(loaded.table, result.table)
    pd.testing.assert_frame_equal(loaded.review, result.review)
    assert len(pd.read_csv(root / "out/review.csv")) == len(result.review)
    assert not broken(again, pins) and len(broken(result, pins)) == 2
    assert np.array_equal(again.masks, rerun.masks)
    assert again.pins.equals(rerun.pins) and len(pd.read_csv(root / "corrected/pins.csv")) == 2


def test_without_its_movie_unchanged_cells_keep_their_intensities(saved, moved, pin, caplog):
    state = json.loads((moved / "state/state.json").read_text())
    (moved / "state/state.json").write_text(json.dumps(state | {"movie": ["gone.tif"]}))

    result = jointtrack.load(moved).corrected([pin("cell", (9, 5, 90))])
    result.save(moved, overwrite=True)

    assert "no longer at" in caplog.text and result.movie is None
    early = [table.query("frame == 0")["mean_intensity"].tolist() for table in (result.table, saved[0].table)]
    assert early[0] == pytest.approx(early[1], abs=1e-3)
    assert result.table.query("y < 12")["mean_intensity"].isna().all()


def test_a_result_without_state_opens_but_is_not_solved_again(saved, moved, pin):
    shutil.rmtree(moved / "state")

    result = jointtrack.load(moved)

    assert np.array_equal(result.masks, saved[0].masks) and "impact" in result.review
    columns = ["track_id", "frame", "p_link", "area_um2"]
    pd.testing.assert_frame_equal(result.table[columns], saved[0].table[columns], atol=1e-4)
    with pytest.raises(InputError, match="Track the movie once more"):
        result.corrected([pin("cell", (0, 5, 5))])


def test_a_corrected_result_keeps_its_ids_and_pins_without_state(saved, pin, tmp_path):
    result = saved[0].corrected([pin("cell", (0, 5, 90))])  # the earliest track has the highest id
    result.save(tmp_path / "out")
    shutil.rmtree(tmp_path / "out/state")

    loaded = jointtrack.load(tmp_path / "out")

    columns = ["track_id", "lineage_id", "frame", "label"]
    assert loaded.table[columns].equals(result.table[columns]) and loaded.pins.equals(result.pins)


def test_two_windows_lose_none_of_each_others_pins(moved, pin, broken):
    one, other = Session(moved), Session(moved)
    pins = [pin("cell", (t, 5, 90)) for t in (1, 5, 9)]

    for session, new in zip((one, other, one), pins, strict=True):
        session.add([new])
    with pytest.raises(InputError, match="changed elsewhere"):
        other.undo()

    assert len(pd.read_csv(one.pin_file)) == 3
    assert not broken(one.result, pins) and not broken(other.result, pins)


def test_pins_that_hold_only_one_after_the_other_open_again(saved, moved, pin, broken):
    t, y, x = a_cell(saved[0])
    emptied, drawn = pin("count", (t, y, x - 4), count=0), pin("cell", (t, y, x + 4))
    with pytest.raises(InputError, match="contradict"):
        saved[0].corrected([emptied, drawn])
    session = Session(moved)
    session.add([emptied])
    session.add([drawn])

    assert not broken(Session(moved).result, [emptied, drawn])


@pytest.mark.parametrize("tracker", ["joint", "conservation"])
def test_a_state_of_format_1_can_be_solved_again(tracker, tmp_path, pin, broken):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    result, pins = jointtrack.load(tmp_path / tracker), [pin("no_link", (1, 14, 22), (2, 15, 23))]

    assert broken(result, pins) and not broken(result.corrected(pins), pins)


def test_a_damaged_or_newer_state_is_named_as_such(moved):
    shutil.rmtree(moved / "state/arrays.zarr/pieces/c")
    with pytest.raises(InputError, match="damaged or incomplete"):
        jointtrack.load(moved)
    (moved / "state/state.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"state has format 99\. Upgrade"):
        jointtrack.load(moved)
    (moved / "run.json").write_text(json.dumps(json.loads((moved / "run.json").read_text()) | {"format": 98}))
    with pytest.raises(InputError, match=r"out has format 98\. Upgrade"):
        jointtrack.load(moved)


def test_pins_are_read_as_a_spreadsheet_saves_them(tmp_path):
    text = "Kind;Frame;Y;X;frame 2;y2;x2;Count;note\r\nNo link;4;3,4;7;2;1;1;;é\r\n"
    text += ";;;;;;;;\r\ncount ;1,0;2;2;NA;#N/A;-;3;\r\n"
    (tmp_path / "pins.csv").write_bytes(text.encode("cp1252"))

    pins = read_pins(tmp_path / "pins.csv", (5, 9, 9))

    assert pins.to_csv(index=False).split()[1:] == ["no_link,2,1,1,4,3,7,", "count,1,2,2,,,,3"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("merge,1,2,2,,,,", "kind is 'merge'. Choose from link"),
        ("cell,5,2,2,,,,", "frame is '5'. Give 0 to 4"),
        ("cell,1,2,9.6,,,,", "x is '9.6'. Give 0 to 8 pixels"),
        ("link,1,2,2,2,,2,", "y2 is ''"),
        ("link,1,2,2,1,5,5,", "two different frames"),
        ("count,1,2,2,,,,1.5", "count is '1.5'"),
        ("cell,1,2,2,,,,2", "This kind of pin has none"),
    ],
)
def test_a_bad_pin_is_named_with_its_row(row, message, tmp_path):
    (tmp_path / "pins.csv").write_text(f"kind,frame,y,x,frame2,y2,x2,count\ncell,0,1,1,,,,\n{row}\n")
    with pytest.raises(InputError, match=f"data row 2 of .*{message}"):
        read_pins(tmp_path / "pins.csv", (5, 9, 9))
