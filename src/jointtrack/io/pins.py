"""Pins: what a person knows about a movie, given by position. See docs/review.md."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.io.sheet import numbers, read_sheet, refuse_thousands

PINS = "pins.csv"
KINDS = ("link", "no_link", "cell", "no_cell", "count")
MOST_IN_A_BLOB = 12
_NOTHING = r"(?i)^(-|#?n/?a|<na>|nan|none|null)$"  # as R, MATLAB, spreadsheets and people fill an empty cell


def ends(ndim: int) -> tuple[list[str], list[str]]:
    """The columns of a pin's first point, and of its second."""
    first = ["frame", *"zyx"[-ndim:]]
    return first, [f"{name}2" for name in first]


def _sheet(source: Any) -> tuple[str, pd.DataFrame]:
    if isinstance(source, str | os.PathLike):
        return str(source), read_sheet(Path(source).expanduser())
    if isinstance(source, pd.DataFrame) or (
        isinstance(source, list) and all(isinstance(row, dict) for row in source)
    ):
        return "the pins", pd.DataFrame(source).reset_index(drop=True)
    raise InputError(f"The pins are of type {type(source).__name__}. Give a CSV file or a DataFrame.")


def read_pins(source: Any, shape: tuple[int, ...]) -> pd.DataFrame:
    """`kind` and whole numbers, for a movie of this shape. Links run forwards, and the index names rows.

    The source is a CSV file, a DataFrame or a list of dictionaries.
    """
    name, written = _sheet(source)
    first, second = ends(len(shape) - 1)
    sheet = written.rename(columns=lambda column: "".join(str(column).lower().split()).replace("_", ""))
    highest = dict(zip([*first, *second], [n - 1 for n in shape] * 2, strict=True)) | {
        "count": MOST_IN_A_BLOB
    }
    limits = {"z": 0, "z2": 0} | highest
    known = sheet.columns[sheet.columns.isin(["kind", *limits])]
    if known.has_duplicates or (len(sheet.columns) and not {"kind", *first} <= set(known)):
        raise InputError(
            f"The columns of {name} are {', '.join(map(repr, written.columns[:10]))}. "
            f"Give kind, {', '.join(highest)}, once each, in the first row."
        )
    text = sheet[known].reindex(columns=["kind", *limits]).astype("string").fillna("")
    text = pd.DataFrame(
        {column: cells.str.strip().str.replace(_NOTHING, "", regex=True) for column, cells in text.items()}
    )
    text = text[(text != "").any(axis=1)]
    text.index = pd.Index([f"data row {row + 1} of {name}" for row in text.index], dtype=object)

    def refuse(is_bad: pd.Series, column: str, cure: str) -> None:
        if len(bad := text[column][is_bad]):
            raise InputError(f"In {bad.index[0]}, {column} is {bad.iloc[0]!r}. {cure}.")

    kind = text["kind"].str.lower().str.replace(r"^no[\s_-]*", "no_", regex=True).astype(object)
    refuse(~kind.isin(KINDS), "kind", f"Choose from {', '.join(KINDS)}")
    is_pair, pins = kind.isin(KINDS[:2]), pd.DataFrame({"kind": kind})
    for column, most in limits.items():
        refuse_thousands(text[column].astype(object), name)
        value, is_given = numbers(text[column].astype(object)), text[column] != ""
        is_used = kind == "count" if column == "count" else is_pair | (not column.endswith("2"))
        refuse(is_given & ~is_used, column, "This kind of pin has none: leave it empty, or change the kind")
        is_whole = (value % 1 == 0) | (column[0] in "zyx")
        unit = " pixels" if column[0] in "zyx" else ": the first frame is 0" * column.startswith("frame")
        is_good = value.between(-0.5, most + 0.5) & is_whole
        refuse((is_given | (is_used & (column in highest))) & ~is_good, column, f"Give 0 to {most}{unit}")
        if column in highest:
            pins[column] = np.rint(value).clip(0, most).astype("Int64")
    refuse((pins["frame"] == pins["frame2"]).fillna(False), "frame2", "A link joins two different frames")
    is_backward = (pins["frame"] > pins["frame2"]).fillna(False)
    pins.loc[is_backward, first + second] = pins.loc[is_backward, second + first].to_numpy()
    return pins
