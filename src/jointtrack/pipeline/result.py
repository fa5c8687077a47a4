"""What tracking returns."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.scores import score
from jointtrack.core.backend import release_memory
from jointtrack.core.errors import InputError
from jointtrack.core.frames import Frames, held_if_short
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.core.sample import Sample
from jointtrack.core.truth import Truth
from jointtrack.io.ctc import read_truth
from jointtrack.io.folder import growing, write_run
from jointtrack.io.pins import PINS, read_pins
from jointtrack.io.series import is_pattern
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.correction.review import decisions
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.exports import write_exports
from jointtrack.pipeline.findings import measure, summarise, write_findings
from jointtrack.pipeline.layers import layer_data, show_layers
from jointtrack.pipeline.record import Recorder

STATE = "state"
OF_SOURCE = ("pixel_size", "frame_interval", "digits", "name")  # what state/ keeps of a movie


def spare_sources(folder: str | Path, config: Mapping[str, Any]) -> None:
    """Refuse an output that holds what the run reads: a simulated movie or a model lies in a result too."""
    sources = {name: config.get(name) for name in ("input", "masks", "truth", "pins", "model", "init")}
    data = config.get("data") or {}
    sources |= {
        f"data.{name}": data.get(name)
        for name in ("root", "labels", "lineage", "nuclei", "strokes", "examples")
    }
    for name, source in sources.items():
        is_there = isinstance(source, str | Path) and (is_pattern(source) or _real(source).exists())
        if source and is_there and _real(source).is_relative_to(_real(folder)):
            raise InputError(
                f"The output {folder} holds {name}={source}, which would be lost. Name a new folder."
            )


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


@dataclass(frozen=True, repr=False)
class Result:
    """
    Attributes:
        labels: The `masks`. Of a long movie, each frame is painted only when it is indexed.
        table: A row per object and frame, as in tracks.csv.
        scores: Against the truth, if that was given.
        source: The movie, or the given masks if there is none. It has the name and the calibration.
        samples: Gives the most likely solution and then the sampled ones, or none if the tracker has none,
            or if the result was corrected or loaded.
        state: Gives what a correction starts from.
    """

    labels: Frames
    lineage: Lineage
    table: pd.DataFrame
    scores: dict[str, float] | None
    config: dict[str, Any]
    recorder: Recorder
    source: Movie
    movie: Movie | None
    samples: Callable[[], list[Sample]]
    state: Callable[[], State]

    @classmethod
    def of(
        cls,
        tracked: Tracked,
        source: Movie,
        movie: Movie | None,
        truth: Truth | None,
        settings: Any,
        recorder: Recorder,
        pins: pd.DataFrame | None = None,
    ) -> "Result":
        """Correct tracked cells if there are pins, measure them, and score them if there is a truth."""
        if pins is not None:
            with recorder.stage("pins"):
                tracked = tracked.state().corrected(pins).tracked()
        with recorder.stage("measure"):
            table = measure(tracked, source, movie)
        masks, lineage = held_if_short(tracked.masks), tracked.lineage
        scores = None if truth is None else score(masks, lineage, truth)
        config = settings if isinstance(settings, dict) else asdict(settings)
        state = cache(tracked.state)
        return cls(masks, lineage, table, scores, config, recorder, source, movie, tracked.samples, state)

    @cached_property
    def masks(self) -> np.ndarray:
        """Shape (time, [z], y, x), holding the table's `label`."""
        return np.asarray(self.labels)

    @cached_property
    def track_summary(self) -> pd.DataFrame:
        """A row per track, as in track_summary.csv."""
        return summarise(self).tracks

    @cached_property
    def frame_summary(self) -> pd.DataFrame:
        """A row per frame, as in frame_summary.csv."""
        return summarise(self).frames

    @cached_property
    def review(self) -> pd.DataFrame:
        """The doubtful decisions, worst first, as in review.csv."""
        return decisions(self.state().cells, self.state().border)

    @property
    def pins(self) -> pd.DataFrame:
        """Those that hold in it, as in pins.csv."""
        pins = self.state().pins
        return (read_pins([], self.labels.shape) if pins is None else pins).reset_index(drop=True)

    def corrected(self, pins: Any, truth: Any = None) -> "Result":
        """A new result in which these pins hold too. Far from them, tracks, ids and masks are the same.

        Args:
            pins: A CSV file, a DataFrame or a list of dictionaries; see docs/review.md.
            truth: As for `track`.
        """
        config = self.config | {"pins": os.fspath(pins) if isinstance(pins, str | os.PathLike) else None}
        truth = truth if truth is None or isinstance(truth, Truth) else read_truth(truth)
        table, recorder = read_pins(pins, self.labels.shape), Recorder(quiet=True)
        with recorder.stage("pins"):
            tracked = self.state().corrected(table).tracked()
        result = Result.of(tracked, self.source, self.movie, truth, config, recorder)
        return result if self.movie else result.with_measurements(self.table)

    def with_measurements(self, earlier: pd.DataFrame) -> "Result":
        """Columns that only an earlier table has are taken from there, for the objects that are unchanged."""
        place = [name for name in ("frame", *"zyx") if name in self.table]
        ours, theirs = (table[place].astype(float).round(4) for table in (self.table, earlier))
        theirs = theirs.join(earlier[earlier.columns.difference(self.table.columns, sort=False)])
        taken = ours.merge(theirs.drop_duplicates(place), how="left", on=place).drop(columns=place)
        return replace(self, table=self.table.join(taken))

    def __getstate__(self) -> dict[str, Any]:
        """So that another process can return it."""
        return vars(self) | {
            "samples": partial(list, self.samples()),
            "state": partial(replace, self.state()),
        }

    def __repr__(self) -> str:
        tracks, divisions = self.table["track_id"].nunique(), self.lineage.is_division().sum()
        counts = {
            "frame": len(self.labels),
            "cell": len(self.lineage),
            "track": tracks,
            "division": divisions,
        }
        return ", ".join(f"{count} {noun}{'s' * int(count != 1)}" for noun, count in counts.items())

    def to_napari(self, viewer: Any = None) -> Any:
        """Show the movie, masks and tracks in this napari viewer, the current or a new one, and return it."""
        return show_layers(layer_data(self.table, self.source, self.movie, self.labels), viewer)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a result folder. Only an earlier result is ever replaced, and only with `overwrite`."""
        spare_sources(folder, self.config)
        with growing(folder, overwrite) as unfinished:
            with self.recorder.stage("write"):
                for write in (_write_state, write_exports, write_findings):
                    write(unfinished, self)
                    release_memory()
            scores = {} if self.scores is None else {"scores": self.scores}
            write_run(unfinished, {"config": self.config, **self.recorder.record(), **scores})


def _write_state(folder: Path, result: Result) -> None:
    if len(result.pins):
        result.pins.to_csv(folder / PINS, index=False)
    if result.state().solver is None:
        return
    places = [str(_real(result.config["input"]))] if result.config["input"] else []
    with suppress(ValueError):  # on another drive
        places += [os.path.relpath(place, folder) for place in places]
    source = {name: getattr(result.source, name) for name in OF_SOURCE}
    result.state().save(folder / STATE, movie=places, source=source)
