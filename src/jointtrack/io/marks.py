"""What someone marks in ten minutes: strokes for the pixel forest, and examples for the object forests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError
from jointtrack.core.movie import Movie
from jointtrack.io.movie import read_movie
from jointtrack.io.sheet import read_sheet, refuse_thousands

BACKGROUND, CELL = 1, 2  # the values of strokes; 0 is unpainted
_ANSWERS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def _painted(source: Any, axes: str | None, channel: int | None) -> np.ndarray:
    """Strokes may have the movie's channels or lack them."""
    try:
        return read_movie(source, axes and axes.upper().replace("C", "")).frames
    except InputError:
        return read_movie(source, axes, channel).frames


def read_strokes(
    source: Any, movie: Movie, axes: str | None = None, channel: int | None = None
) -> dict[int, np.ndarray]:
    """The painted frames by number, from a label image of the movie's shape, or from such a mapping."""
    if not isinstance(source, Mapping):
        frames = _painted(source, axes, channel)
        if frames.shape != movie.frames.shape:
            raise InputError(
                f"The strokes have shape {frames.shape}, but the movie has {movie.frames.shape}. "
                "Save them for all frames, with 0 where nothing is painted."
            )
        source = dict(enumerate(frames))
    strokes = {t: np.asarray(image) for t, image in source.items() if np.any(image)}
    for t, image in strokes.items():
        if t not in range(len(movie.frames)) or image.shape != movie.shape:
            raise InputError(
                f"Strokes of shape {image.shape} for frame {t} do not fit {len(movie.frames)} frames of "
                f"{movie.shape}. Paint on this movie, and count its frames from 0."
            )
    values = sorted({value for image in strokes.values() for value in np.unique(image[image != 0]).tolist()})
    if values != [BACKGROUND, CELL]:
        where = "" if channel is None else f" on channel {channel}"
        raise InputError(
            f"The strokes hold the values {[0, *values[:6]]}{where}. Paint some background with {BACKGROUND} "
            f"and some cells with {CELL}, and leave the rest 0."
        )
    return {t: image.astype(np.uint8) for t, image in strokes.items()}


def read_examples(source: Any, movie: Movie, max_count: int) -> pd.DataFrame:
    """Points with the columns frame, [z], y, x, count and divides. NaN is an answer that was not given."""
    is_table = isinstance(source, pd.DataFrame)
    name, table = ("the examples", source) if is_table else (source, read_sheet(Path(source).expanduser()))
    table = table.rename(columns=lambda column: str(column).strip().lower())
    place = ["frame", *"zyx"[-len(movie.shape) :]]
    highest = dict(zip(place, np.subtract(movie.frames.shape, 1), strict=True))
    highest |= {"count": max_count, "divides": 1}
    known = table.columns[table.columns.isin(highest)]
    if known.has_duplicates or not set(place) < set(known):
        raise InputError(
            f"The columns of {name} are {', '.join(map(repr, table.columns[:8]))}. "
            f"Give {', '.join(place)}, and count or divides, once each."
        )
    text = table[known].reindex(columns=list(highest)).astype("string").fillna("").reset_index(drop=True)
    for _, cells in text.astype(object).items():
        refuse_thousands(cells, name)
    text = text.apply(lambda column: column.str.strip().str.lower().str.replace(",", "."))
    text = text[(text != "").any(axis=1)]
    numbers = text.replace(_ANSWERS).apply(pd.to_numeric, errors="coerce").astype(float)
    for column, most in highest.items():
        is_whole = (numbers[column] % 1 == 0) | (column in "zyx")
        is_good = numbers[column].between(-0.5, most + 0.5) & is_whole
        if len(bad := text[column][~is_good & ((text[column] != "") | (column in place))]):
            more = ", or raise tracker.max_count" if column == "count" else ""
            raise InputError(
                f"Row {bad.index[0] + 1} of {name} has {column}='{bad.iloc[0]}'. Give 0 to {most}{more}."
            )
    if numbers[["count", "divides"]].isna().all(axis=None):
        raise InputError(f"No row of {name} has a count or says whether it divides. Mark a few objects.")
    return numbers
