"""Scores on the windows of a training sequence."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from jointtrack.analysis.scores import score
from jointtrack.pipeline.cells import Tracked
from jointtrack.training.matching import Window


def window_scores(tracked: Tracked, window: Window) -> dict[str, float]:
    """SEG is on silver masks if there are any."""
    truth = window.truth
    return score(tracked.masks, tracked.lineage, replace(truth, gold=truth.silver or truth.gold))


def mean_scores(results: Iterable[tuple[Tracked, Window]]) -> dict[str, float]:
    """TRA and SEG, each averaged over the windows that have it."""
    scores = [window_scores(tracked, window) for tracked, window in results]
    values = {name: [one[name] for one in scores if name in one] for name in ("TRA", "SEG")}
    return {name: float(np.mean(found)) for name, found in values.items() if found}
