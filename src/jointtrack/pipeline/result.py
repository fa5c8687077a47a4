"""What tracking returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.core.lineage import Lineage
from jointtrack.io.ctc import write_result
from jointtrack.io.folder import growing, write_run
from jointtrack.io.geff import write_geff
from jointtrack.pipeline.record import Recorder


@dataclass(frozen=True, repr=False)
class Result:
    """
    Attributes:
        masks: Shape (time, [z], y, x), holding the table's `label`.
        table: A row per object and frame, as in tracks.csv.
        scores: Against the truth, if that was given.
    """

    masks: np.ndarray
    lineage: Lineage
    table: pd.DataFrame
    scores: dict[str, float] | None
    config: dict[str, Any]
    recorder: Recorder
    digits: int

    def __repr__(self) -> str:
        tracks, divisions = self.table["track_id"].nunique(), self.lineage.is_division().sum()
        return f"{len(self.masks)} frames, {len(self.lineage)} cells, {tracks} tracks, {divisions} divisions"

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write a result folder. Only an earlier result is ever replaced, and only with `overwrite`."""
        with growing(folder, overwrite) as partial:
            with self.recorder.stage("write"):
                write_result(partial / "ctc", self.masks, self.lineage, self.digits)
                self.table.round(4).to_csv(partial / "tracks.csv", index=False)
                write_geff(partial / "tracks.geff", self.table)
            scores = {} if self.scores is None else {"scores": self.scores}
            write_run(partial, {"config": self.config, **self.recorder.record(), **scores})
