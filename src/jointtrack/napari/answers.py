"""The pins that answer a row of the review list."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.io.pins import ends

Point = tuple[int, ...]
Pin = dict[str, Any]


def pin(kind: str, point: Point, other: Point = (), count: int | None = None) -> Pin:
    first, second = ends(len(point) - 1)
    return {"kind": kind, "count": count, **dict(zip(first + second, point + other, strict=False))}


def points(row: pd.Series) -> list[Point]:
    """The row's three positions; () where it has none."""
    axes = [axis for axis in ("frame", *"zyx") if axis in row]
    found = (row[[axis + suffix for axis in axes]] for suffix in ("", "2", "3"))
    return [() if values.isna().any() else tuple(map(int, values)) for values in found]


def accepted(row: pd.Series) -> list[Pin]:
    (one, two, three), kind = points(row), row["kind"]
    if kind == "cell":
        return [pin("cell", one)]
    if kind in ("start", "end"):
        return [pin("no_link", one, three or (one[0] + (1 if kind == "end" else -1), *one[1:]))]
    if kind == "division" and three:
        return [pin("link", one, two), pin("link" if row["choice"] == "divides" else "no_link", one, three)]
    return [pin("link", one, two)]


def overruled(row: pd.Series) -> list[Pin]:
    """In favour of the runner-up."""
    (one, two, three), kind = points(row), row["kind"]
    if kind == "gap":
        path = np.linspace(one, two, two[0] - one[0] + 1).round().astype(int).tolist()
        return [pin("link", tuple(a), tuple(b)) for a, b in pairwise(path)]
    if kind == "link":
        return [pin("no_link", one, two), *([pin("link", three, two)] if three else [])]
    if not three:
        raise InputError("No other cell offers itself here. Point at what is right, and press its key.")
    if kind == "division":
        return [pin("link", one, two), pin("no_link" if row["choice"] == "divides" else "link", one, three)]
    return [pin("link", one, three)]
