"""Tables of points, with the columns of trackpy, TrackMate, ThunderSTORM, ImageJ or napari."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.io.calibration import MICROMETRES
from jointtrack.io.movie import TABLES
from jointtrack.io.sheet import numbers, read_sheet, refuse_thousands, typed

_WITH_UNIT = re.compile(r"(.*?)\s*[\[(](.*)[\])]")
_PIXELS = ("px", "pixel", "pixels", "")
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average|median|max", re.IGNORECASE)
_OF_THUNDERSTORM = {"sigma", "sigma1", "uncertainty", "uncertainty_xy"}
_LAST_FRAME = 2**31


@dataclass(frozen=True)
class Dialect:
    """
    Attributes:
        columns: The names of frame, z, y and x, in lower case and without units. z may be absent.
        sign: Further names that tell it from the others.
        first_frame: The number that it gives to the first frame.
        centre: The coordinate that it gives to the middle of the first pixel.
        hides_unit: Whether its positions may be calibrated without its saying so.
    """

    columns: tuple[str, str, str, str]
    sign: tuple[str, ...] = ()
    first_frame: int = 0
    centre: float = 0.0
    hides_unit: bool = False


_THUNDERSTORM = Dialect(("frame", "z", "y", "x"), first_frame=1, centre=0.5)
_IMAGEJ = [
    Dialect((time, depth, y, x), sign, 1, 0.5, hides_unit=True)
    for time, depth in [("frame", "slice"), ("slice", "")]
    for y, x, sign in [("ym", "xm", ()), ("y", "x", ("slice",)), ("y", "x", ("",))]
]
_DIALECTS = [
    Dialect(("frame", "position_z", "position_y", "position_x")),
    Dialect(("axis-0", "axis-1", "axis-2", "axis-3")),
    Dialect(("axis-0", "", "axis-1", "axis-2")),
    *(Dialect((time, "z", "y", "x")) for time in ("frame", "t")),
]


@dataclass(frozen=True)
class PointTable:
    """
    Attributes:
        frame: Counted from 0.
        position: Shape (rows, ndim), in the table's own unit.
        unit: That unit in µm, if the table names one other than pixels.
        slices: Whether z counts slices, whatever the unit.
        others: The user's further columns.
    """

    frame: np.ndarray
    position: np.ndarray
    unit: float | None
    dialect: Dialect
    slices: bool
    others: pd.DataFrame

    def in_pixels(self, pixel_size: np.ndarray | None) -> np.ndarray:
        """With the first pixel's centre at 0. A table that has a `unit` needs the pixel size, in µm."""
        ndim = self.position.shape[1]
        in_plane, scale = np.arange(ndim) >= ndim - 2, np.ones(ndim)
        if self.unit is not None:
            if pixel_size is None or len(pixel_size) not in (1, ndim):
                raise InputError(f"These {ndim}D points are not in pixels. Give pixel_size= for them, in µm.")
            scale = np.where(in_plane | (not self.slices), self.unit / pixel_size, 1)
        return self.position * scale - self.dialect.centre * in_plane


def is_table(source: Any) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return Path(source).suffix.lower() in TABLES if is_path else isinstance(source, pd.DataFrame)


def read_points(source: str | os.PathLike | pd.DataFrame) -> PointTable:
    if isinstance(source, pd.DataFrame):
        # trackpy's filters leave the frame both as the index and as a column.
        keep_index = any(level is not None and level not in source for level in source.index.names)
        name, sheet = "The table", source.reset_index(drop=not keep_index)
    else:
        name, sheet = str(source), read_sheet(Path(source).expanduser())
    labels, units = {}, {}
    for label in reversed(sheet.columns):
        text = "" if str(label).startswith("Unnamed: ") else str(label).strip()
        stem, unit = found.groups() if (found := _WITH_UNIT.fullmatch(text)) else (text, None)
        stem = stem.lower().replace("position ", "position_")
        labels[stem], units[stem] = label, unit
    dialect = _dialect(labels, name)
    time, *space = (column for column in dialect.columns if column and column in labels)
    if sheet.columns[sheet.columns.duplicated()].isin([labels[column] for column in (time, *space)]).any():
        raise InputError(f"{name} has two columns for one coordinate. Keep one of them.")
    unit = units[space[-1]]
    if len(named := {_micrometres(units[axis], name) for axis in space if units[axis]}) > 1:
        raise InputError(f"{name} has coordinates in {len(named)} different units. Give them all in one.")
    if space[-1] == "position_x":  # TrackMate adds up to three rows: names, short names and units
        headers = int(numbers(sheet[labels["position_x"]].head(3)).isna().cumprod().sum())
        if headers and (found := _WITH_UNIT.fullmatch(str(sheet[labels["position_x"]].iloc[headers - 1]))):
            unit = found[2]
        sheet = sheet.iloc[headers:]
    if sheet.empty:
        raise InputError(f"{name} holds no points. Give a table with a row for each.")
    _refuse_summary(sheet, name)
    frame = _frames(_finite(sheet, labels[time], name), name)
    position = np.column_stack([_finite(sheet, labels[column], name) for column in space])
    slices = space[0] == "slice" and np.ptp(position[:, 0]) > 0
    if slices and np.ptp(frame) == 0:  # ImageJ calls the frames of a plain stack slices
        frame, position, slices = _frames(position[:, 0], name), position[:, 1:], False
    elif slices:
        position[:, 0] -= 1
    elif len(space) == 3 and np.ptp(position[:, 0]) == 0:
        position = position[:, 1:]
    others = sheet.drop(columns=[labels[column] for column in (time, *space)]).reset_index(drop=True)
    others = others.rename(columns={labels.get(""): "row"}) if "" in labels else others
    if not isinstance(source, pd.DataFrame):
        others = pd.DataFrame({label: typed(column) for label, column in others.items()}, others.index)
    first = min(dialect.first_frame, frame.min())
    return PointTable(frame - first, position, _micrometres(unit, name), dialect, slices, others)


def _dialect(labels: dict[str, Any], name: str) -> Dialect:
    # ImageJ and pandas both write row numbers under an empty name, but only ImageJ writes capitals.
    has_capitals = str(labels.get("xm", labels.get("x", ""))).strip() in ("X", "XM")
    is_imagej = (has_capitals or not {"frame", "t"} & set(labels)) and "z" not in labels
    if "" in labels and next(reversed(labels)) != "":  # row numbers come first
        labels = {stem: label for stem, label in labels.items() if stem}
    x_label = str(labels.get("x")).strip()
    is_thunderstorm = x_label.startswith(("x [", "X [") if _OF_THUNDERSTORM & set(labels) else "x [")
    for dialect in [*_IMAGEJ * is_imagej, *[_THUNDERSTORM] * is_thunderstorm, *_DIALECTS]:
        time, _, y, x = dialect.columns
        if {time, y, x, *dialect.sign} <= set(labels):
            return dialect
    found = ", ".join(str(label) for label in reversed(labels.values()))[:200]
    raise InputError(
        f"{name} has the columns {found}. In its first row, name them frame, y, x, and z if there is one."
    )


def _refuse_summary(sheet: pd.DataFrame, name: str) -> None:
    """A spreadsheet's total, or the rows that ImageJ's Summarize adds, would pass for points."""
    for _, column in sheet.items():
        last = str(column.iloc[-1]).strip(" :")
        if _SUMMARY.fullmatch(last) and len(column) > 1 and not column.iloc[:-1].eq(column.iloc[-1]).any():
            raise InputError(f"{name} ends with the row '{last}'. Remove the rows that are no points.")


def _finite(sheet: pd.DataFrame, label: Any, name: str) -> np.ndarray:
    refuse_thousands(sheet[label], name)
    values = numbers(sheet[label]).to_numpy()
    if len(bad := np.flatnonzero(~(np.abs(values) < 1e12))):
        raise InputError(
            f"{name} has '{sheet[label].iloc[bad[0]]}' as {label} in data row {sheet.index[bad[0]] + 1}, and "
            f"{len(bad)} such cells in all. Give each point a number, or remove those rows."
        )
    return values


def _frames(values: np.ndarray, name: str) -> np.ndarray:
    if len(bad := values[(np.abs(values - values.round()) > 1e-6) | (values < 0) | (values >= _LAST_FRAME)]):
        raise InputError(f"{name} has the frame {bad[0]:g}. Give frame numbers from 0 or 1, not times.")
    return values.round().astype(np.int64)


def _micrometres(unit: str | None, name: str) -> float | None:
    if unit is None or unit.lower() in _PIXELS:
        return None
    if unit.lower() not in MICROMETRES:
        raise InputError(f"{name} has positions in {unit}. Give them in px, nm or µm.")
    return MICROMETRES[unit.lower()]
