"""Comparing groups of movies (5.4.1). It stands apart from `api`, since it needs no PyTorch or numba."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jointtrack.analysis.study import Study
from jointtrack.core.errors import InputError
from jointtrack.core.progress import progress
from jointtrack.io.folder import RECORD, growing, write_run
from jointtrack.io.plate import assign_groups, read_groups
from jointtrack.io.sheet import write_sheet
from jointtrack.pipeline.measured import read_measured

log = logging.getLogger(__name__)

_DEFAULT_MEASURES = ("speed", "elongation", "count")
_CONTROL = re.compile(r"control|ctrl|untreated|vehicle|mock|dmso|wt|wild.?type", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Comparison:
    """
    Attributes:
        movies: A row per movie, with its mean of each measure.
        effects: A row per measure and group, against the control.
        curves: The mean of each group's movies over time, with its 95% interval.
        series: Each movie's own curve.
        notes: What to bear in mind.
    """

    movies: pd.DataFrame
    effects: pd.DataFrame
    curves: pd.DataFrame
    series: pd.DataFrame
    notes: list[str]

    @property
    def figures(self) -> dict[str, str]:
        """The text of an SVG file for each measure."""
        from jointtrack.analysis.figure import comparison_svg  # matplotlib is slow to import

        return {
            str(name): comparison_svg(
                str(name), self.movies, self.curves[self.curves["measure"] == name], rows
            )
            for name, rows in self.series.groupby("measure", sort=False)
        }

    def __repr__(self) -> str:
        lines = [_summed_up(effect) for effect in self.effects.to_dict("records")]
        return "\n".join(lines) or f"{len(self.movies)} movies in one group"

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the tables and figures. Only an earlier comparison is ever replaced, with `overwrite`."""
        target = Path(folder).expanduser()
        if (target / RECORD).exists() and not (target / "effects.csv").exists():
            raise InputError(
                f"The output {folder} holds another run, which would be lost. Name a new folder."
            )
        with growing(folder, overwrite) as partial:
            for name in ("movies", "effects", "curves", "series"):
                write_sheet(partial / f"{name}.csv", getattr(self, name))
            for measure, svg in self.figures.items():
                name = re.sub(r"\W+", "_", measure)
                while (partial / f"{name}.svg").exists():
                    name += "_"
                (partial / f"{name}.svg").write_text(svg, encoding="utf-8")
            write_run(partial, {"measures": list(self.series["measure"].unique()), "notes": self.notes})


def compare(
    results: Any, groups: Any, measures: str | Sequence[str] | None = None, control: str | None = None
) -> Comparison:
    """Compare groups of tracked movies. Each movie, not each cell, is one observation.

    Args:
        results: A folder with a result folder for each movie, or a mapping of names to results or folders.
        groups: A table or its file, with the columns `movie` and `group`, or a mapping of names to groups.
        measures: Columns of tracks.csv or track_summary.csv, `count`, or quantities such as `speed` or
            `area`. By default speed, elongation and count.
        control: The group to compare with. By default one with a name such as `control`, or else the first.
    """
    results = _results(results)
    groups = _groups(groups, list(results))
    asked = [measures] if isinstance(measures, str) else list(measures or [])
    wanted, control = asked or _DEFAULT_MEASURES, _control(list(dict.fromkeys(groups.values())), control)
    names = sorted(groups, key=lambda name: groups[name] != control)
    movies = {name: read_measured(results[name], wanted) for name in progress(names, "results")}
    study = Study(movies, groups, control)
    columns, notes = study.columns(wanted)
    if asked and notes:
        raise InputError(notes[0])
    means, series = study.means(columns), study.series(columns)
    notes += study.notes(means, columns)
    if unlisted := [name for name in results if name not in groups]:
        notes.append(f"Left out, since they have no group: {', '.join(unlisted)}.")
    for note in notes:
        log.warning(note)
    return Comparison(means, study.effects(means, columns), study.curves(series), series, notes)


def _results(results: Any) -> dict[str, Any]:
    if isinstance(results, str | os.PathLike):
        root = Path(results).expanduser()
        folders = [file.parent for file in sorted(root.glob("*/tracks.csv"))]
        whole = [folder for folder in folders if (folder / RECORD).exists() and folder.suffix != ".partial"]
        if not whole:
            raise InputError(f"{root} holds no result folders. Give the output of tracking several movies.")
        return {folder.name: folder for folder in whole}
    if not isinstance(results, Mapping) or not all(
        isinstance(result, str | os.PathLike) or hasattr(result, "table") for result in results.values()
    ):
        raise InputError("The results are of an unknown type. Give their folder, or a dict of them by name.")
    return {
        str(name): result if hasattr(result, "table") else Path(result).expanduser()
        for name, result in results.items()
    }


def _groups(groups: Any, names: list[str]) -> dict[str, str]:
    if isinstance(groups, pd.DataFrame):
        return read_groups(groups, names)
    if isinstance(groups, str | os.PathLike):
        if not (path := Path(groups).expanduser()).is_file():
            raise InputError(f"{path} is not a file. Give a table with the columns movie and group.")
        return read_groups(path, names)
    if not isinstance(groups, Mapping) or not groups:
        raise InputError("The groups are empty or of an unknown type. Give a table, or a dict by movie.")
    return assign_groups([(str(name), group) for name, group in groups.items()], names, "The dict of groups")


def _control(groups: list[str], given: str | None) -> str:
    if given is None:
        return next(filter(_CONTROL.fullmatch, groups), groups[0])
    if alike := [group for group in groups if group.casefold() == str(given).strip().casefold()]:
        return alike[0]
    raise InputError(f"The control '{given}' is no group. Choose from {', '.join(groups)}.")


def _summed_up(effect: Mapping[Any, Any]) -> str:
    found = (
        "{mean:.4g} - {control_mean:.4g} = {difference:+.3g}" if pd.notna(effect["difference"]) else "unknown"
    )
    has_interval = pd.notna(effect["difference_low"])
    interval = "95%: {difference_low:+.3g} to {difference_high:+.3g}" if has_interval else "no interval"
    about, sizes = "{measure}, {group} against {control}", "{movies} and {control_movies} movies"
    return f"{about}: {found} ({interval}; {sizes})".format_map(effect)
