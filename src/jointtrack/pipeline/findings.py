"""What people read of a result: its tables and its report."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jointtrack.analysis.intensity import mean_intensities
from jointtrack.analysis.report.page import Report
from jointtrack.analysis.report.pictures import Footage
from jointtrack.analysis.sampled import sample_tables
from jointtrack.analysis.summary import Summary
from jointtrack.analysis.table import object_table
from jointtrack.analysis.units import Units
from jointtrack.core.movie import Movie
from jointtrack.pipeline.cells import Tracked

if TYPE_CHECKING:
    from jointtrack.pipeline.result import Result

_HEADLINE_SCORES = ("TRA", "SEG", "alpha", "beta")


def measure(tracked: Tracked, source: Movie, movie: Movie | None) -> pd.DataFrame:
    """The table of tracks.csv."""
    cells = tracked.objects, tracked.piece
    columns = mean_intensities(*cells, movie, tracked.light), tracked.columns
    calibration = source.pixel_size, source.frame_interval
    return object_table(*cells, tracked.lineage, len(source.shape), *columns, *calibration)


def summarise(result: "Result") -> Summary:
    source = result.source
    units = Units.of_cells(len(source.shape), source.pixel_size, source.frame_interval)
    samples = sample_tables(result.samples(), result.table, units, source.shape, result.config["border"])
    return Summary(result.table, units, np.arange(len(result.labels)), samples)


def write_findings(folder: Path, result: "Result") -> None:
    _write_table(folder / "tracks.csv", result.table)
    result.review.round(4).to_csv(folder / "review.csv", index=False)
    footage = Footage(result.movie.frames if result.movie else None, result.labels)
    name, summary = movie_name(result.source, result.config), summarise(result)
    scores, warnings = facts(result.scores), result.recorder.warnings
    write_report(folder, Report(name, "cell", summary, footage, result.review, scores, warnings))


def write_report(folder: Path, report: Report) -> None:
    """The page, and the two tables that it sums up."""
    _write_table(folder / "track_summary.csv", report.summary.tracks)
    _write_table(folder / "frame_summary.csv", report.summary.frames)
    report.write(folder / "report.html")


def _write_table(path: Path, table: pd.DataFrame) -> None:
    """With four decimals, or with four digits in a measurement whose values are all small."""
    largest = table.filter(regex="intensity|amplitude|_um").astype(float).abs().max()
    finer = {name: 3 - math.floor(math.log10(value)) for name, value in largest.items() if 0 < value < 0.1}
    table.round(dict.fromkeys(table.columns, 4) | finer).to_csv(path, index=False)


def movie_name(movie: Movie | None, config: Mapping[str, Any]) -> str:
    return (movie and movie.name) or Path(config["input"] or "Unnamed movie").name


def facts(scores: Mapping[str, float] | None) -> dict[str, str]:
    return {name: f"{value:.3f}" for name, value in (scores or {}).items() if name in _HEADLINE_SCORES}
