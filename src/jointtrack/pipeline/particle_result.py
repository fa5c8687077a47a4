"""What the particle tracker returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.diffusion import Diffusion, diffusion
from jointtrack.analysis.measures import measured, motion
from jointtrack.analysis.report.decisions import least_certain
from jointtrack.analysis.report.page import Report
from jointtrack.analysis.report.pictures import Footage
from jointtrack.analysis.summary import Summary
from jointtrack.analysis.units import Units
from jointtrack.core.movie import Movie
from jointtrack.io.folder import growing, write_run
from jointtrack.io.isbi import ISBI, write_isbi
from jointtrack.io.sheet import write_sheet
from jointtrack.particles.graph import NONE
from jointtrack.particles.tracker import Tracked
from jointtrack.pipeline.exports import write_graphs
from jointtrack.pipeline.findings import facts, movie_name, write_report
from jointtrack.pipeline.layers import layer_data, show_layers
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.result import spare_sources


def particle_table(tracked: Tracked, units: Units, measurements: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """The table of tracks.csv. `measurements` are per point, and stay empty in a gap."""
    found = tracked.trajectories
    gap, position = found.point == NONE, found.position / units.spacing
    per_point = {"p_object": tracked.p_object, "p_link": tracked.p_link}

    def seen(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: np.where(gap, np.nan, values[found.point]) for name, values in columns.items()}

    return pd.DataFrame(
        {
            "track_id": found.track,
            "frame": found.frame,
            **dict(zip(units.axes, position.T, strict=True)),
            "parent_id": 0,
            "lineage_id": found.track,
            "label": 0,
            "input_label": pd.arrays.IntegerArray(np.zeros(len(gap), np.int64), np.ones(len(gap), bool)),
            "interpolated": gap,
            **seen(per_point),
            "p_division": np.where(gap, np.nan, 0.0),
            **units.time(found.frame),
            **seen(measurements),
            **motion(found.track, position, gap, units),
        }
    )


def with_columns(table: pd.DataFrame, others: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """With the user's columns, empty where `rows` is NONE. A name that is taken gets `input_` before it."""
    taken, names = {name.lower() for name in table.columns}, []
    for name in map(str, others.columns):
        while name.lower() in taken:
            name = f"input_{name}"
        taken.add(name.lower())
        names.append(name)
    theirs = others.set_axis(names, axis=1)
    if (rows == NONE).any():  # or whole numbers would turn into fractions
        theirs = theirs.astype(dict(theirs.select_dtypes(["integer", "bool"]).convert_dtypes().dtypes))
    return pd.concat([table, theirs.reindex(rows).reset_index(drop=True)], axis=1)


@dataclass(frozen=True, repr=False)
class ParticleResult:
    """
    Attributes:
        table: A row per particle and frame, as in tracks.csv. The first `own` columns are not the user's.
        estimates: What was read from the input itself: the look of the spots, and the model's parameters.
        scores: Against the truth, if that was given.
        movie: If the input was one.
    """

    table: pd.DataFrame
    own: int
    units: Units
    estimates: dict[str, Any]
    scores: dict[str, float] | None
    config: dict[str, Any]
    recorder: Recorder
    movie: Movie | None = None
    masks: None = None

    @cached_property
    def _summary(self) -> Summary:
        """A table's frames are those that hold a particle, since its numbers may lie far apart."""
        table = self.table.iloc[:, : self.own]
        frames = np.arange(len(self.movie.frames)) if self.movie else np.unique(table["frame"])
        return Summary(table, self.units, frames if len(frames) else np.arange(1))

    @property
    def track_summary(self) -> pd.DataFrame:
        """A row per track, as in track_summary.csv."""
        return self._summary.tracks

    @property
    def frame_summary(self) -> pd.DataFrame:
        """A row per frame, as in frame_summary.csv."""
        return self._summary.frames

    @cached_property
    def review(self) -> pd.DataFrame:
        """Each doubtful track's weakest point or link, worst first, as in review.csv."""
        return least_certain(self._summary.table)

    @cached_property
    def _diffusion(self) -> Diffusion:
        table = self.table.iloc[:, : self.own]
        # Smoothed positions would hide some of the motion.
        axes = [f"measured_{axis}_px" if "measured_x_px" in table else axis for axis in self.units.axes]
        seen = ~table["interpolated"].to_numpy()
        position = np.where(seen[:, None], table[axes], table[list(self.units.axes)]) * self.units.spacing
        return diffusion(table["track_id"].to_numpy(), table["frame"].to_numpy(), position, seen)

    @property
    def msd(self) -> pd.DataFrame:
        """The mean squared displacement for each lag, as in msd.csv."""
        found, units = self._diffusion.msd, self.units
        columns = {
            "lag_frames": found["lag"],
            "lag_s": None if units.interval is None else found["lag"] * units.interval,
            "pairs": found["pairs"],
            "msd_px2": found["msd"] if units.name == "pixel" else None,
            "msd_um2": None if units.size is None else found["msd"] * units.size**2,
        }
        return pd.DataFrame({name: values for name, values in columns.items() if values is not None})

    @property
    def diffusion(self) -> dict[str, Any]:
        """The diffusion `coefficient`, its 95% interval from `low` to `high`, and their `unit`."""
        found, size, interval = self._diffusion, self.units.size, self.units.interval
        length, scale = "µm" if size else "px", (size or 1) ** 2 / (interval or 1)
        return {
            **{name: float(getattr(found, name) * scale) for name in ("coefficient", "low", "high")},
            "unit": f"{length}²/{'s' if interval else 'frame'}",
            f"localisation_error_{'um' if size else 'px'}": float(np.sqrt(max(found.noise, 0)) * (size or 1)),
            "lags_frames": found.lags,
        }

    def __repr__(self) -> str:
        counts = f"{(~self.table['interpolated']).sum()} points, {self.table['track_id'].nunique()} tracks"
        found = self.diffusion
        if np.isnan(found["coefficient"]):
            return counts
        interval = "" if np.isnan(found["low"]) else " (95%: {low:.4g} to {high:.4g})"
        return f"{counts}, D = {{coefficient:.4g}} {{unit}}{interval}".format(**found)

    @property
    def _pixel_size(self) -> tuple[float, ...] | None:
        size = self.units.size if self.units.name == "pixel" else None
        return tuple(size * step for step in self.units.spacing) if size else None

    def to_napari(self, viewer: Any = None) -> Any:
        """Show the movie and tracks in this napari viewer, the current one or a new one, and return it."""
        return show_layers(layer_data(self.table.iloc[:, : self.own], None, self.movie, None), viewer)

    def _report(self) -> Report:
        found, summary = self.diffusion, self._summary
        diffuses = np.isfinite(found["coefficient"])
        shown = {"diffusion coefficient": "{coefficient:.3g} {unit}".format(**found)} if diffuses else {}
        name, footage = (
            movie_name(self.movie, self.config),
            Footage(self.movie.frames if self.movie else None, None),
        )
        shown |= facts(self.scores)
        return Report(name, "particle", summary, footage, self.review, shown, self.recorder.warnings)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a result folder. Only an earlier result is ever replaced, and only with `overwrite`."""
        spare_sources(folder, self.config)
        with growing(folder, overwrite) as partial:
            with self.recorder.stage("write"):
                own = self.table.iloc[:, : self.own]
                # The positions in a user's table stay as they were given.
                rounded = (
                    own.columns if "amplitude" in own else ["p_object", "p_link", *measured(own.columns)]
                )
                write_sheet(partial / "tracks.csv", self.table.round(dict.fromkeys(rounded, 4)))
                write_sheet(partial / "msd.csv", self.msd)
                write_sheet(partial / "review.csv", self.review.round({"p_choice": 4, "p_runner_up": 4}))
                write_isbi(partial / ISBI, own)
                write_graphs(partial, own, self._pixel_size, self.units.interval, self.units.name)
                write_report(partial, self._report())
            scores = {} if self.scores is None else {"scores": self.scores}
            found = {
                "position_unit": self.units.name,
                "estimates": self.estimates,
                "diffusion": self.diffusion,
            }
            write_run(partial, {"config": self.config, **self.recorder.record(), **found, **scores})
