import json
import logging
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch

import jointtrack
from jointtrack.cli import command, jobs, scripts
from jointtrack.pipeline.record import Recorder

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def prepared(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("prepared") / "here"
    shutil.copytree(data, root)
    (root / "junk.tif").write_text("not an image")
    (root / "notes").mkdir()
    (root / "notes/scores.csv").write_text("the user's own")
    (root / "cut.tif").write_bytes((root / "movie.tif").read_bytes()[:30_000])
    command.main(["track", str(root / "movie.tif"), "-o", str(root / "earlier")])
    command.main(["simulate", "cells", "frames=2", "shape=[48,48]", "cells=2", "-o", str(root / "sim")])
    return root


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    """A working folder with the `data`, damaged files, an `earlier` result and a `sim`ulated movie."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(here, capfd, monkeypatch):
    """Runs a command line of either front end in this process."""
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    monkeypatch.setattr(logging.root, "handlers", [])  # Hydra replaces them
    monkeypatch.setattr(logging.root, "level", logging.WARNING)

    def run(line):
        words, code = shlex.split(line), 0
        monkeypatch.setattr(sys, "argv", words)
        capfd.readouterr()
        try:
            if words[0] == "jointtrack":
                command.main()
            else:
                scripts.main(getattr(scripts, Path(words[0]).stem))
        except SystemExit as stop:
            code = stop.code
        return subprocess.CompletedProcess(words, code, *capfd.readouterr())

    return run


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


def printed_scores(text):
    return {words[0]: float(words[1]) for words in map(str.split, text.splitlines()) if len(words) == 2}


def config_of(folder):
    return json.loads((folder / "run.json").read_text())["config"]


def test_track_py_alone_scores_a_simulated_movie_and_writes_nothing(here, snapshot):
    before = snapshot(here)

    done = python(ROOT / "track.py")

    assert printed_scores(done.stdout)["TRA"] > 0.9
    assert done.stderr == ""
    assert snapshot(here) == before


@pytest.mark.parametrize(("script", "option"), [("track.py", "max_gap"), ("train.py", "minutes")])
def test_help_shows_the_options(script, option):
    assert f"{option}: " in python(ROOT / script, "--help").stdout


def test_the_command_and_the_package_give_the_version(run):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert run("jointtrack --version").stdout.strip() == jointtrack.__version__ == project["version"]
    assert "track" in dir(jointtrack)


def test_multirun_gives_each_job_a_folder(here):
    python(ROOT / "track.py", "-m", "input=movie.tif", "output=sweep", "border=0,30")

    assert [config_of(here / "sweep" / job)["border"] for job in "01"] == [0, 30]
    assert sorted(path.name for path in (here / "sweep").iterdir()) == [
        "0",
        "1",
        "multirun.yaml",
        "scores.csv",
    ]


def test_both_front_ends_write_the_same_result(run, here, snapshot):
    done = run("track.py input=01 output=out truth=01_GT")

    assert (done.returncode, done.stderr) == (0, "")
    assert printed_scores(done.stdout)["TRA"] > 0.9
    assert snapshot(here / "out/ctc") == snapshot(here / "earlier/ctc")


@pytest.mark.parametrize(
    "name", ["well A1 (2), 10µM.tif", "${x}.tif", "dose=5.tif", "2024_01_05", "[1]*.tif"]
)
def test_odd_file_name_is_taken_literally(name, run, here):
    shutil.copy("masks.tif", name)
    quoted = shlex.quote(name)

    assert run(f"jointtrack track {quoted} --masks {quoted} -o {quoted}.out").returncode == 0
    assert config_of(here / f"{name}.out")["input"] == name


def test_several_movies_get_a_folder_each_and_their_own_masks(run, here):
    (here / "cp").mkdir()
    for name, factor in [("a", 10), ("b 2", 100)]:
        shutil.copy("movie.tif", f"{name}.tif")
        tifffile.imwrite(f"cp/{name}_masks.tif", factor * tifffile.imread("masks.tif"))

    done = run("jointtrack track a.tif 'b 2.tif' --masks cp/{name}_masks.tif -o plate max_gap=0")

    assert done.returncode == 0
    assert [pd.read_csv(f"plate/{name}/tracks.csv").input_label.min() for name in ("a", "b 2")] == [10, 100]


def test_one_bad_movie_does_not_cost_the_others(run, here):
    done = run("jointtrack track junk.tif movie.tif -o plate")

    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert [path.name for path in (here / "plate").iterdir()] == ["movie"]


def test_pairings_are_checked_first_and_any_failure_is_passed(run, here, monkeypatch):
    for name in "abc":
        shutil.copy("movie.tif", f"{name}.tif")
        tifffile.imwrite(f"{name}_masks.tif", tifffile.imread("masks.tif")[: 9 if name == "c" else None])
    track = jobs.track
    monkeypatch.setattr(jobs, "track", lambda config: 1 / 0 if config["input"] == "a.tif" else track(config))

    done = run("jointtrack track a.tif b.tif c.tif --masks {name}_masks.tif -o plate")

    first, second = done.stderr.splitlines()
    assert first.startswith("error: c: The masks have shape (9,") and "a: ZeroDivisionError" in second
    assert done.returncode == 2 and "1 tracked, 0 already done, 2 failed (c, a)" in done.stdout
    assert [path.name for path in (here / "plate").iterdir()] == ["b"]


def test_positions_get_a_folder_each_and_only_finished_ones_are_skipped(run, here):
    masks = tifffile.imread("masks.tif")
    for name, t in np.ndindex(2, 3):
        tifffile.imwrite(f"well{name}_t{t}.tif", masks[t])
    line = "jointtrack track --masks {name}_t{t}.tif -o plate"

    assert "2 tracked" in run(line).stdout
    assert "0 tracked, 2 already done, 0 failed" in run(line).stdout
    assert run(line + " max_gap=0").stderr.count("other input, model or settings") == 2
    tifffile.imwrite("well0_t3.tif", masks[3])
    assert "1 already done, 1 failed (well0)" in run(line).stdout
    (here / "plate/well1/tracks.csv").unlink()
    assert "0 already done" in run(line).stdout


def test_positions_of_one_file_are_paired_with_those_of_its_masks(run, here):
    for name in ("movie", "masks"):
        with tifffile.TiffWriter(f"{name}.ome.tif") as file:
            for length in (2, 3):
                file.write(
                    tifffile.imread(f"{name}.tif")[:length], metadata={"axes": "TYX", "Name": f"P{length}"}
                )

    assert run("jointtrack track movie.ome.tif --masks masks.ome.tif -o plate").returncode == 0
    assert [pd.read_csv(f"plate/movie_P{length}/tracks.csv").frame.nunique() for length in (2, 3)] == [2, 3]


def test_compare_writes_the_measures_that_are_asked_for(run, here):
    for name in "abcd":
        shutil.copytree("earlier", f"plate/{name}")
    Path("plate.csv").write_text("movie,group\na,drug\nb,drug\nc,none\nd,none\n")

    assert run("jointtrack compare plate --groups plate.csv --measure count -o out").returncode == 0
    assert [path.name for path in (here / "out").glob("*.svg")] == ["count.svg"]


def test_correct_keeps_a_pin(run):
    cell = pd.read_csv("earlier/tracks.csv").query("frame == 2").iloc[0]
    at = round(cell.y), round(cell.x)
    Path("pins.csv").write_text(f"kind,frame,y,x\nno_cell,2,{at[0]},{at[1]}\n")

    assert run("jointtrack correct earlier --pins pins.csv -o out").returncode == 0
    assert tifffile.imread("earlier/ctc/mask002.tif")[at] and not tifffile.imread("out/ctc/mask002.tif")[at]


def test_warnings_reach_the_record_and_the_summary(run, here):
    for name in ("holed", "whole"):
        shutil.copytree("01_GT/TRA", name)
    (here / "holed/man_track003.tif").unlink()

    done = run("jointtrack track holed whole -o plate --masks {name}")

    assert "1 with warnings, which are in their run.json: holed" in done.stdout
    (warning,) = json.loads((here / "plate/holed/run.json").read_text())["warnings"]
    assert "lacks 1 frame" in warning and warning in done.stdout


def test_recorded_warning_is_still_printed_in_python(capfd, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    recorder = Recorder()

    with recorder.stage("outer"), recorder.stage("inner"):
        logging.getLogger("jointtrack.io").warning("odd")

    assert recorder.warnings == ["odd"] and capfd.readouterr().err == "odd\n"


def test_own_geff_scores_as_its_folder_does(run):
    assert (
        run("jointtrack evaluate earlier/tracks.geff 01_GT").stdout
        == run("jointtrack evaluate earlier 01_GT").stdout
        != ""
    )


def test_one_bad_job_does_not_cost_the_rest_of_a_sweep(run, here):
    done = run("track.py -m input=junk.tif,movie.tif output=sweep")

    assert done.returncode == 2 and "error: junk.tif" in done.stderr
    assert config_of(here / "sweep/1")["input"] == "movie.tif"


def test_overwrite_replaces_an_earlier_result(run, here):
    assert run("jointtrack track --masks masks.tif -o earlier overwrite=true").returncode == 0
    assert config_of(here / "earlier")["masks"] == "masks.tif"


def test_segment_writes_the_detectors_masks(run, here):
    frames = tifffile.imread("movie.tif")
    tifffile.imwrite("two.tif", np.stack([0 * frames, frames], axis=1), metadata={"axes": "TCYX"})

    assert run("jointtrack segment two.tif -o out channel=1").returncode == 0

    written = np.stack([tifffile.imread(f"out/mask{t:03}.tif") for t in range(14)])
    assert written.any() and np.array_equal(written, jointtrack.segment("movie.tif"))


def test_simulated_truth_scores_perfectly_against_itself(run):
    run("jointtrack simulate cells -o new seed=3 frames=3 shape=[64,64] cells=2 speed=0.5")
    run("jointtrack track --masks new/01_GT/TRA -o out")

    scores = printed_scores(run("jointtrack evaluate out new/01_GT").stdout)

    assert scores["DET"] == scores["SEG"] == 1
    assert len(list(Path("new/01").iterdir())) == 3


def for_both(options, cause):
    """The same mistake, made in each front end, with an earlier result at stake."""
    return [
        (f"track.py input=movie.tif output=earlier overwrite=true {options}", cause),
        (f"jointtrack track movie.tif -o earlier overwrite=true {options}", cause),
    ]


MISTAKES = [
    *for_both("model=gone.pt", "gone.pt does not exist"),
    *for_both("model=junk.tif", "junk.tif is not a whole jointtrack model"),
    *for_both("truth=gone", "gone"),
    *for_both("truth=sim/01_GT", "truth of this movie"),
    *for_both("masks=junk.tif", "junk.tif"),
    *for_both("masks=sim/01_GT/TRA", "masks of this movie, not sim/01_GT/TRA"),
    *for_both("foo=1", "Unknown option foo"),
    *for_both("frame_interval=5min", "number of seconds"),
    ("jointtrack track movie.tif -o new pixel_size=0,65", "a decimal as 0.5"),
    *for_both("+foo=1", "Unknown option foo"),
    *for_both("tracker.foo=1", "Unknown option tracker.foo"),
    *for_both("border=wide", "border='wide'"),
    *for_both("border=1,2", "border=1,2"),
    *for_both("seed=[1", "Cannot read"),
    *for_both("~border=0", "border cannot be removed"),
    *for_both("pixel_size=-1", "pixel_size=-1"),
    *for_both("tracker=magic", "tracker=magic is unknown. Choose from"),
    *for_both("device=cuda", "no CUDA device"),
    *for_both("device=gpu", "device='gpu'"),
    *for_both("masks=earlier/ctc", "would be lost"),
    ("track.py input=gone.tif output=deep/new", "gone.tif"),
    ("track.py input=junk.tif output=earlier overwrite=true", "junk.tif"),
    ("track.py input=cut.tif output=earlier overwrite=true", "cut.tif"),
    ("track.py input=2024_01_05 output=new", "input must be text"),
    ("track.py input=movie.tif output=2024_01_05", "output must be text"),
    ("track.py 'input=well A1 (2), 10µM.tif' output=new", "Cannot read"),
    ("track.py 'input=${x}.tif' output=new", "'x'"),
    ("track.py --input movie.tif", "Unknown option --input"),
    ("track.py movie.tif", "Cannot read"),
    ("track.py input=movie.tif", "output is not set"),
    ("track.py input=movie.tif output=earlier", "overwrite=true"),
    ("track.py input=movie.tif output=. overwrite=true", "new folder"),
    ("track.py input=01 output=01 overwrite=true", "new folder"),
    ("track.py input=sim/01 output=sim overwrite=true", "would be lost"),
    ("track.py -m input=movie.tif output=earlier seed=0,1", "error: earlier holds the result"),
    ("track.py -m input=movie.tif output=2024_01_05 seed=0,1", "output must be text"),
    ("track.py -m input=movie.tif output=notes seed=0,1", "scores.csv that a sweep would replace"),
    ("train.py data.root=.", "output is not set"),
    ("train.py data.root=gone output=new", "gone"),
    ("train.py experiment=foo output=new", "experiment=foo is unknown"),
    ("train.py data.root=sim output=sim overwrite=true", "would be lost"),
    ("jointtrack", "required"),
    ("jointtrack trak movie.tif", "trak"),
    ("jointtrack track movie.tif", "--output"),
    ("jointtrack track movie.tif -o new --fast", "--fast"),
    ("jointtrack track movie.tif -o new --channel 1", "key=value"),
    ("jointtrack train movie.tif -o new", "a movie with its labels"),
    ("jointtrack track -o new", "nothing to track"),
    ("jointtrack track gone.tif -o deep/new", "gone.tif"),
    ("jointtrack track movie.tif -o junk.tif/new", "junk.tif"),
    ("jointtrack track --masks masks.tif -o new input=movie.tif", "input="),
    ("jointtrack track 01/t000.tif 01/t001.tif -o new", "give their folder"),
    ("jointtrack track movie.tif -o new position=2", "just one movie"),
    ("jointtrack track movie.tif ./movie.tif -o new", "same name"),
    ("jointtrack track movie.tif 01 --masks masks.tif -o new", "{name}"),
    ("jointtrack track movie.tif 01 --model gone.pt -o new", "gone.pt"),
    ("jointtrack track movie.tif 01 -o new device=cuda", "no CUDA device"),
    ("jointtrack track movie.tif 01 -o earlier", "single run"),
    ("jointtrack segment gone.tif -o deep/new", "gone.tif"),
    ("jointtrack segment movie.tif -o new border=48", "leaves nothing"),
    ("jointtrack segment movie.tif -o new masks=masks.tif", "neither masks"),
    ("jointtrack segment sim/01 -o sim overwrite=true", "would be lost"),
    ("jointtrack train . -o ../new --minutes soon", "soon"),
    ("jointtrack evaluate gone 01_GT", "gone"),
    ("jointtrack evaluate earlier sim/01_GT", "same movie"),
    ("jointtrack evaluate earlier 01_GT border=3", "Unknown option"),
    ("jointtrack compare . --groups gone.csv -o new seed=1", "Unknown option seed"),
    ("jointtrack simulate foo -o deep/new", "no scenario foo"),
    ("jointtrack simulate cells -o new foo=1", "no setting foo"),
    ("jointtrack simulate cells -o new shape=[1,", "Cannot read"),
    ("jointtrack simulate cells -o new frames=1,2", "frames"),
    ("jointtrack simulate cells -o new scenario=cells", "scenario="),
    ("jointtrack simulate cells -o sim", "overwrite=true"),
]


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")  # each would be a line more
@pytest.mark.parametrize(("line", "cause"), MISTAKES, ids=[line for line, _ in MISTAKES])
def test_mistake_gets_one_line_and_changes_no_file(line, cause, run, here, snapshot, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    before = snapshot(here)

    done = run(line)

    assert done.returncode == 2
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1
    assert cause in done.stderr
    assert snapshot(here) == before


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("evaluate earlier 01_GT", {"torch", "numba", "hydra"}),
        ("simulate dividing_cell -o new", {"torch", "numba", "pandas"}),
        ("track movie.tif -o new device=cpu", {"pytorch_lightning", "kornia", "numba.cuda", "ctc_metrics"}),
    ],
)
def test_command_imports_only_what_it_uses(line, unused, here):
    code = "import sys; from jointtrack.cli.command import main; main(); print(*sys.modules)"

    imported = set(python("-c", code, *line.split()).stdout.split())

    assert "numpy" in imported and not imported & unused
