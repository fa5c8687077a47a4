"""Scoring a result. It stands apart from `api` because it needs neither PyTorch nor numba."""

import os
from typing import Any

from jointtrack.analysis.scores import score
from jointtrack.core.errors import InputError
from jointtrack.core.truth import Truth
from jointtrack.io.ctc import read_result, read_truth


def as_truth(truth: Any) -> Truth:
    if not isinstance(truth, Truth | str | os.PathLike):
        raise InputError(f"The truth is of type {type(truth).__name__}. Give a truth folder such as 01_GT.")
    return truth if isinstance(truth, Truth) else read_truth(os.fspath(truth))


def evaluate(result: Any, truth: Any) -> dict[str, float]:
    """The Cell Tracking Challenge's measures of a `Result` or its folder, against truth such as 01_GT."""
    masks, lineage = (
        read_result(os.fspath(result))
        if isinstance(result, str | os.PathLike)
        else (result.masks, result.lineage)
    )
    return score(masks, lineage, as_truth(truth))
