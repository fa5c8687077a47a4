"""Which movie belongs to which group, from a table such as plate.csv."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.io.sheet import read_sheet

_GROUP_HEADINGS = ("group", "treatment", "condition")
_EXTENSION = re.compile(r"(\.ome)?\.[a-z]\w{1,3}$")


def read_groups(source: Path | pd.DataFrame, names: Collection[str]) -> dict[str, str]:
    """The group of each listed movie, in the table's order.

    The movies' column is the one that holds their `names`, whatever its heading, or if it has none.
    """
    where, sheet = (
        (source, read_sheet(source)) if isinstance(source, Path) else ("The table of groups", source)
    )
    headings = ["" if str(name).startswith("Unnamed: ") else name for name in sheet.columns]
    cells = np.vectorize(_tidy, [object])(np.vstack([headings, sheet.astype(object).fillna("")]))
    found = np.vectorize(_finder(names), [object])(cells)
    if not found.astype(bool).any():
        raise InputError(
            f"{where} names none of the results ({_some(names)}). Give a row for each movie, with the "
            "columns movie and group."
        )
    # Row numbers may pass for movies that are named by number, so a heading counts for more.
    is_headed = (np.strings.lower(cells.astype(str)) == "movie").any(axis=0)
    movie = int(np.argmax(is_headed if is_headed.any() else [len({*named, None}) for named in found.T]))
    others, first = np.delete(cells, movie, axis=1), np.append(found[:, movie].astype(bool), True).argmax()
    heading, group = _group_column(others, int(first), str(where))
    rows = zip(cells[heading + 1 :, movie], others[heading + 1 :, group], strict=True)
    return assign_groups(filter(any, rows), names, str(where))


def assign_groups(rows: Iterable[tuple[str, str]], names: Collection[str], where: str) -> dict[str, str]:
    """From pairs of movie and group. Groups that differ only in letter case or spaces are one."""
    find, groups = _finder(names), dict[str, str]()
    spellings: dict[str, str] = {}
    for movie, group in rows:
        name, group = find(movie), spellings.setdefault(_tidy(group).casefold(), _tidy(group))
        if name is None:
            raise InputError(
                f"{where} lists the movie '{movie}', which is not among the results ({_some(names)}). "
                "Track it, or correct or remove that row."
            )
        if not group:
            raise InputError(f"{where} gives '{movie}' no group. Fill that in, or remove the row.")
        if groups.setdefault(name, group) != group:
            raise InputError(f"{where} puts '{movie}' in both {groups[name]} and {group}. Keep one row.")
    return groups


def _group_column(cells: np.ndarray, first: int, where: str) -> tuple[int, int]:
    """The row of the headings (-1 if there is none) and the column. `first` is the first row with a movie."""
    above = np.strings.lower(cells[:first].astype(str))
    for word in _GROUP_HEADINGS:
        rows, columns = np.isin(above, [word, f"{word}s"]).nonzero()
        if len(rows):
            return rows[-1], columns[-1]
    filled = np.flatnonzero((cells[first:] != "").any(axis=0))
    if len(filled) != 1:
        raise InputError(
            f"{where} has {len(filled)} columns beside the movies' and none is headed group. "
            "Give that heading to the column of the groups."
        )
    return min(np.flatnonzero(above[:, filled[0]] != "").tolist(), default=-1), filled[0]


def _finder(names: Collection[str]) -> Callable[[str], str | None]:
    """Finds a result by its name or its movie's file. `a01` may stand for `A1`, if for no other."""

    def loose(name: str) -> str:
        file = PureWindowsPath(_tidy(name).casefold()).name.removeprefix("'")  # a path of any system
        return re.sub(r"(?<![\d.])0+(?=\d)", "", file)

    alike: dict[str, str | None] = {}
    for name in names:
        alike[loose(name)] = None if loose(name) in alike else name

    def find(cell: str) -> str | None:
        return cell if cell in names else alike.get(loose(cell)) or alike.get(_EXTENSION.sub("", loose(cell)))

    return find


def _tidy(cell: object) -> str:
    text = re.sub("[\x00-\x1f]", " ", str(cell))  # an SVG file cannot hold these
    return " ".join(unicodedata.normalize("NFC", text).split())


def _some(names: Collection[str]) -> str:
    return ", ".join(list(names)[:4]) + (", ..." if len(names) > 4 else "")
