"""What people read of a result: its tables and its report."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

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


def write_findings(folder: Path, result: "Result") -> None:
    result.table.round(4).to_csv(folder / "tracks.csv", index=False)
    footage = Footage(result.movie.frames if result.movie else None, result.masks)
    name, summary = movie_name(result.source, result.config), summarise(result)
    scores, warnings = facts(result.scores), result.recorder.warnings
    write_report(folder, Report(name, "cell", summary, footage, result.review, scores, warnings))


def write_report(folder: Path, report: Report) -> None:
    """The page, and the two tables that it sums up."""
    report.summary.tracks.round(4).to_csv(folder / "track_summary.csv", index=False)
    report.summary.frames.round(4).to_csv(folder / "frame_summary.csv", index=False)
    report.write(folder / "report.html")


def movie_name(movie: Movie | None, config: Mapping[str, Any]) -> str:
    return (movie and movie.name) or Path(config["input"] or "Unnamed movie").name


def facts(scores: Mapping[str, float] | None) -> dict[str, str]:
    return {name: f"{value:.3f}" for name, value in (scores or {}).items() if name in _HEADLINE_SCORES}
