"""What people read of a result: its tables and its report."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jointtrack.analysis.sampled import sample_tables
from jointtrack.analysis.summary import Summary
from jointtrack.analysis.table import object_table
from jointtrack.analysis.units import Units
from jointtrack.core.movie import Movie
from jointtrack.pipeline.cells import Tracked

if TYPE_CHECKING:
    from jointtrack.pipeline.result import Result


def measure(tracked: Tracked, source: Movie, movie: Movie | None) -> pd.DataFrame:
    """The table of tracks.csv."""
    cells, calibration = (
        (tracked.objects, tracked.piece, tracked.lineage),
        (source.pixel_size, source.frame_interval),
    )
    return object_table(*cells, len(source.shape), movie, tracked.columns, *calibration)


def summarise(result: "Result") -> Summary:
    source = result.source
    units = Units.of_cells(len(source.shape), source.pixel_size, source.frame_interval)
    samples = sample_tables(result.samples(), result.table, units, source.shape, result.config["border"])
    return Summary(result.table, units, np.arange(len(result.masks)), samples)


def write_summary(folder: Path, summary: Summary) -> None:
    summary.tracks.round(4).to_csv(folder / "track_summary.csv", index=False)
    summary.frames.round(4).to_csv(folder / "frame_summary.csv", index=False)


def write_findings(folder: Path, result: "Result") -> None:
    result.table.round(4).to_csv(folder / "tracks.csv", index=False)
    write_summary(folder, summarise(result))
