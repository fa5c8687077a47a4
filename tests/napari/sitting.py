"""What a user does in napari, with real key presses. test_plugin.py runs it."""

import os
import sys
from pathlib import Path

import napari
import npe2
import numpy as np
import pandas as pd
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QPushButton

import jointtrack

MOTHER, ABOVE, BELOW = (47, 47), (16, 27), (80, 67)  # the scene's cells in frame 6


def press(viewer, key, at=None):
    """With the pointer on a pixel of the movie."""
    if at is not None:
        viewer.dims.point = viewer.cursor.position = viewer.layers["masks"].data_to_world(at)
    shift = Qt.KeyboardModifier.ShiftModifier if "Shift" in key else Qt.KeyboardModifier.NoModifier
    QTest.keyClick(viewer.window._qt_viewer.canvas.native, getattr(Qt.Key, f"Key_{key[-1]}"), shift)


def click(widget, text):
    next(button for button in widget.findChildren(QPushButton) if button.text().startswith(text)).click()


def picture(viewer, name):
    QTest.qWait(100)
    folder = os.environ.get("SCREENSHOTS")
    return viewer.screenshot(folder and f"{folder}/{name}.png", canvas_only=False, flash=False)


def docked(viewer, name):
    return viewer.window.add_plugin_dock_widget("jointtrack", name)[1]


def review(viewer, root, truth):
    def on(cell, t):
        return (t, *np.argwhere(truth[t] == truth[6][cell]).mean(axis=0).round().astype(int))

    viewer.open(root / "out", plugin="jointtrack")
    widget, masks, original = docked(viewer, "Review"), viewer.layers["masks"], jointtrack.load(root / "out")
    assert [layer.name for layer in viewer.layers] == ["movie", "masks", "tracks"]
    assert all(layer.scale.tolist() == [1, 0.5, 0.5] for layer in viewer.layers)

    for t in (3, 4):
        press(viewer, "X", on(ABOVE, t))
    assert masks.data[on(ABOVE, 4)] == 0 and len(pd.read_csv(root / "out.pins.csv")) == 2
    press(viewer, "C", on(ABOVE, 4))
    assert "contradict" in widget.status.text() and len(pd.read_csv(root / "out.pins.csv")) == 2

    press(viewer, "N")
    first = widget.session.result.review.iloc[0]
    assert viewer.dims.current_step[0] == first["frame"] and len(viewer.layers["decision"].data)
    assert (picture(viewer, "review")[..., :3] == (255, 255, 0)).all(axis=-1).sum() > 50  # the ring
    press(viewer, "Y")
    assert len(widget.session.pins) > 2 and not widget.session.result.review.iloc[0].equals(first)
    press(viewer, "U")

    for t in (2, 5):
        press(viewer, "L", on(ABOVE, t))
    press(viewer, "Shift-X", on(BELOW, 0))
    assert not masks.data[on(BELOW, 9)]
    press(viewer, "U")
    press(viewer, "W")
    corrected = jointtrack.load(root / "out-corrected")
    assert np.array_equal(corrected.masks, masks.data) and masks.data[on(BELOW, 9)]
    assert corrected.pins["kind"].tolist() == ["no_cell", "no_cell", "link"]
    assert corrected.table["interpolated"].sum() == original.table["interpolated"].sum() + 2

    viewer.layers.clear()
    viewer.open(root / "out", plugin="jointtrack")
    assert widget.session.result.pins.equals(corrected.pins) and not viewer.layers["masks"].data[on(ABOVE, 3)]
    for _ in range(3):
        press(viewer, "U")
    assert np.array_equal(viewer.layers["masks"].data, original.masks)
    viewer.window.remove_dock_widget(widget)


def train(viewer, root, truth):
    def settle():
        while widget.is_busy:
            QTest.qWait(20)

    viewer.layers.clear()
    viewer.open(root / "movie.tif", plugin="napari")
    widget = docked(viewer, "Train forests")
    widget.diameter.setValue(20)
    click(widget, "Start")
    strokes, viewer.dims.point = viewer.layers["strokes"], (6, 0, 0)
    centres = [MOTHER, ABOVE, BELOW]
    for label, size, places in [(2, 13, centres), (1, 11, [(6, 80), (48, 8), (88, 10), (48, 70), (30, 40)])]:
        strokes.brush_size = size
        for place in places:
            strokes.paint((6, *place), label)
    assert np.array_equal(tifffile.imread(root / "movie.tif.marks/strokes006.tif"), strokes.data[6])
    for answer, centre in [("divides", centres[0]), ("does not divide", centres[1])]:
        widget.answer.setCurrentText(answer)
        viewer.layers["examples"].add((6, *centre))
    settle()
    assert pd.read_csv(root / "movie.tif.marks/examples.csv")["divides"].tolist() == [1, 0]
    assert "divisions" in widget.model.classifiers, widget.status.text()
    picture(viewer, "forests")
    viewer.dims.point = (2, 0, 0)
    settle()
    assert ((viewer.layers["prediction"].data[2] > 0) == (truth[2] > 0)).mean() > 0.93

    click(widget, "Save")
    assert jointtrack.ConservationModel.load(root / "movie.tif.marks").classifiers
    viewer.layers.selection.active = viewer.layers["movie"]
    click(widget, "Start")
    assert (
        np.array_equal(viewer.layers["strokes"].data, strokes.data)
        and viewer.layers["strokes"] is not strokes
    )
    assert len(viewer.layers["examples"].data) == 2
    settle()
    viewer.layers.clear()
    assert not widget.is_busy  # or closing napari would start work that outlives it


if __name__ == "__main__":
    viewer, plugins = napari.Viewer(), npe2.PluginManager.instance()
    viewer.window.resize(1200, 740)
    if "jointtrack" not in plugins:  # a checkout that is not installed has no entry point
        plugins.register(
            npe2.PluginManifest.from_file(Path(jointtrack.__file__).parent / "napari/napari.yaml")
        )
    for part, done in [(review, "reviewed"), (train, "trained")]:
        part(viewer, Path(sys.argv[1]), tifffile.imread(sys.argv[2]))
        print(done)
    viewer.close()
