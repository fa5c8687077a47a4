"""A result in the formats of other programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jointtrack.io.ctc import write_result
from jointtrack.io.geff import write_geff
from jointtrack.io.tiff import TIFFS
from jointtrack.io.trackmate import write_trackmate

if TYPE_CHECKING:
    from jointtrack.pipeline.result import Result


def write_exports(folder: Path, result: "Result") -> None:
    source, given = result.source, Path(result.config.get("input") or "").expanduser()
    write_result(folder / "ctc", result.labels, result.lineage, source.digits)
    image = given if given.suffix.lower() in TIFFS and given.is_file() else None
    calibration = source.pixel_size, source.frame_interval
    write_graphs(folder, result.table, *calibration, image=image, shape=result.labels.shape)


def write_graphs(
    folder: Path,
    table: pd.DataFrame,
    pixel_size: Sequence[float] | None,
    frame_interval: float | None,
    unit: str = "pixel",
    **movie: Any,
) -> None:
    """tracks.geff and trackmate.xml. `unit` is that of the table's positions."""
    write_geff(folder / "tracks.geff", table, unit, pixel_size, frame_interval)
    write_trackmate(folder / "trackmate.xml", table, pixel_size, frame_interval, unit, **movie)
