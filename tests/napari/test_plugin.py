"""The plugin in real napari, on a virtual screen. SCREENSHOTS may name a folder for pictures of it."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import jointtrack


@pytest.fixture(scope="module")
def display():
    if not (find_spec("napari") and shutil.which("Xvfb")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs napari and Xvfb")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_a_user_opens_corrects_saves_reopens_and_trains(display, data, tmp_path):
    """In a process of its own, since Qt and OpenGL cannot be unloaded."""
    movie = shutil.copy(data / "movie.tif", tmp_path)
    jointtrack.track(movie, pixel_size=0.5).save(tmp_path / "out")
    settings = {name: str(tmp_path / "settings") for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
    environment = os.environ | settings | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}

    command = [sys.executable, Path(__file__).with_name("sitting.py"), tmp_path, data / "masks.tif"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr[-3000:]
    assert done.stdout.split() == ["reviewed", "trained"]
