"""Measurements of the sampled solutions, and the intervals that their spread gives to a mean."""

import math

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import stdtrit

from jointtrack.analysis.measures import elongation
from jointtrack.analysis.units import Units
from jointtrack.core.geometry import ball_diameter, edge_distance
from jointtrack.core.sample import Sample


def sample_tables(
    samples: list[Sample], table: pd.DataFrame, units: Units, shape: tuple[int, ...], border: int
) -> list[pd.DataFrame]:
    """For each sample, a row per cell that reaches over the border, with its size, speed and elongation.

    A cell gets the `track_id` of the nearest object in `table` within its own diameter, or else 0.
    """
    if len(samples) < 2 or table.empty:
        return []
    frame, position, size, covariance = (
        np.concatenate([getattr(sample, name) for sample in samples])
        for name in ("frame", "position", "size", "covariance")
    )
    # The samples share nearly all their cells, and each is measured only once.
    keys = pd.DataFrame(np.column_stack([frame, position, size]))
    cell = pd.factorize(pd.util.hash_pandas_object(keys, index=False))[0]
    one = np.empty(cell.max(initial=-1) + 1, np.int64)
    one[cell] = np.arange(len(cell))
    diameter = ball_diameter(size[one], len(shape))
    cells = pd.DataFrame(
        {
            "frame": frame[one],
            "track_id": _nearest_track(table, units, frame[one], position[one], diameter),
            **units.extent(size[one] / math.prod(units.spacing)),
            "elongation": elongation(covariance[one]),
        }
    )
    is_inside = edge_distance(position[one] / units.spacing, shape) + diameter / 2 >= border
    parts = np.split(cell, np.cumsum([len(sample.size) for sample in samples[:-1]]))
    return [
        cells.take(part).assign(**units.speed(sample.step))[is_inside[part]]
        for sample, part in zip(samples, parts, strict=True)
    ]


def margins(means: list[pd.DataFrame]) -> pd.DataFrame:
    """Half the width of an interval: t(0.975, n) √(Σ (mᵢ − m₀)² / n).

    Args:
        means: Alike tables: m₀ of the most likely solution, and then mᵢ of n samples.
    """
    squares = np.square(np.array(means[1:], float) - np.array(means[0], float))
    n = np.isfinite(squares).sum(axis=0)
    half = stdtrit(np.arange(len(means)), 0.975)[n] * np.sqrt(np.nansum(squares, axis=0) / n.clip(min=1))
    return pd.DataFrame(half, means[0].index, means[0].columns)


def _nearest_track(
    table: pd.DataFrame, units: Units, frame: np.ndarray, position: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    apart = 2 * reach.max(initial=1)  # so that another frame is never within reach
    reported = np.column_stack([table["frame"] * apart, table[list(units.axes)].to_numpy() * units.spacing])
    far, row = KDTree(reported, balanced_tree=False).query(np.column_stack([frame * apart, position]))
    return np.where(far <= reach, table["track_id"].to_numpy()[row], 0)
