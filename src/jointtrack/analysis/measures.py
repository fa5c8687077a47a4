"""The formulas behind the measured columns, and how those are named."""

import re
from collections.abc import Iterable

import numpy as np

from jointtrack.analysis.units import Units

# A column's name is a quantity, and then a unit or a channel.
_COLUMN = re.compile(
    r"(count|area|volume|speed|elongation|displacement|amplitude|mean_intensity|cycle_length)(?:_(.+))?"
)
_THINNEST = 1e-6  # px²: a variance that is zero but for rounding


def elongation(covariance: np.ndarray) -> np.ndarray:
    """e = √(λ₁ / λ₂) (5.12), for the largest and smallest eigenvalue. NaN for a shape with no width.

    Args:
        covariance: Of each object's pixels, shape (objects, axes, axes).
    """
    spreads = np.linalg.eigvalsh(covariance)
    return np.sqrt(spreads[:, -1] / np.where(spreads[:, 0] > _THINNEST, spreads[:, 0], np.nan))


def distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    step = one - other
    return np.sqrt(np.einsum("ij,ij->i", step, step))


def motion(track: np.ndarray, position: np.ndarray, gap: np.ndarray, units: Units) -> dict[str, np.ndarray]:
    """The speed since the row before, and the displacement since the track's first row.

    Args:
        track: Of each row. A track's rows follow each other, one for each of its frames.
        position: Shape (rows, axes), as in the table.
        gap: Whether a row is interpolated, and so stays empty.
    """
    position = position * units.spacing
    is_first = np.diff(track, prepend=track[:1] - 1) != 0
    step = distance(position, np.roll(position, 1, axis=0))
    away = distance(position, position[is_first].take(np.cumsum(is_first) - 1, axis=0))
    return {
        **units.speed(np.where(is_first | gap, np.nan, step)),
        **units.length("displacement", np.where(gap, np.nan, away)),
    }


def generations(track: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """For each row, the number of divisions between its lineage's first track and its own."""
    mother = np.zeros(track.max(initial=0) + 1, np.int64)
    mother[track] = parent
    depth = (mother > 0).astype(np.int64)
    while mother.any():  # each round doubles the distance that a track looks back
        depth, mother = depth + depth[mother], mother[mother]
    return depth[track]


def measured(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if _COLUMN.fullmatch(name)]


def by_quantity(columns: Iterable[str]) -> dict[str, str]:
    """The measured column for each quantity: the last, in physical units if any. Channels stay apart."""
    return {name if "intensity" in name else _parts(name)[0]: name for name in measured(columns)}


def caption(column: str) -> tuple[str, str]:
    """A column's quantity and unit as people write them, such as `Speed` and `µm/min`."""
    quantity, unit = _parts(column)
    if quantity != "mean_intensity":
        for plain, written in {"_per_": "/", "um": "µm", "2": "²", "3": "³"}.items():
            unit = unit.replace(plain, written)
    return (quantity.replace("_", " ").capitalize() if _COLUMN.fullmatch(column) else column), unit


def _parts(column: str) -> tuple[str, str]:
    match = _COLUMN.fullmatch(column)
    return (match[1], match[2] or "") if match else (column, "")
