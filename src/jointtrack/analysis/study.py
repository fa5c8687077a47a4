"""Movies in groups: a mean for each movie, curves over time, and the effect of each group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jointtrack.analysis.effects import effect, margin
from jointtrack.analysis.measures import by_quantity

_TRACK_BINS = 8  # tracks end too seldom for a point in each frame
_ALIKE = 1.05  # the ratio within which recordings of one interval differ by jitter


@dataclass(frozen=True)
class Measured:
    """One movie. Both tables are indexed by the frames since it began.

    Attributes:
        frames: For each frame, the `count` and the mean of each column of tracks.csv.
        tracks: The columns of track_summary.csv, at each track's last frame.
        interval: Between frames, in s, if known.
    """

    frames: pd.DataFrame
    tracks: pd.DataFrame
    interval: float | None

    @property
    def quantities(self) -> dict[str, str]:
        return by_quantity(self.frames.columns) | by_quantity(self.tracks.filter(like="cycle").columns)

    def column(self, measure: str) -> str | None:
        """The column of that name, or that of a quantity such as `speed`."""
        return measure if measure in self.frames or measure in self.tracks else self.quantities.get(measure)

    def values(self, column: str) -> pd.Series:
        return (self.frames if column in self.frames else self.tracks)[column].dropna()


@dataclass(frozen=True)
class Study:
    """Time is in s if every movie has an interval, and otherwise in frames."""

    movies: Mapping[str, Measured]
    groups: Mapping[str, str]
    control: str

    @cached_property
    def _unit(self) -> str:
        return "s" if all(movie.interval for movie in self.movies.values()) else "frames"

    @cached_property
    def _steps(self) -> pd.Series:
        return pd.Series({name: m.interval if self._unit == "s" else 1 for name, m in self.movies.items()})

    @cached_property
    def _ends(self) -> pd.Series:
        return self._steps * [max(movie.frames.index, default=0) for movie in self.movies.values()]

    @property
    def _lengths_differ(self) -> bool:
        return self._ends.max() > _ALIKE * self._ends.min()

    def _depends_on_length(self, column: str) -> bool:
        """A track that lasts to a movie's end is cut short by it. A whole cycle never is."""
        return not column.startswith("cycle") and any(
            column not in movie.frames for movie in self.movies.values()
        )

    def columns(self, measures: Iterable[str]) -> tuple[list[str], list[str]]:
        """The columns for these measures, and what is wrong with those that the movies do not share."""
        columns, faults = [], []
        for measure in measures:
            found = {movie.column(measure): name for name, movie in self.movies.items()}
            if None in found:
                choice = ", ".join(self.movies[found[None]].quantities)
                faults.append(f"{found[None]} has no {measure}. It has {choice}, and its tables' columns.")
            elif len(found) > 1:
                unlike = " and ".join(f"{column} in {name}" for column, name in found.items())
                faults.append(
                    f"The {measure} cannot be compared: it is {unlike}. "
                    "Track all movies with pixel_size= and frame_interval=."
                )
            elif self._lengths_differ and self._depends_on_length(str(*found)):
                faults.append(
                    f"The tracks' {measure} cannot be compared, since the movies differ in length. "
                    "Choose a column of tracks.csv, or cut the movies to one length."
                )
            else:
                columns.append(str(*found))
        return list(dict.fromkeys(columns)), faults

    def means(self, columns: list[str]) -> pd.DataFrame:
        """Over the time that all movies cover: in a longer one, a trend would pass for an effect."""
        end, rows = self._ends.min(), []
        for name, movie in self.movies.items():
            last = np.floor(end / self._steps[name] + 0.5)
            values = {column: movie.values(column) for column in columns}
            about = {"movie": name, "group": self.groups[name], "frames": len(movie.frames)}
            means = {column: each[each.index <= last].mean() for column, each in values.items()}
            rows.append({**about, "frame_interval_s": movie.interval, f"until_{self._unit}": end, **means})
        return pd.DataFrame(rows)

    def effects(self, means: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        rows = []
        for column in columns:
            values = {
                str(name): each.dropna().to_numpy()
                for name, each in means[column].groupby(means["group"], sort=False)
            }
            control = values.pop(self.control)
            for name, group in values.items():
                about = {"measure": column, "group": name, "control": self.control}
                rows.append(
                    {**about, "movies": len(group), "control_movies": len(control), **effect(group, control)}
                )
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["measure", "group", "control"])

    def series(self, columns: list[str]) -> pd.DataFrame:
        """Each movie's means in bins of time that all share, as wide as the longest interval."""
        parts = []
        for column in columns:
            for name, movie in self.movies.items():
                values, width = movie.values(column), self._steps.max()
                if column not in movie.frames:
                    width = max(width, self._ends.min() / _TRACK_BINS)
                binned = values.groupby(
                    np.floor(values.index * self._steps[name] / width + 0.5) * width
                ).mean()
                about = {"measure": column, "group": self.groups[name], "movie": name}
                parts.append(
                    pd.DataFrame({**about, f"time_{self._unit}": binned.index, "value": binned.array})
                )
        return pd.concat(parts, ignore_index=True)

    def curves(self, series: pd.DataFrame) -> pd.DataFrame:
        """A group's curve ends with its shortest movie, since it would jump as movies drop out."""
        time = f"time_{self._unit}"
        ends = self._ends.groupby(pd.Series(self.groups)).min() + self._steps.max() / 2
        shared = series[series[time] <= ends[series["group"]].to_numpy()]
        found = shared.groupby(["measure", "group", time])["value"].agg(["size", "mean", "std"]).reset_index()
        half = margin(found.pop("std"), found["size"])
        return found.rename(columns={"size": "movies"}).assign(
            low=found["mean"] - half, high=found["mean"] + half
        )

    def notes(self, means: pd.DataFrame, columns: list[str]) -> list[str]:
        notes, ends = [], self._ends
        intervals = sorted({movie.interval for movie in self.movies.values() if movie.interval})
        if self._lengths_differ:
            notes.append(f"Means cover the first {ends.min():g} {self._unit}, where {ends.idxmin()} ends.")
        if intervals and self._unit == "frames":
            notes.append("Time is counted in frames, since some movies have no frame interval.")
        if intervals and intervals[-1] > _ALIKE * intervals[0]:
            notes.append(
                f"Frames lie {intervals[0]:g} to {intervals[-1]:g} s apart. A winding path seems slower at a "
                "longer interval, so speeds may differ for that reason alone."
            )
        if single := [str(name) for name, size in means.groupby("group").size().items() if size == 1]:
            notes.append(
                f"One movie says nothing of how movies vary, so no interval for {', '.join(single)}."
            )
        for column in columns:
            if lacking := list(means["movie"][means[column].isna()]):
                notes.append(f"No value of {column} in {', '.join(lacking)}.")
        return notes
