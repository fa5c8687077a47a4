"""A result, in memory or in its folder, reduced to what a comparison needs."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.measures import elongation, motion
from jointtrack.analysis.study import Measured
from jointtrack.analysis.summary import frame_means
from jointtrack.analysis.units import Units
from jointtrack.core.errors import InputError
from jointtrack.core.groups import mean_within
from jointtrack.io.ctc import read_result
from jointtrack.io.folder import RECORD, check_result
from jointtrack.io.sheet import uncut


def read_measured(result: Any, wanted: Collection[str]) -> Measured:
    if not isinstance(result, Path):
        return _reduced(result.table, result.frame_summary, result.track_summary)
    check_result(result)
    try:
        table = pd.read_csv(uncut(result / "tracks.csv"), low_memory=False)
        if not (result / "frame_summary.csv").exists():
            return _reduced(*_completed(result, table, "elongation" in wanted))
        return _reduced(
            table, *(pd.read_csv(uncut(result / f"{of}_summary.csv")) for of in ("frame", "track"))
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{result} is not a result as jointtrack writes it ({type(error).__name__}: {error}). "
            "Track that movie again."
        ) from error


def _reduced(table: pd.DataFrame, frames: pd.DataFrame, tracks: pd.DataFrame) -> Measured:
    def numeric(table: pd.DataFrame) -> pd.DataFrame:
        return (table if table.empty else table.select_dtypes(["number", "bool"])).astype(float)

    numbers = frames["frame"].to_numpy(int)
    start = numbers[0] if len(numbers) else 0
    means = frame_means(table, numbers, list(numeric(table).columns.drop("count", errors="ignore")))
    ends = tracks["last_frame"].to_numpy(int) - start
    return Measured(means.set_axis(numbers - start), numeric(tracks).set_axis(ends), _interval(frames))


def _interval(table: pd.DataFrame) -> float | None:
    if "time_s" not in table or not table["frame"].any():
        return None
    return float(f"{table['time_s'].max() / table['frame'].max():.6g}")


def _completed(folder: Path, table: pd.DataFrame, with_shapes: bool) -> tuple[pd.DataFrame, ...]:
    """The three tables of a result from before motion and elongation were measured, as far as they follow."""
    masks = read_result(folder)[0] if (folder / "ctc").is_dir() else None
    numbers = np.unique(table["frame"]) if masks is None else np.arange(len(masks))
    units = _stored_units(folder, table, masks is not None)
    if units is not None and len(table):
        position, gap = table[list(units.axes)].to_numpy(), table["interpolated"].to_numpy(bool)
        table = table.assign(**motion(table["track_id"].to_numpy(), position, gap, units))
        if masks is not None and with_shapes:
            labels = table.loc[~gap, "label"].groupby(table["frame"])
            shapes = [_elongations(masks[frame], rows, units.spacing) for frame, rows in labels]
            table["elongation"] = pd.concat(shapes)
    time = {"time_s": numbers * interval} if (interval := _interval(table)) else {}
    return table, pd.DataFrame({"frame": numbers, **time}), pd.DataFrame({"last_frame": []})


def _stored_units(folder: Path, table: pd.DataFrame, of_cells: bool) -> Units | None:
    """None where the files leave the length of a pixel in doubt."""
    run = json.loads((folder / RECORD).read_text(encoding="utf-8"))
    ndim, sizes = 3 if "z" in table else 2, run["config"].get("pixel_size")
    if sizes is None and "area_um2" in table and len(table):
        sizes = np.sqrt(table["area_um2"].sum() / table["area_px"].sum())
    if not of_cells or ("volume_um3" in table and np.size(sizes) != ndim):
        return None
    return Units.of_cells(ndim, sizes and tuple(np.broadcast_to(sizes, ndim)), _interval(table))


def _elongations(mask: np.ndarray, labels: pd.Series, spacing: tuple[float, ...]) -> pd.Series:
    points, label, count = np.argwhere(mask) * spacing, mask[mask > 0], int(mask.max()) + 1
    points -= mean_within(label, points, count)[label]
    products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    covariance = mean_within(label, products, count)[labels].reshape(-1, mask.ndim, mask.ndim)
    return pd.Series(elongation(covariance), labels.index)
