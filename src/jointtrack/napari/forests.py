"""The widget that trains Conservation Tracking's forests from strokes and marks, and shows what they say."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Image
from napari.qt import create_worker
from napari.utils import DirectLabelColormap
from qtpy import QtWidgets as qt

from jointtrack.api.conservation import predict, train_on_marks
from jointtrack.core.errors import InputError
from jointtrack.io.marks import BACKGROUND, CELL
from jointtrack.io.movie import read_movie
from jointtrack.napari.marks import Marks
from jointtrack.napari.parts import Status, number_box

_ANSWERS = {
    **{f"{count} cell{'s' * (count != 1)}": (count, np.nan) for count in (1, 2, 3, 4, 5, 0)},
    "divides": (1, 1),
    "does not divide": (np.nan, 0),
}
_COUNTS = {None: "red", 0: "transparent", 1: "grey", 2: "lime", 3: "orange"}  # by the count, plus 1
_PAINTS = {None: "white", 0: "transparent", BACKGROUND: "royalblue", CELL: "yellow"}
_LEGEND = "Prediction: green is one cell, orange two, red more, and grey none. A ring marks a mother."


class ForestWidget(qt.QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.layers: dict[str, Any] = {}
        self.model: Any = None
        self.is_busy = self._is_stale = False
        self._predicted = -1  # the frame
        self.status, self.answer = Status("Select a movie's layer, and press Start."), qt.QComboBox()
        self.diameter = number_box("Cell diameter: ", " px", 1000, 0)
        self.diameter.setSpecialValueText("Cell diameter: as the strokes show")
        self.diameter.editingFinished.connect(self._retrain)
        self.answer.addItems(list(_ANSWERS))
        self.answer.currentTextChanged.connect(partial(self._run, self._mark))
        actions = {
            "Start on the selected movie": self._start,
            "Paint cells": partial(self._paint, CELL),
            "Paint background": partial(self._paint, BACKGROUND),
            "Save the model": self._save,
            "Mark objects as:": self._mark,
        }
        layout = qt.QVBoxLayout(self)
        for text, action in actions.items():
            layout.addWidget(button := qt.QPushButton(text))
            button.clicked.connect(partial(self._run, action))
        for part in (self.answer, self.diameter, Status(_LEGEND), self.status):
            layout.addWidget(part)
        layout.addStretch()
        self.viewer.dims.events.current_step.connect(self._work)

    def _run(self, action: Any, *_: Any) -> None:
        with self.status.reporting():
            if action != self._start and not self.layers:
                raise InputError("Select a movie's layer, and press Start.")
            action()

    def _start(self) -> None:
        image, viewer = self.viewer.layers.selection.active, self.viewer
        if not isinstance(image, Image) or image.rgb or image.multiscale or image.ndim not in (3, 4):
            raise InputError("Select the layer of a movie with one channel, and press Start.")
        if self.is_busy:
            raise InputError("The forests are still at work. Press Start again in a moment.")
        movie = read_movie(image.data, "T" + "ZYX"[1 - image.ndim :], None, np.abs(image.scale[1:]).tolist())
        source = Path(image.source.path or Path(image.name).name).absolute()
        self.marks, self.movie, self.model = (
            Marks(source.with_name(f"{source.name}.marks"), movie),
            movie,
            None,
        )
        for layer in [layer for layer in self.layers.values() if layer in viewer.layers]:
            viewer.layers.remove(layer)
        strokes, table = np.zeros(movie.frames.shape, np.uint8), self.marks.examples
        for t, painted in self.marks.strokes.items():
            strokes[t] = painted
        placed = {name: getattr(image, name) for name in ("scale", "translate", "units")}
        colours, rings = (
            DirectLabelColormap(color_dict=_COUNTS),
            {"face_color": "transparent", "border_color": "magenta"},
        )
        self.layers = {
            "prediction": viewer.add_labels(
                np.zeros(strokes.shape, np.uint8), name="prediction", colormap=colours, opacity=0.35, **placed
            ),
            "mothers": viewer.add_points(ndim=image.ndim, name="mothers", **rings, **placed),
            "examples": viewer.add_points(
                table.iloc[:, :-2].to_numpy(), name="examples", features=table.iloc[:, -2:], size=5, **placed
            ),
            "strokes": viewer.add_labels(
                strokes, name="strokes", colormap=DirectLabelColormap(color_dict=_PAINTS), **placed
            ),
        }
        self.layers["strokes"].brush_size = 3
        self.layers["strokes"].events.paint.connect(partial(self._run, self._keep_strokes))
        self.layers["strokes"].events.set_data.connect(partial(self._run, self._keep_undone))
        self.layers["examples"].events.data.connect(self._keep_examples)
        self.status.setText(f"Paint some cells and some background. Marks are kept in {self.marks.folder}.")
        self._paint(CELL)
        self._retrain()

    def _paint(self, label: int) -> None:
        self.viewer.layers.selection.active = strokes = self.layers["strokes"]
        strokes.selected_label, strokes.mode = label, "paint"

    def _mark(self) -> None:
        self.viewer.layers.selection.active = examples = self.layers["examples"]
        examples.selected_data, examples.mode = set(), "add"
        examples.feature_defaults = dict(
            zip(("count", "divides"), _ANSWERS[self.answer.currentText()], strict=True)
        )

    def _keep_strokes(self) -> None:
        frames = enumerate(self.layers["strokes"].data)
        if self.marks.keep_strokes(
            {t: image for t, image in frames if t in self.marks.strokes or image.any()}
        ):
            self._retrain()

    def _keep_undone(self) -> None:
        """Undoing is no painting, and only shows in the layer's being drawn again."""
        if self.marks.keep_strokes({t: self.layers["strokes"].data[t] for t in self.marks.strokes}):
            self._retrain()

    def _keep_examples(self, event: Any) -> None:
        layer, axes = self.layers["examples"], self.marks.examples.columns[:-2]
        if str(event.action).endswith("ed"):  # added, removed or changed, and not about to be
            table = pd.DataFrame(layer.data.round(), columns=axes).join(layer.features.astype(float))
            is_inside = ((layer.data > -0.5) & (layer.data < np.subtract(self.movie.frames.shape, 0.5))).all(
                axis=1
            )
            with self.status.reporting():
                self.marks.keep_examples(table[is_inside].dropna(subset=["count", "divides"], how="all"))
                self._retrain()

    def _retrain(self) -> None:
        self._is_stale = True
        self._work()

    def _work(self) -> None:
        """One worker at a time learns what is new, and predicts the frame in view."""
        is_open = self.layers.get("strokes") in list(self.viewer.layers)  # closing napari moves the slider
        if self.is_busy or not is_open or not self.marks.strokes:
            return
        t = int(
            np.rint(self.layers["strokes"].world_to_data(self.viewer.dims.point)[0]).clip(
                0, len(self.movie.frames) - 1
            )
        )
        if self._is_stale or (self.model is not None and t != self._predicted):
            given = (
                None if self._is_stale else self.model,
                self.marks.strokes,
                self.marks.examples,
                self.diameter.value() or None,
            )
            self.is_busy, self._is_stale, self._predicted = True, False, t
            slots = {"returned": self._show, "errored": self._report, "finished": self._done}
            create_worker(_learn_and_predict, self.movie, t, *given, _connect=slots)

    def _show(self, found: tuple[Any, np.ndarray, pd.DataFrame]) -> None:
        self.model, labels, objects = found
        self.layers["prediction"].data[self._predicted] = np.append(0, objects["count"] + 1)[labels]
        self.layers["prediction"].refresh()
        mothers = self.layers["mothers"]
        mothers.data = objects[objects["p_division"] > 0.5][self.marks.examples.columns[:-2]].to_numpy()
        mothers.size = 1.6 * self.model.detector.settings.cell_diameter
        self.status.setText(f"Learned {self.model.summary}")

    def _report(self, error: Exception) -> None:
        self.model = None
        with self.status.reporting():
            raise error

    def _done(self) -> None:
        self.is_busy = False
        self._work()

    def _save(self) -> None:
        if self.model is None or self.is_busy:
            raise InputError("There is no model of these marks yet. Wait for the prediction.")
        self.model.save(path := self.marks.folder / "model.pt")
        self.status.setText(f"Saved {path}. Track with it and tracker=conservation.")


def _learn_and_predict(
    movie: Any,
    t: int,
    model: Any,
    strokes: dict[int, np.ndarray],
    examples: pd.DataFrame,
    diameter: int | None,
) -> tuple[Any, np.ndarray, pd.DataFrame]:
    model = model or train_on_marks(
        movie, strokes, examples if len(examples) else None, data={"cell_diameter": diameter}
    )
    return model, *predict(movie, model, t)
