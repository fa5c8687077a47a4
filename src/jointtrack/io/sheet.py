"""Tables in text files, as programs and spreadsheets save them."""

import codecs
import io
import re
import warnings
from pathlib import Path

import pandas as pd

from jointtrack.core.errors import InputError

_FORMULA = r"\s*[=+\-@]"
_GROUPED = re.compile(r"\s*(\d{0,3}|[1-9]\d?[.,]\d{3})\s*")  # whole numbers, if the mark groups thousands


def read_sheet(path: Path) -> pd.DataFrame:
    """Every cell as text. The encoding and the separator are found out, and empty rows are left out."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a CSV file.") from error
    try:
        text = raw.decode("utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    if "\0" in text or not (text := text.lstrip("\r\n")).strip():
        raise InputError(f"{path} is not a table in text. Export it as CSV, with a header row.")
    if text.startswith("sep="):  # a hint for Excel
        text = text.partition("\n")[2]
    header = text[:100_000].splitlines()[0] if text else ""
    separator = max(",\t;", key=header.count) if set(header) & set(",\t;") else r"\s+"
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            sheet = pd.read_csv(
                io.StringIO(text),
                sep=separator,
                dtype=object,
                na_filter=False,
                index_col=False,
                skipinitialspace=True,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning, pd.errors.EmptyDataError) as error:
        cause = " ".join(str(error).split())
        if "Expected" in cause or "Length of header" in cause:
            cause = " ".join(["more values than the header has names", *re.findall(r"in line \d+", cause)])
        raise InputError(
            f"{path} is not a regular table ({cause}). Save it as CSV, with the header first."
        ) from error
    return sheet[(sheet.to_numpy() != "").any(axis=1)]


def uncut(path: Path) -> Path:
    """One of a result's own tables, if it ends as they do."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        if file.read() != b"\n":
            raise InputError(f"{path} ends within a row. Copy it again, or track the movie again.")
    return path


def numbers(column: pd.Series) -> pd.Series:
    """NaN where a cell holds no number. A comma may be the decimal mark."""
    try:
        return column.astype(float)
    except (TypeError, ValueError):
        return pd.to_numeric(column.astype(str).str.strip().str.replace(",", "."), errors="coerce").astype(
            float
        )


def refuse_thousands(column: pd.Series, name: object) -> None:
    """Among 40 and 870, 1,200 is hardly a fraction. Beside 4 or 3.5 it is."""
    cells = column.drop_duplicates()
    if cells.dtype.kind != "O" or not all(isinstance(c, str) and _GROUPED.fullmatch(c) for c in cells):
        return
    values, is_marked = numbers(cells), cells.str.contains("[.,]").astype(bool)
    if values[~is_marked].max() > max(values[is_marked].max(), 9):
        raise InputError(
            f"In {name}, {column.name} is {cells[is_marked].iloc[0]!r} among whole numbers, which may be "
            "read in two ways. Save it without thousands separators, or give the others decimals too."
        )


def typed(column: pd.Series) -> pd.Series:
    """A column of text as numbers if nothing is lost by that, as the zeros of 007 would be."""
    column = column.mask(column == "")
    if column.dropna().str.match(r"\s*0\d|\d+[eE]\d+$").any():
        return column
    try:
        converted = pd.to_numeric(column, dtype_backend="numpy_nullable")
        return column.astype(float) if converted.dtype.kind == "f" else converted
    except (ValueError, OverflowError):
        return column


def write_sheet(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def harmless(cells: pd.Series) -> pd.Series:
        if cells.dtype.kind != "O":
            return cells
        text = cells.astype(str)
        return cells.astype(object).mask(text.str.match(_FORMULA) & numbers(cells).isna(), "'" + text)

    safe = pd.DataFrame({at: harmless(cells) for at, (_, cells) in enumerate(table.items())})
    safe.to_csv(path, index=False, header=list(harmless(pd.Series(table.columns, dtype=object))))
