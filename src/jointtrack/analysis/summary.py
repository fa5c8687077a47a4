"""The tables of track_summary.csv and frame_summary.csv."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jointtrack.analysis.measures import distance, generations, measured
from jointtrack.analysis.sampled import margins
from jointtrack.analysis.units import Units

_SAMPLED = ("count", "area", "volume", "speed", "elongation")  # what a sample knows


def frame_means(table: pd.DataFrame, frames: np.ndarray, columns: Sequence[str]) -> pd.DataFrame:
    """For each of the frames, the `count` of rows and the mean of each column."""
    groups = table[list(columns)].astype(float).groupby(table["frame"].to_numpy())
    means = groups.mean().reindex(frames)
    means.insert(0, "count", groups.size().reindex(frames, fill_value=0))
    return means


@dataclass(frozen=True)
class Summary:
    """
    Attributes:
        table: As in tracks.csv.
        frame_numbers: Of the whole movie.
        samples: What `sample_tables` gives. Without any, the intervals are empty.
    """

    table: pd.DataFrame
    units: Units
    frame_numbers: np.ndarray
    samples: Sequence[pd.DataFrame] = ()

    @cached_property
    def frames(self) -> pd.DataFrame:
        """A row per frame. A cell in a gap of its track is counted, but not measured."""
        numbers = self.frame_numbers
        means = self._with_intervals(lambda table: frame_means(table, numbers, measured(table.columns)))
        mothers = self._last["frame"][self._divides]
        divisions = mothers.value_counts().reindex(numbers, fill_value=0).to_numpy()
        return pd.DataFrame({"frame": numbers, **self.units.time(numbers), "divisions": divisions, **means})

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """A row per track. Its cycle is whole if it both begins and ends with a division."""
        units, first, last = self.units, self._first, self._last
        track, parent = first["track_id"].to_numpy(), first["parent_id"].to_numpy()
        frames, is_whole = (last["frame"] - first["frame"]).to_numpy(), (parent > 0) & self._divides
        by_track = self.table.groupby("track_id")
        position = self.table[list(units.axes)].to_numpy(float) * units.spacing
        starts = np.cumsum(frames + 1) - frames - 1
        travelled = np.cumsum(distance(position, np.roll(position, 1, axis=0)))

        def means(table: pd.DataFrame) -> pd.DataFrame:
            columns = [name for name in measured(table.columns) if not name.startswith("displacement")]
            return table[columns].astype(float).groupby(table["track_id"].to_numpy()).mean().reindex(track)

        return pd.DataFrame(
            {
                **{name: first[name].to_numpy() for name in ("track_id", "parent_id", "lineage_id")},
                "generation": generations(track, parent),
                "first_frame": first["frame"].to_numpy(),
                "last_frame": last["frame"].to_numpy(),
                "frames_seen": frames + 1 - by_track["interpolated"].sum().to_numpy(),
                "divides": self._divides,
                "whole_cycle": is_whole,
                **units.duration("cycle_length", np.where(is_whole, frames + 1, np.nan)),
                **units.duration("duration", frames),
                **units.length("displacement", distance(position[starts], position[starts + frames])),
                **units.length("path_length", travelled[starts + frames] - travelled[starts]),
                **{f"min_{name}": by_track[name].min().to_numpy() for name in ("p_object", "p_link")},
                **self._with_intervals(means),
            }
        )

    @cached_property
    def _first(self) -> pd.DataFrame:
        return self.table.drop_duplicates("track_id", keep="first", ignore_index=True)

    @cached_property
    def _last(self) -> pd.DataFrame:
        return self.table.drop_duplicates("track_id", keep="last", ignore_index=True)

    @cached_property
    def _divides(self) -> np.ndarray:
        return np.isin(self._first["track_id"], self._first["parent_id"])

    def _with_intervals(self, means_of: Callable[[pd.DataFrame], pd.DataFrame]) -> dict[str, np.ndarray]:
        """The samples' cells have no final outlines, so only their spread is used, around our own means."""
        margin = margins([means_of(sample) for sample in self.samples]) if self.samples else pd.DataFrame()
        columns = {}
        for name, values in means_of(self.table).items():
            mean = column_of_mean(str(name))
            columns[mean] = values.to_numpy()
            if str(name).startswith(_SAMPLED):
                half = np.asarray(margin.get(name, np.nan))
                columns[f"{mean}_low"] = (columns[mean] - half).clip(min=1 if name == "elongation" else 0)
                columns[f"{mean}_high"] = columns[mean] + half
        return columns


def column_of_mean(column: str) -> str:
    return column if column.startswith(("count", "mean_")) else f"mean_{column}"
