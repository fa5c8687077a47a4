import json
import os
from pathlib import Path

import numpy as np
import pytest

from jointtrack.core.errors import InputError
from jointtrack.io.folder import MARKER, check_output, growing, write_run


def save(path, text, overwrite=False):
    with growing(path, overwrite) as folder:
        write_run(folder, {})
        (folder / "ctc").mkdir()
        (folder / "ctc/mask000.tif").touch()
        (folder / "tracks.csv").write_text(text)


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


@pytest.fixture
def earlier(tmp_path):
    save(tmp_path / "out", "old")
    return tmp_path / "out"


def test_result_appears_only_when_whole(tmp_path):
    with growing(f"{tmp_path}/new/out.v2/", False) as folder:
        assert names(tmp_path / "new") == [folder.name] == ["out.v2.partial"]

    assert names(tmp_path / "new") == ["out.v2"]
    assert names(tmp_path / "new/out.v2") == ["run.json"]


def test_result_is_replaced_only_with_overwrite(earlier):
    (earlier / ".DS_Store").touch()
    with pytest.raises(InputError, match="overwrite=true"):
        check_output(earlier, False)

    save(earlier, "new", overwrite=True)

    assert (earlier / "tracks.csv").read_text() == "new"
    assert names(earlier.parent) == ["out"]


@pytest.mark.parametrize("name", ["notes.txt", "tracks2.csv", "ctc/mask000_edited.tif"])
def test_result_with_a_users_file_is_never_replaced(earlier, name):
    (earlier / name).touch()

    with pytest.raises(InputError, match=name):
        check_output(earlier, True)


def test_folder_with_another_programs_record_is_never_replaced(tmp_path):
    (tmp_path / "run.json").write_text('{"format": "csv"}')

    with pytest.raises(InputError, match="not a result"):
        check_output(tmp_path, True)


def test_earlier_result_survives_an_interrupted_run(earlier):
    with pytest.raises(KeyboardInterrupt), growing(earlier, True):
        raise KeyboardInterrupt

    assert (earlier / "tracks.csv").read_text() == "old"
    assert names(earlier.parent) == ["out"]


def test_earlier_result_survives_a_failed_rename(earlier, monkeypatch):
    rename = Path.rename

    def refuse_partial(source, target):
        if source.suffix == ".partial":
            raise PermissionError(13, "Permission denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", refuse_partial)

    with pytest.raises(InputError, match="kept in"):
        save(earlier, "new", overwrite=True)

    assert (earlier / "tracks.csv").read_text() == "old"
    assert (earlier.parent / "out.partial/tracks.csv").read_text() == "new"


def test_file_added_during_the_run_survives(earlier):
    with pytest.raises(InputError, match="notes"), growing(earlier, True):
        (earlier / "notes.txt").touch()

    assert (earlier / "notes.txt").exists()


def test_only_our_own_stale_partial_is_cleared(tmp_path):
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial/half.csv").touch()
    with pytest.raises(InputError, match="in the way"):
        check_output(tmp_path / "out", True)

    (tmp_path / "out.partial" / MARKER).touch()
    save(tmp_path / "out", "new")

    assert names(tmp_path / "out") == ["ctc", "run.json", "tracks.csv"]


@pytest.mark.skipif(os.name == "nt", reason="needs flock")
def test_second_run_leaves_a_running_one_alone(tmp_path):
    with growing(tmp_path / "out", False), pytest.raises(InputError, match="Another run"):
        save(tmp_path / "out", "second", overwrite=True)


def test_working_directory_stays_usable_as_the_output(earlier, monkeypatch):
    monkeypatch.chdir(earlier)

    save(".", "new", overwrite=True)

    assert Path("tracks.csv").read_text() == "new"
    assert names(earlier.parent) == ["out"]


def test_link_keeps_pointing_at_the_result(earlier):
    link = earlier.with_name("latest")
    link.symlink_to(earlier)

    save(link, "new", overwrite=True)

    assert link.is_symlink()
    assert (earlier / "tracks.csv").read_text() == "new"


@pytest.mark.parametrize("output", ["movie.tif", "movie.tif/out"])
def test_file_cannot_be_or_hold_the_output(tmp_path, output):
    (tmp_path / "movie.tif").touch()

    with pytest.raises(InputError, match="is a file"):
        check_output(tmp_path / output, True)


def test_unwritable_parent_is_refused_beforehand(tmp_path, monkeypatch):
    # Permission bits would not stop a test that runs as root.
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)

    with pytest.raises(InputError, match="not writable"):
        check_output(tmp_path / "a/b", False)


def test_record_is_strict_json(tmp_path):
    write_run(tmp_path, {"input": Path("a.tif"), "scores": {"TRA": np.float32(0.5), "SEG": float("nan")}})

    record = json.loads((tmp_path / "run.json").read_text())

    assert record == {
        "format": 1,
        "input": "a.tif",
        "scores": {"TRA": 0.5, "SEG": None},
        "files": ["run.json"],
    }
