"""Tables in text files, as programs and spreadsheets save them."""

import codecs
import io
import warnings
from pathlib import Path

import pandas as pd

from jointtrack.core.errors import InputError

_FORMULA = r"\s*[=+\-@]"


def read_sheet(path: Path) -> pd.DataFrame:
    """Every cell as text. The encoding and the separator are found out, and empty rows are left out."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a table of points.") from error
    try:
        text = raw.decode("utf-16" if raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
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
        raise InputError(f"{path} is not a regular table ({cause}). Export it as CSV again.") from error
    return sheet[(sheet.to_numpy() != "").any(axis=1)]


def numbers(column: pd.Series) -> pd.Series:
    """NaN where a cell holds no number. A comma may be the decimal mark."""
    try:
        return column.astype(float)
    except (TypeError, ValueError):
        return pd.to_numeric(column.astype(str).str.strip().str.replace(",", "."), errors="coerce").astype(
            float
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
