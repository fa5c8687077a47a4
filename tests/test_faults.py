"""Files that are damaged or hostile, a full disk, and runs that are stopped."""

import asyncio
import json
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
import zarr

import jointtrack
from jointtrack import InputError
from jointtrack.cli import command, jobs
from jointtrack.io.ctc import read_truth
from jointtrack.io.folder import MARKER, finished_run, growing, write_run
from jointtrack.pipeline.model import BUNDLED

STORED = Path(__file__).with_name("stored")
MODELS = {
    "joint": jointtrack.Model,
    "particles": jointtrack.ParticleModel,
    "conservation": jointtrack.ConservationModel,
    "shape": jointtrack.ShapeModel,
}


@pytest.fixture(scope="module")
def result(data):
    return jointtrack.track(data / "movie.tif")


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    result.save(folder := tmp_path_factory.mktemp("saved") / "result")
    return folder


@pytest.fixture
def here(data, saved, tmp_path, monkeypatch):
    """A working folder with the `data`, and a result in `plate/a`."""
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    shutil.copytree(saved, tmp_path / "plate/a")
    (tmp_path / "plate.csv").write_text("movie,group\na,control\n")
    (tmp_path / "pins.csv").write_text("kind,frame,y,x\ncell,9,5,90\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def refusal(capsys):
    """The one line with which a command ends."""

    def line(words, status=2):
        with pytest.raises(SystemExit) as stop:
            command.main(words.split())
        error = capsys.readouterr().err
        assert stop.value.code == status and error.startswith("error: ") and error.count("\n") == 1, error
        return error

    return line


@contextmanager
def limited(kind, most):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, before[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # an import would leave a cached file that is cut short
            yield
    finally:
        resource.setrlimit(kind, before)


def little_memory():
    """Half a gigabyte more than the process has now."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    return limited(resource.RLIMIT_AS, pages * resource.getpagesize() + 2**29)


class Payload:
    """Unpickling this makes the file `ran`."""

    def __reduce__(self):
        return open, ("ran", "w")


# Models


@pytest.fixture(params=MODELS)
def model(request, tmp_path, monkeypatch):
    """The class of one kind of model, with one of them in the working folder as `model.pt`."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(max(STORED.glob("*.zip"))) as archive:
        Path("model.pt").write_bytes(archive.read(f"{request.param}.pt"))
    return MODELS[request.param]


def rewrite(change):
    change(stored := torch.load("model.pt", weights_only=True))
    torch.save(stored, "model.pt")


def test_model_with_pickled_code_is_refused_and_nothing_runs(model):
    rewrite(lambda stored: stored.update(record=Payload()))
    Path("bare.pt").write_bytes(pickle.dumps(Payload()))

    for name in ("model.pt", "bare.pt"):
        with pytest.raises(InputError, match=f"{name} is not a whole jointtrack model"):
            model.load(name)
    assert not Path("ran").exists()


@pytest.mark.parametrize("change", [{"format": 99}, {"system": "yeast"}])
def test_model_of_a_later_release_is_refused(model, change):
    rewrite(lambda stored: stored.update(change))

    with pytest.raises(InputError, match=r"model\.pt.*Upgrade jointtrack"):
        model.load("model.pt")


def test_model_that_is_cut_or_has_one_wrong_bit_is_refused(model):
    whole = Path("model.pt").read_bytes()
    with zipfile.ZipFile("model.pt") as archive:
        weights = max((archive.read(name) for name in archive.namelist() if "/data/" in name), key=len)
    at = whole.index(weights) + len(weights) // 2

    for damaged in (b"", whole[:100], whole[:-30], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
        Path("model.pt").write_bytes(damaged)
        with pytest.raises(InputError, match=r"model\.pt is not a whole"):
            model.load("model.pt")


def test_model_whose_settings_claim_gigabytes_is_refused_before_it_is_built(model):
    def enlarge(stored):
        if "prior" in stored:
            stored["prior"]["arguments"]["field"] = (20_000, 20_000)
        elif "network" in stored:
            stored["network"]["widths"] = [20_000]
        else:
            stored["detector"]["settings"] |= {"network": "unet", "options": {"widths": [20_000]}}

    rewrite(enlarge)

    with little_memory(), pytest.raises(InputError, match=r"model\.pt") as refused:
        model.load("model.pt")
    assert "claim more weights" in str(refused.value.__cause__)


def test_full_disk_keeps_the_model_that_was_to_be_replaced(model, tmp_path, snapshot):
    loaded, before = model.load("model.pt"), snapshot(tmp_path)

    with (
        limited(resource.RLIMIT_FSIZE, 1000),
        pytest.raises(InputError, match=r"model\.pt cannot be written"),
    ):
        loaded.save("model.pt")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("line", ["track", "track tracker=particles tracker.score=network", "segment"])
def test_model_for_another_dimension_is_named(line, here, refusal):
    with zipfile.ZipFile(max(STORED.glob("*.zip"))) as archive:
        Path("flat.pt").write_bytes(archive.read("particles.pt" if "particles" in line else "joint.pt"))
    tifffile.imwrite("deep.tif", np.zeros((2, 5, 20, 20), np.uint8), imagej=True, metadata={"axes": "TZYX"})

    error = refusal(f"{line} deep.tif --model flat.pt -o new pixel_size=[1,1,1]")

    assert "flat.pt: " in error and "2D" in error


# What is stored names no code

FORMULA, TARGET = "${oc.env:SECRET}", {"_target_": "builtins.open", "_args_": ["ran", "w"]}


@pytest.mark.parametrize("name", ["builtins.open", "os:system", FORMULA])
def test_a_models_names_are_only_looked_up(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", "unet")
    for part, key in [("detector", "network"), ("potentials", "terms")]:
        stored = torch.load(BUNDLED, weights_only=True)
        stored[part]["settings"][key] = name
        torch.save(stored, "model.pt")

        with pytest.raises(InputError, match=r"model\.pt.* is not among the"):
            jointtrack.Model.load("model.pt")


def test_a_results_config_stays_plain_data(here, monkeypatch):
    monkeypatch.setenv("SECRET", "leaked")
    record, state = Path("plate/a/run.json"), Path("plate/a/state/state.json")
    run, plain = json.loads(record.read_text()), json.loads(state.read_text())
    run["config"] |= {"model": FORMULA, "input": FORMULA, "tracker": {**run["config"]["tracker"], **TARGET}}
    plain |= {"movie": [FORMULA], "source": plain["source"] | {"name": FORMULA}, **TARGET}
    del plain["checksum"]
    record.write_text(json.dumps(run))
    state.write_text(json.dumps(plain))

    command.main(["correct", "plate/a", "--pins", "pins.csv", "-o", "new"])

    assert json.loads(Path("new/run.json").read_text())["config"]["model"] == FORMULA
    assert not any(b"leaked" in file.read_bytes() for file in Path("new").rglob("*") if file.is_file())
    assert not Path("ran").exists()


def pickled_array(folder):
    """A Zarr 2 array whose codec is pickle. Zarr itself refuses those of numbers, but not those of text."""
    folder = Path(folder)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    plain = {
        "zarr_format": 2,
        "dtype": "|O",
        "order": "C",
        "fill_value": "",
        "filters": [{"id": "vlen-utf8"}],
    }
    sizes = {"shape": [2, 9, 9], "chunks": [2, 9, 9]}
    (folder / ".zarray").write_text(json.dumps({**plain, **sizes, "compressor": {"id": "pickle"}}))
    (folder / "0.0.0").write_bytes(pickle.dumps(Payload()))


@pytest.mark.parametrize(
    ("array", "line"),
    [
        ("bare.zarr", "track bare.zarr -o new"),
        ("ome.zarr/0", "track --masks ome.zarr -o new"),
        ("plate/a/ctc/labels.zarr", "evaluate plate/a 01_GT"),
        ("plate/a/tracks.geff/nodes/ids", "evaluate plate/a/tracks.geff 01_GT"),
    ],
)
def test_zarr_store_with_a_pickle_is_refused_and_nothing_runs(array, line, here, refusal, monkeypatch):
    # Only some releases of numcodecs have this guard of their own.
    monkeypatch.setattr("numcodecs.pickles.ALLOW_UNSAFE_PICKLE_DECODE", True, raising=False)
    image = {"axes": list("tyx"), "datasets": [{"path": "0"}]}
    zarr.create_group("ome.zarr", zarr_format=2, attributes={"multiscales": [image]})
    pickled_array(array)

    assert "holds a pickle" in refusal(line)
    assert not Path("ran").exists()


def test_state_with_a_pickle_is_refused_and_nothing_runs(here, refusal):
    pickled_array("plate/a/state/arrays.zarr/predecessor")

    assert "state is damaged" in refusal("correct plate/a --pins pins.csv -o new")
    assert not Path("ran").exists()


# Impossible sizes


def claim(file, shape):
    """Gives a Zarr array another shape, and no more pixels."""
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"shape": shape}))


def huge_labels():
    zarr.create_array("plate/a/ctc/labels.zarr", shape=(14, 10**6, 10**6), dtype="uint32")


def huge_plane_count():
    tifffile.imwrite("listed.tif", np.zeros((5, 9, 9), np.uint8), ome=True)
    described = tifffile.tiffcomment("listed.tif")
    tifffile.tiffcomment("listed.tif", described.replace('PlaneCount="5"', 'PlaneCount="900000000"'))


def huge_marker():
    tifffile.imwrite("01_GT/TRA/man_track003.tif", np.zeros((96, 96), np.uint16), metadata=None)
    with tifffile.TiffFile("01_GT/TRA/man_track003.tif", mode="r+") as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[name].overwrite(10**6)


@pytest.mark.parametrize(
    ("make", "line"),
    [
        (huge_labels, "evaluate plate/a 01_GT"),
        (huge_marker, "evaluate plate/a 01_GT"),
        (huge_marker, "segment 01_GT/TRA/man_track003.tif -o new"),
        (
            lambda: claim("plate/a/tracks.geff/nodes/ids/.zarray", [10**13]),
            "evaluate plate/a/tracks.geff 01_GT",
        ),
        (
            lambda: claim("plate/a/state/arrays.zarr/predecessor/zarr.json", [10**13]),
            "correct plate/a --pins pins.csv -o new",
        ),
        (
            lambda: zarr.create_array("long.zarr", shape=(10**6, 40_000, 40_000), dtype="uint16"),
            "track long.zarr -o new",
        ),
        (
            lambda: zarr.create_array("fine.zarr", shape=(6, 9000, 9000), chunks=(1, 1, 1), dtype="uint8"),
            "track fine.zarr -o new",
        ),
        (huge_plane_count, "track listed.tif -o new"),
    ],
)
def test_impossible_size_is_refused_under_a_memory_cap(make, line, here, refusal):
    make()

    with little_memory():
        assert "The limit" in refusal(line)


def test_lack_of_memory_gets_one_line(here, refusal, monkeypatch):
    for allocate in (np.empty, torch.empty):
        monkeypatch.setattr(jobs, "track", lambda _, allocate=allocate: allocate(2**50))

        assert "memory is too small" in refusal("track movie.tif -o new")


# Damaged truth and results


def cut(file, keep):
    Path(file).write_bytes(Path(file).read_bytes()[:keep])


def test_truth_whose_track_file_is_cut_short_or_whose_frames_differ_is_refused(here):
    tifffile.imwrite("01_GT/TRA/man_track002.tif", np.zeros((9, 9), np.uint16))
    cut("01_GT/TRA/man_track.txt", Path("01_GT/TRA/man_track.txt").read_text().rstrip().rindex("\n"))
    markers = read_truth("01_GT").markers

    with pytest.raises(InputError, match=r"man_track002\.tif has shape"):
        markers[2]
    with pytest.raises(InputError, match=r"man_track013\.tif has the label 5, which man_track\.txt lacks"):
        markers[13]


@pytest.mark.parametrize("name", ["tracks.csv", "frame_summary.csv", "track_summary.csv"])
def test_table_that_is_cut_short_is_not_compared(name, here, refusal):
    cut(f"plate/a/{name}", -20)

    assert f"{name} ends within a row" in refusal("compare plate --groups plate.csv -o new")


def test_result_whose_track_file_is_cut_short_is_not_opened(here):
    shutil.rmtree("plate/a/state")
    cut("plate/a/ctc/res_track.txt", 0)

    with pytest.raises(InputError, match=r"do not agree with its res_track\.txt"):
        jointtrack.load("plate/a")


def test_state_that_was_edited_by_hand_is_refused(here, refusal):
    state = Path("plate/a/state/state.json")
    state.write_text(json.dumps(json.loads(state.read_text()) | {"spacing": [0, 0]}, indent=2))

    assert "state.json has been changed" in refusal("correct plate/a --pins pins.csv -o new")


READERS = ["evaluate {} 01_GT", "correct {} --pins pins.csv -o new"]


@pytest.mark.parametrize("line", [*READERS, "compare plate --groups plate.csv -o new"])
def test_result_of_a_later_release_is_refused(line, here, refusal):
    write_run("plate/a", {**finished_run("plate/a"), "format": 99})

    assert "plate/a has format 99" in refusal(line.format("plate/a"))


@pytest.mark.parametrize(
    "line",
    [*READERS, "evaluate {}/tracks.geff 01_GT", "track --masks {}/ctc -o new", "track 01 --model {} -o new"],
)
def test_what_a_killed_run_left_is_no_input(line, here, refusal):
    (Path("plate/a").rename("a.partial") / MARKER).touch()

    assert "a.partial is an unfinished run" in refusal(line.format("a.partial"))


@pytest.mark.parametrize("line", ["track movie.tif", "segment movie.tif", "simulate dividing_cell"])
def test_only_training_replaces_a_model(line, here, refusal):
    with growing("run", False, for_model=True) as folder:
        shutil.copy(BUNDLED, folder / "model.pt")

    assert "run holds a trained model" in refusal(f"{line} -o run overwrite=true")


# A full disk, Ctrl-C and kills

TRAIN = f"train . init={BUNDLED} stages=[detector] steps=2 detector.batch_size=1 detector.crop=1"
WRITERS = [
    "track movie.tif -o plate/a",
    "track points.csv tracker=particles -o plate/a",
    "segment movie.tif -o plate/a",
    "correct plate/a --pins pins.csv -o plate/a",
    "compare plate --groups plate.csv -o new",
    "simulate dividing_cell -o plate/a",
    f"{TRAIN} -o ../new",
]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("line", WRITERS, ids=lambda line: line[:16])
def test_full_disk_names_the_output_and_changes_nothing(line, here, refusal, snapshot, monkeypatch):
    pd.DataFrame({"frame": range(9), "y": 1, "x": np.arange(9) / 7}).to_csv("points.csv", index=False)
    before, enter = snapshot(here), growing.__wrapped__

    def filling(*arguments, **options):
        with limited(resource.RLIMIT_FSIZE, 200):
            yield from enter(*arguments, **options)

    # The disk is full only from then on, since numba may have kernels to store.
    monkeypatch.setattr(growing.__closure__[0], "cell_contents", filling)

    assert f"{line.split()[-1]} cannot be written" in refusal(f"{line} overwrite=true")
    assert snapshot(here) == before and not list(here.parent.glob("new*"))


def press_ctrl_c(*_):
    os.kill(os.getpid(), signal.SIGINT)


def garble_ctrl_c(*_):
    try:
        press_ctrl_c()
    except KeyboardInterrupt:
        raise ImportError("as an extension module does") from None


@pytest.mark.parametrize(
    ("line", "during", "interrupt"),
    [
        (WRITERS[0], "jointtrack.pipeline.result.write_findings", press_ctrl_c),
        (WRITERS[0], "jointtrack.cli.jobs.track", garble_ctrl_c),
        (WRITERS[-1], "jointtrack.training.timed.Timed.advance", press_ctrl_c),
    ],
    ids=["writing", "importing", "training"],
)
def test_ctrl_c_gets_one_line_and_changes_nothing(
    line, during, interrupt, here, refusal, snapshot, monkeypatch
):
    monkeypatch.setattr(during, interrupt)
    before, handler = snapshot(here), signal.signal(signal.SIGINT, signal.default_int_handler)

    assert "Interrupted" in refusal(f"{line} overwrite=true", status=130)
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert snapshot(here) == before and not list(here.parent.glob("new*"))


def test_ctrl_c_while_zarr_writes_in_its_thread_leaves_nothing(tmp_path):
    async def late(file):
        await asyncio.sleep(0.1)
        file.parent.mkdir(parents=True, exist_ok=True)

    with pytest.raises(KeyboardInterrupt), growing(tmp_path / "out", False) as partial:
        pending = asyncio.run_coroutine_threadsafe(late(partial / "a.zarr/0"), zarr.core.sync._get_loop())
        raise KeyboardInterrupt
    pending.result()

    assert not list(tmp_path.iterdir())


def write(folder, text):
    with growing(folder, True) as partial:
        (partial / "ctc").mkdir()
        for name in ("ctc/a", "ctc/b", "tracks.csv"):
            (partial / name).write_text(text)


def texts(folder):
    return {(folder / name).read_text() for name in ("ctc/a", "ctc/b", "tracks.csv")}


@pytest.mark.parametrize("is_working_folder", [False, True])
def test_kill_at_any_moment_leaves_one_whole_result_and_no_mixed_one(
    is_working_folder, tmp_path, monkeypatch
):
    """A copy of the disk before each change is what a kill would leave."""
    disk, copies = tmp_path / "disk", []
    write(disk / "out", "old")
    shutil.copytree(disk / "out", disk / "out.partial")  # of a run that was killed earlier
    (disk / "out.partial" / MARKER).touch()

    def copying(change):
        def changed(*arguments, **options):
            copies.append(shutil.copytree(disk, tmp_path / str(len(copies))))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        patch.chdir(disk / "out" if is_working_folder else tmp_path)
        for name in ("rename", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        write(disk / "out", "new")

    assert len(copies) > 12 and texts(disk / "out") == {"new"} and len([*disk.iterdir()]) == 1
    for copy in copies:
        if (copy / "out/run.json").exists():
            assert finished_run(copy / "out") and len(texts(copy / "out")) == 1
        else:  # within the swap, whose parts are all there
            kept = [file.read_text() for file in copy.rglob("*") if file.name in ("a", "b", "tracks.csv")]
            assert sorted(kept) == ["new"] * 3 + ["old"] * 3
            continue
        if (copy / "out.partial/run.json").exists() and not (copy / "out.partial" / MARKER).exists():
            with pytest.raises(InputError, match="holds a whole result"):
                write(copy / "out", "again")
        else:
            write(copy / "out", "again")
            assert texts(copy / "out") == {"again"} and not (copy / "out.partial").exists()


# Starting


@pytest.mark.parametrize("words", ["--help", "track --help", "track"])
def test_import_help_and_usage_need_only_the_standard_library(words):
    code = (
        "import atexit, sys; before = set(sys.modules);"
        "atexit.register(lambda: print(*set(sys.modules) - before));"
        "from jointtrack.cli.command import main; main()"
    )

    done = subprocess.run([sys.executable, "-c", code, *words.split()], capture_output=True, text=True)

    imported = {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}
    assert imported - sys.stdlib_module_names == {"jointtrack"}
