"""A folder as a microscope and a file browser leave it, through each front end."""

import logging
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
import tifffile

import jointtrack
from jointtrack.cli import command, scripts

ODD = "well [A1] (2), dose=5+10µM"


def saved(given, folder, first):
    """Frame 5 is missing, and the others are numbered from `first`."""
    folder.mkdir()
    if isinstance(given, pd.DataFrame):
        given.assign(frame=given["frame"] + first).to_csv(folder / f"{ODD}.csv", index=False)
        return folder / f"{ODD}.csv"
    for t, frame in enumerate(given):
        if t != 5:
            tifffile.imwrite(folder / f"{ODD} t{first + t}.tif", frame)
    tifffile.imwrite(folder / "overview.tif", given[0, :30])
    for name in (".DS_Store", f"._{ODD} t{first}.tif", "Thumbs.db", "notes.txt"):
        (folder / name).write_text("no image")
    return folder


def in_python(source, output, tracker, has_masks, monkeypatch):
    jointtrack.track(
        None if has_masks else source, masks=source if has_masks else None, tracker=tracker
    ).save(output)


def by_command(source, output, tracker, has_masks, monkeypatch):
    command.main(["track", *["--masks"] * has_masks, str(source), "-o", str(output), f"tracker={tracker}"])


def by_script(source, output, tracker, has_masks, monkeypatch):
    paths = f"{'masks' if has_masks else 'input'}='{source}'", f"output='{output}'"
    monkeypatch.setattr(sys, "argv", ["track.py", *paths, f"tracker={tracker}"])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")
    scripts.main(scripts.track)


@pytest.mark.parametrize(
    ("tracker", "run", "first"),
    [
        ("joint-pixels", by_command, 1),
        ("joint-masks", by_script, 300),
        ("conservation-pixels", in_python, 300),
        ("conservation-masks", by_command, 1),
        ("particles-pixels", by_script, 1),
        ("particles-table", by_command, 300),
    ],
)
def test_odd_names_strays_and_a_missing_number(tracker, run, first, wandering, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # Hydra replaces them
    monkeypatch.setattr(logging.root, "level", logging.WARNING)
    scene, output = wandering().without("frame == 5"), tmp_path / f"{ODD} out"
    given = scene.given_to(tracker)
    source = saved(given.get("masks", given["movie"]), tmp_path / ODD, first)

    run(source, output, given["tracker"], "masks" in given, monkeypatch)

    table = pd.read_csv(output / "tracks.csv")
    table["frame"] -= first * (tracker == "particles-table")  # a table keeps its own numbers
    assert scene.errors(SimpleNamespace(table=table)) == []
