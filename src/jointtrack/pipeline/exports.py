"""A result in the formats of other programs."""

from pathlib import Path
from typing import TYPE_CHECKING

from jointtrack.io.ctc import write_result
from jointtrack.io.geff import write_geff

if TYPE_CHECKING:
    from jointtrack.pipeline.result import Result


def write_exports(folder: Path, result: "Result") -> None:
    write_result(folder / "ctc", result.masks, result.lineage, result.source.digits)
    write_geff(folder / "tracks.geff", result.table)
