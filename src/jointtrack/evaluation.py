"""Scoring a result. It stands apart from `api` because it needs neither PyTorch nor numba."""

import os
from pathlib import Path
from typing import Any

from jointtrack.analysis.scores import score
from jointtrack.core.errors import InputError
from jointtrack.core.truth import Truth
from jointtrack.io.ctc import read_result, read_truth


def as_truth(truth: Any) -> Truth:
    if not isinstance(truth, Truth | str | os.PathLike):
        raise InputError(f"The truth is of type {type(truth).__name__}. Give a truth folder such as 01_GT.")
    return truth if isinstance(truth, Truth) else read_truth(os.fspath(truth))


def _holds_particles(result: Any) -> bool:
    if not isinstance(result, str | os.PathLike):
        return getattr(result, "masks", None) is None
    path = Path(result).expanduser()
    return path.suffix.lower() in (".xml", ".csv") or (path / "isbi.xml").is_file()


def evaluate(result: Any, truth: Any) -> dict[str, float]:
    """The measures of a result or its folder, against truth such as 01_GT.

    Cells get those of the Cell Tracking Challenge. Particles get those of the 2012 particle challenge, and
    either argument may then be that challenge's XML, or a table with `track_id`.
    """
    if _holds_particles(result):
        from jointtrack.analysis.particle_scores import particle_scores
        from jointtrack.io.tracks import read_tracks

        found = result.table if hasattr(result, "masks") else read_tracks(result)
        return particle_scores(found, read_tracks(truth))
    masks, lineage = (
        read_result(os.fspath(result))
        if isinstance(result, str | os.PathLike)
        else (result.masks, result.lineage)
    )
    return score(masks, lineage, as_truth(truth))
