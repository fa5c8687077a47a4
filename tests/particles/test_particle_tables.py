import numpy as np
import pandas as pd
import pytest

import jointtrack
from jointtrack import InputError
from jointtrack.io.point_table import read_points
from jointtrack.io.sheet import read_sheet
from jointtrack.io.tracks import read_tracks


def link(table, **options):
    return jointtrack.track(table, tracker="particles", **options)


def walks(count, frames, side, step, ndim=2, seed=0):
    rng = np.random.default_rng(seed)
    position = rng.uniform(0, side, (count, 1, ndim)) + rng.normal(0, step, (count, frames, ndim)).cumsum(
        axis=1
    )
    particle, frame = np.divmod(np.arange(count * frames), frames)
    columns = dict(zip("zyx"[-ndim:], position.reshape(-1, ndim).T, strict=True))
    return pd.DataFrame({"frame": frame, **columns, "particle": particle}).sample(frac=1, random_state=seed)


def right_links(result):
    """The share of the true links that were found, and the number of false ones."""
    table = result.table[~result.table["interpolated"]]
    linked, same = (np.diff(table[name].to_numpy(int)) == 0 for name in ("track_id", "particle"))
    return (linked & same).sum() / (len(table) - table["particle"].nunique()), (linked & ~same).sum()


@pytest.mark.parametrize(("ndim", "unit"), [(2, 1.0), (3, 1.0), (2, 1e4), (2, 1e-6)])
def test_walks_are_linked_in_any_unit_and_order(ndim, unit):
    table = walks(30, 20, 300 * unit, unit, ndim)

    result = link(table)

    assert right_links(result) == (1, 0)
    assert sorted(result.table["x"]) == sorted(table["x"])
    assert result.diffusion["low"] < unit**2 / 2 < result.diffusion["high"]


def test_fast_and_slow_particles_are_both_followed():
    slow, fast = walks(40, 25, 600, 0.1), walks(10, 25, 600, 3, seed=1)

    assert right_links(link(pd.concat([slow, fast.assign(particle=fast["particle"] + 40)])))[0] > 0.99


def test_particles_that_cross_keep_their_directions():
    t = np.arange(12)
    rows = [
        pd.DataFrame({"frame": t, "y": sign * (t - 5.5), "x": 3.0 * t, "particle": sign}) for sign in (1, -1)
    ]

    assert right_links(link(pd.concat(rows))) == (1, 0)


def test_ten_thousand_points_a_frame_are_linked():
    assert right_links(link(walks(10_000, 4, 2000, 1)))[0] > 0.97


@pytest.mark.parametrize("side", [2.0, 0.0])
def test_tight_cluster_gives_valid_tracks(side):
    table = link(walks(50, 20, side, side / 2)).table

    assert (~table["interpolated"]).sum() == 1000 and not table.duplicated(["track_id", "frame"]).any()


def test_skipped_frames_count_as_time(caplog):
    table = walks(200, 30, 3000, 1)

    every_other = link(table[table["frame"] % 2 == 0])
    paused = link(table.assign(frame=table["frame"] + 10**9 * (table["frame"] >= 15)))
    too_sparse = link(table[(table["frame"] % 5 == 0) | (table["frame"] == 1)])

    assert right_links(every_other)[0] > 0.98
    assert every_other.diffusion["coefficient"] == pytest.approx(0.5, rel=0.1)
    assert every_other.msd["msd_px2"].head(4).isna().tolist() == [True, False, True, False]
    assert (every_other.table["interpolated"] == (every_other.table["frame"] % 2 == 1)).all()
    assert paused.table["track_id"].nunique() == 400
    assert too_sparse.table.query("frame > 1")["track_id"].is_unique and "Raise max_gap" in caplog.text


def test_no_step_exceeds_the_speed_limit():
    table = link(walks(30, 20, 300, 1), max_step=1.5).table

    steps = table.groupby("track_id")[["y", "x"]].diff()
    assert 1.4 < np.hypot(steps["y"], steps["x"]).max() <= 1.5 + 1e-6


def test_link_probabilities_are_calibrated_in_a_crowd():
    table = link(walks(600, 15, 150, 1.5), max_gap=0).table

    right = (table["particle"].diff() == 0)[table["p_link"].notna()]
    for low, high in [(0, 0.6), (0.6, 0.9), (0.9, 1)]:
        chosen = table["p_link"].dropna().between(low, high, inclusive="right")
        assert right[chosen].mean() == pytest.approx(table["p_link"].dropna()[chosen].mean(), abs=0.09)


@pytest.mark.parametrize("rows", [[(0, 1, 1)], [(3, 1, 1), (3, 5, 5)], [(0, 1, 1), (1, 1, 1), (2, 1, 1)]])
def test_tiny_tables_keep_every_row(rows, tmp_path):
    result = link(pd.DataFrame(rows, columns=["frame", "y", "x"]))
    result.save(tmp_path / "out")

    assert len(read_tracks(tmp_path / "out")) == len(rows)
    assert result.table["track_id"].nunique() == (2 if len(rows) == 2 else 1)


# Points at (y, x) = (2, 1) in the first frame and (4, 3.5) in the second, with pixels of 0.1 µm.
DIALECTS = {
    "trackpy": ",y,x,mass,frame\n0,2,1,7,0\n1,4,3.5,8,1\n",
    "TrackMate": (
        "LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME\n"
        "Label,Spot ID,Track ID,X,Y,Z,T,Frame\nLabel,Spot ID,Track ID,X,Y,Z,T,Frame\n"
        ",,,(micron),(micron),(micron),(sec),\nID1,1,,0.1,0.2,0.0,0.0,0\nID2,2,ø,0.35,0.4,0.0,5.0,1\n"
    ),
    "ThunderSTORM": '"id","frame","x [nm]","y [nm]","sigma [nm]"\n1,1.0,150,250,99\n2,2.0,400,450,99\n',
    "ThunderSTORM in capitals": "ID,FRAME,X [nm],Y [nm],SIGMA [nm]\n1,1,150,250,99\n2,2,400,450,99\n",
    "ImageJ in lower case": " ,x,y,slice\n1,1.5,2.5,1\n2,4,4.5,2\n",
    "ImageJ": " \tArea\tX\tY\tSlice\n1\t9\t1.5\t2.5\t1\n2\t9\t4\t4.5\t2\n",
    "ImageJ hyperstack": " ,XM,YM,Slice,Frame\n1,1.5,2.5,1,1\n2,4,4.5,1,2\n",
    "ImageJ stack": " ,X,Y,Slice,Frame\n1,1.5,2.5,1,1\n2,4,4.5,2,1\n",
    "capitals": "Frame,X,Y,\n0,1,2,\n1,3.5,4,\n",
    "capitals and z": ",Frame,X,Y,Z\n0,0,1,2,0\n1,1,3.5,4,0\n",
    "napari": "index,axis-0,axis-1,axis-2\n0.0,0.0,2.0,1.0\n1.0,1.0,4.0,3.5\n",
    "spreadsheet": "Frame; Y ;X\r\n0;2;1\r\n1;4;3,5\r\n;;\r\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_programs_table_gives_the_same_points(dialect, encoding, tmp_path):
    (tmp_path / "points.csv").write_bytes(DIALECTS[dialect].encode(encoding))

    table = link(tmp_path / "points.csv", pixel_size=0.1).table

    np.testing.assert_allclose(table[["frame", "y", "x"]], [[0, 2, 1], [1, 4, 3.5]])
    assert "z" not in table


@pytest.mark.parametrize("dialect", ["TrackMate", "ThunderSTORM", "ImageJ"])
def test_truth_is_read_as_the_points_are(dialect, tmp_path):
    (tmp_path / "points.csv").write_text(DIALECTS[dialect])
    rows = read_sheet(tmp_path / "points.csv").drop(columns="TRACK_ID", errors="ignore")

    truth = read_tracks(rows.assign(particle=1), pixel_size=0.1)

    np.testing.assert_allclose(truth[["frame", "y", "x"]], [[0, 2, 1], [1, 4, 3.5]])


def test_imagej_is_not_silently_taken_to_be_in_pixels(caplog):
    table = pd.DataFrame({"X": [0.15, 0.4], "Y": [0.25, 0.45], "Slice": [1, 2]})

    calibrated = link(table, pixel_size=0.1, **{"tracker.unit": "um"}).table
    assert calibrated["x"].tolist() == pytest.approx([1, 3.5]) and "tracker.unit" not in caplog.text
    link(table, pixel_size=0.1)
    assert "tracker.unit=um" in caplog.text


def test_what_needs_pixels_is_refused_for_a_table_in_nanometres():
    table = walks(5, 5, 30_000, 100).rename(columns={"y": "y [nm]", "x": "x [nm]"})

    for options in ({"max_step": 5}, {"truth": table}):
        with pytest.raises(InputError, match="Give pixel_size="):
            link(table, **options)
    assert link(table, max_step=5, truth=table, pixel_size=0.1).scores["beta"] == pytest.approx(1)


def test_names_that_look_like_numbers_stay_as_they_are(tmp_path):
    (tmp_path / "points.csv").write_text("frame,y,x,well,mass\n0,1,1,1E5,1.5e3\n1,1,1,2E3,2e-1\n")

    others = read_points(tmp_path / "points.csv").others

    assert others.to_dict("list") == {"well": ["1E5", "2E3"], "mass": [1500, 0.2]}


def test_nanometres_stay_without_a_pixel_size_and_still_give_micrometres(caplog):
    table = walks(60, 30, 30_000, 100).rename(columns={"y": "y [nm]", "x": "x [nm]"})

    result = link(table, frame_interval=0.01)

    assert result.diffusion["coefficient"] == pytest.approx(0.1**2 / 2 / 0.01, rel=0.1)
    assert result.diffusion["unit"] == "µm²/s" and "nanometers" in caplog.text


def test_users_columns_come_through_and_text_stays_text(tmp_path):
    header = "frame,y,x,code,=note,track_id,weight,count\n"
    rows = (
        "0,1,1,007,=1+1,a,0.123456789012,5\n1,1,1.1,010,NA,b,-2.5,6\n2,1,1,011,-3,c,1,\n4,1,1.1,012,,d,1,8\n"
    )
    (tmp_path / "points.csv").write_text(header + rows)

    link(tmp_path / "points.csv").save(tmp_path / "out")

    written = pd.read_csv(tmp_path / "out/tracks.csv", dtype=str, na_filter=False)
    assert written.iloc[:, -5:].to_dict("list") == {
        "code": ["007", "010", "011", "", "012"],
        "'=note": ["'=1+1", "NA", "-3", "", ""],
        "input_track_id": ["a", "b", "c", "", "d"],
        "weight": ["0.123456789012", "-2.5", "1.0", "", "1.0"],
        "count": ["5", "6", "", "", "8"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a table"),
        ("frame,y,x\n", "no points"),
        ("a,b\n1,2\n", "has the columns a, b"),
        ("frame,y,x\n0,1,1\n1,,1\n", "as y in data row 2"),
        ("id,frame,y,x\na,0,1,1\nb,1,1,1\nTotal,1,2,2\n", "ends with the row 'Total'"),
        ('frame,y,x\n0,40,1\n1,"1,200",1\n', "'1,200' among whole numbers"),
        ("frame;y;x\n0;40;1\n1;1.031;1\n", "thousands separators"),
        ("frame,y,x\n0,1,inf\n", "'inf' as x"),
        ("frame,y,x\n0.5,1,1\n", "not times"),
        ("frame,y,x\n0,1,1,9\n1,1,1,9\n", "not a regular table"),
        ("frame,x [px],y [px],z [nm]\n1,1,1,100\n", "2 different units"),
        ("frame,y [inch],x [inch]\n0,1,1\n", "in inch"),
    ],
)
def test_unusable_table_is_refused_with_its_cause(text, message, tmp_path):
    (tmp_path / "points.csv").write_text(text)

    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "points.csv")


def test_cell_tracker_points_to_the_particle_tracker(tmp_path):
    (tmp_path / "points.csv").write_text(DIALECTS["trackpy"])

    with pytest.raises(InputError, match="tracker=particles"):
        jointtrack.track(tmp_path / "points.csv")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("cut.xml", "<root><TrackContestISBI2012><particle>", "not a whole file"),
        (
            "early.xml",
            '<TrackContestISBI2012><particle><detection t="-1" x="1" y="1"/></particle>'
            "</TrackContestISBI2012>",
            "t from 0",
        ),
        ("other.xml", "<TrackMate/>", "not a whole file"),
        ("points.csv", "frame,y,x\n0,1,1\n", "Add a column track_id"),
        ("twice.csv", "frame,y,x,particle\n0,1,1,1\n0,2,2,1\n", "two points in a frame"),
    ],
)
def test_unusable_tracks_are_refused(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)

    with pytest.raises(InputError, match=message):
        read_tracks(tmp_path / name)
