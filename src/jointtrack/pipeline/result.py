"""What tracking returns."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.scores import score
from jointtrack.core.errors import InputError
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.core.sample import Sample
from jointtrack.core.truth import Truth
from jointtrack.io.folder import growing, write_run
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.exports import write_exports
from jointtrack.pipeline.findings import measure, write_findings
from jointtrack.pipeline.record import Recorder


def spare_sources(folder: str | Path, config: Mapping[str, Any]) -> None:
    """Refuse an output that holds what the run reads: a simulated movie or a model lies in a result too."""
    sources = {name: config.get(name) for name in ("input", "masks", "truth", "model", "init")}
    sources["data.root"] = config.get("data", {}).get("root")
    for name, source in sources.items():
        if source and _real(source).exists() and _real(source).is_relative_to(_real(folder)):
            raise InputError(
                f"The output {folder} holds {name}={source}, which would be lost. Name a new folder."
            )


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


@dataclass(frozen=True, repr=False)
class Result:
    """
    Attributes:
        masks: Shape (time, [z], y, x), holding the table's `label`.
        table: A row per object and frame, as in tracks.csv.
        scores: Against the truth, if that was given.
        source: The movie, or the given masks if there is none. It has the name and the calibration.
        samples: Gives the most likely solution and then the sampled ones, or none if the tracker has none.
    """

    masks: np.ndarray
    lineage: Lineage
    table: pd.DataFrame
    scores: dict[str, float] | None
    config: dict[str, Any]
    recorder: Recorder
    source: Movie
    movie: Movie | None
    samples: Callable[[], list[Sample]]

    @classmethod
    def of(
        cls,
        tracked: Tracked,
        source: Movie,
        movie: Movie | None,
        truth: Truth | None,
        settings: Any,
        recorder: Recorder,
    ) -> "Result":
        """Measure tracked cells, and score them if there is a truth."""
        with recorder.stage("measure"):
            table = measure(tracked, source, movie)
        masks, lineage = tracked.masks, tracked.lineage
        scores = None if truth is None else score(masks, lineage, truth)
        return cls(masks, lineage, table, scores, asdict(settings), recorder, source, movie, tracked.samples)

    def __repr__(self) -> str:
        tracks, divisions = self.table["track_id"].nunique(), self.lineage.is_division().sum()
        return f"{len(self.masks)} frames, {len(self.lineage)} cells, {tracks} tracks, {divisions} divisions"

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a result folder. Only an earlier result is ever replaced, and only with `overwrite`."""
        spare_sources(folder, self.config)
        with growing(folder, overwrite) as partial:
            with self.recorder.stage("write"):
                write_exports(partial, self)
                write_findings(partial, self)
            scores = {} if self.scores is None else {"scores": self.scores}
            write_run(partial, {"config": self.config, **self.recorder.record(), **scores})
