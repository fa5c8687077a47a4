"""The widget that steps through the review list and turns keys into pins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt

from jointtrack.core.errors import InputError
from jointtrack.io.pins import MOST_IN_A_BLOB
from jointtrack.napari.answers import Pin, Point, accepted, overruled, pin, points
from jointtrack.napari.parts import Status, number_box
from jointtrack.napari.session import OWNER, SESSION, Session

_LISTED = 500
_CELL_ON_SCREEN = 60  # pixels
_COLOURS = np.array(["yellow", "cyan", "magenta"])


class ReviewWidget(qt.QWidget):
    """Works on the result that was opened last."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.masks: Any = None
        self.marks: Any = None
        self.picked: list[Point] = []
        self.place = 0  # in the list
        self.list, self.about, self.status = qt.QListWidget(), Status(), Status()
        self.count = number_box("K counts ", " cells", MOST_IN_A_BLOB, 2)
        buttons: dict[str, tuple[str, Callable[[], None]]] = {
            "Y": ("Accept", partial(self._answer, accepted)),
            "R": ("Take the runner-up", partial(self._answer, overruled)),
            "N": ("Next", partial(self._step, 1)),
            "B": ("Back", partial(self._step, -1)),
            "U": ("Undo", self._undo),
            "W": ("Write the result", self._save),
        }
        pointed: dict[str, tuple[str, Callable[[], None]]] = {
            "L": ("link: on one cell, then on the other", partial(self._pick, "link", 2)),
            "Shift-L": ("no link: likewise", partial(self._pick, "no_link", 2)),
            "D": ("division: mother, then each daughter", partial(self._pick, "link", 3)),
            "C": ("a cell; twice in one object cuts it", lambda: self._add([pin("cell", self._pointer())])),
            "X": ("no cell", lambda: self._add([pin("no_cell", self._pointer())])),
            "Shift-X": ("no cell, in this whole track", self._remove_track),
            "K": ("this blob holds so many cells", self._count),
        }
        self.keys = {key: action for key, (_, action) in (buttons | pointed).items()}
        self.keys["Escape"] = self.picked.clear
        grid, layout = qt.QGridLayout(), qt.QVBoxLayout(self)
        for at, (key, (text, action)) in enumerate(buttons.items()):
            button = qt.QPushButton(f"{text} ({key})")
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            button.clicked.connect(partial(self._run, action))
            grid.addWidget(button, *divmod(at, 2))
        legend = Status(
            "At the pointer:\n" + "\n".join(f"{key}  {text}" for key, (text, _) in pointed.items())
        )
        for part in (self.list, self.about):
            layout.addWidget(part)
        layout.addLayout(grid)
        for lower in (legend, self.count, self.status):
            layout.addWidget(lower)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # keys are for the viewer
        self.list.currentRowChanged.connect(self._show)
        self.viewer.layers.events.inserted.connect(self._attach)
        self._attach()

    @property
    def session(self) -> Session:
        if self.masks not in self.viewer.layers:
            raise InputError("Drop a result folder on the viewer.")
        return self.masks.metadata[SESSION]

    def _attach(self) -> None:
        layers = list(self.viewer.layers)
        for owner in (self.viewer, *(layer for layer in layers if layer.name != "strokes")):
            for key, action in self.keys.items():
                # napari 0.6 asks for its name, which a partial lacks.
                owner.bind_key(key, lambda *_, action=action: self._run(action), overwrite=True)
        opened = [layer for layer in layers if SESSION in layer.metadata]
        if not opened:
            self.status.setText("Drop a result folder on the viewer.")
        elif opened[-1] is not self.masks:
            self.masks, self.place = opened[-1], 0
            self.masks.contour, self.masks.editable = 2, False  # painting would change no result
            self._fill()

    def _run(self, action: Callable[[], None], *_: Any) -> None:
        with self.status.reporting():
            action()

    def _answer(self, answer: Callable[[pd.Series], list[Pin]]) -> None:
        """The answered row leaves the list, so the next one takes its place."""
        review, row = self.session.result.review, self.list.currentRow()
        if row < 0:
            raise InputError("No decision is chosen. Press N.")
        self._change(self.session.add, answer(review.iloc[row]))
        self._step(1)

    def _step(self, by: int) -> None:
        """A correction leaves no row chosen, and the view where it is."""
        row = self.list.currentRow() + by if self.list.currentRow() >= 0 else self.place
        self.list.setCurrentRow(min(max(row, 0), self.list.count() - 1))

    def _pointer(self) -> Point:
        shape = self.session.result.labels.shape
        point = np.rint(self.masks.world_to_data(self.viewer.cursor.position))
        if not np.all((point >= 0) & (point < shape)):
            raise InputError("Point at the movie, and press the key again.")
        return tuple(point.astype(int).tolist())

    def _pick(self, kind: str, needed: int) -> None:
        self.picked.append(self._pointer())
        if len(self.picked) < needed:
            self.status.setText("Go to the other cell, and press the key again. Escape cancels.")
            return
        first, *others = self.picked
        self.picked.clear()
        self._add([pin(kind, first, other) for other in others])

    def _count(self) -> None:
        self._add([pin("count", self._pointer(), count=self.count.value())])

    def _remove_track(self) -> None:
        cells = self.session.result.state().cells
        node, track = cells.at(np.array([self._pointer()]))[0], cells.columns["track"]
        if node < 0 or not cells.is_shown[node]:
            raise InputError("There is no cell at the pointer.")
        # Not centroids: that of a bent cell may lie in its neighbour.
        self._add([pin("no_cell", tuple(point)) for point in cells.inner[track == track[node]]])

    def _add(self, pins: list[Pin]) -> None:
        """Pins from the pointer, which may have missed its cell."""
        self._change(self.session.add, pins)
        self.status.setText(" ".join([*self.session.result.recorder.warnings, self.status.text()]))

    def _undo(self) -> None:
        self._change(self.session.undo)

    def _change(self, step: Callable[..., None], *arguments: Any) -> None:
        """Even a step that fails may have taken up another window's pins."""
        shown = self.session.result
        try:
            step(*arguments)
        finally:
            if self.session.result is not shown:
                self._refresh()

    def _save(self) -> None:
        output, answer = self.session.output, qt.QMessageBox.StandardButton
        if (
            not output.exists()
            or qt.QMessageBox.question(self, "jointtrack", f"Replace {output.name}?") == answer.Yes
        ):
            self.session.result.save(output, overwrite=True)
            self.status.setText(f"Written to {output}.")

    def _refresh(self) -> None:
        layers = {kind: (data, attributes) for data, attributes, kind in self.session.layers()}
        self.masks.data, self.masks.editable = layers["labels"][0], False
        for layer in [layer for layer in self.viewer.layers if layer.metadata.get(OWNER) is self.session]:
            self.viewer.layers.remove(layer)
        if "tracks" in layers:
            self.viewer.add_tracks(layers["tracks"][0], **layers["tracks"][1])
        self._fill()

    def _fill(self) -> None:
        session = self.session
        rows = session.result.review.head(_LISTED).itertuples()
        self.list.clear()
        self.list.addItems(
            [f"frame {row.frame}, track {row.track_id}: {row.choice}{_chance(row.p_choice)}" for row in rows]
        )
        self.status.setText(f"{session.result}. {len(session.pins)} pins in {session.pin_file.name}.")

    def _show(self, index: int) -> None:
        if self.marks in self.viewer.layers:
            self.viewer.layers.remove(self.marks)
        self.about.clear()
        if index < 0 or self.masks not in self.viewer.layers:
            return
        self.place, result, scale = index, self.session.result, self.masks.scale
        row, diameter = result.review.iloc[index], result.state().cells.diameter
        found = {at: point for at, point in enumerate(points(row)) if point}
        self.about.setText(
            f"Chosen: {row.choice}{_chance(row.p_choice)}\n"
            f"Runner-up: {row.runner_up}{_chance(row.p_runner_up)}\n"
            + ", ".join(f"{_COLOURS[at]} in frame {point[0]}" for at, point in found.items())
        )
        # Rings have no time axis, so they stay in view while the frames are compared.
        rings = {
            "size": 1.6 * diameter,
            "face_color": "transparent",
            "border_color": _COLOURS[list(found)].tolist(),
        }
        places = [point[1:] for point in found.values()]
        self.marks = self.viewer.add_points(
            places, name="decision", scale=scale[1:], units=self.masks.units[1:], **rings
        )
        self.marks.selected_data, self.marks.editable = set(), False
        self.viewer.dims.point = centre = self.masks.data_to_world(found[0])
        self.viewer.camera.center = centre[-self.viewer.dims.ndisplay :]
        self.viewer.camera.zoom = _CELL_ON_SCREEN / (diameter * scale[-1])


def _chance(p: Any) -> str:
    return "" if np.isnan(p) else f" ({p:.0%})"
