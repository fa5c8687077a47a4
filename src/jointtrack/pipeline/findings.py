"""What people read of a result: its tables and its report."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from jointtrack.analysis.table import object_table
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


def write_findings(folder: Path, result: "Result") -> None:
    result.table.round(4).to_csv(folder / "tracks.csv", index=False)
