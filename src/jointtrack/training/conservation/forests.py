"""Growing the count forest and the division forest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointtrack.conservation.classifiers import CLASSIFIERS, Classifier
from jointtrack.conservation.detected import Detected
from jointtrack.conservation.detections import SIZE
from jointtrack.core.geometry import ball_diameter
from jointtrack.pipeline.conservation import Conservation

UNKNOWN = -1


@dataclass(frozen=True)
class Examples:
    """Detections with a count, and with 1 or 0 for whether they divide. Either may be `UNKNOWN`."""

    detected: Detected
    count: np.ndarray
    divides: np.ndarray


def grow_forests(tracker: Conservation, examples: Sequence[Examples], seed: int) -> dict[str, Classifier]:
    """Those for which there are examples of two classes or more."""
    seen = [part.detected for part in examples]
    most = tracker.parameters(seen[0].diameter, seen[0].spacing).max_count
    lessons = {
        "counts": ([d.detections.features for d in seen], [part.count for part in examples], most + 1),
        "divisions": (
            [tracker.graph(d).families(d.diameter) for d in seen],
            [p.divides for p in examples],
            2,
        ),
    }
    forests = {}
    for name, (features, answers, classes) in lessons.items():
        labels = np.concatenate(answers).clip(max=classes - 1)
        if len(np.unique(labels[known := labels != UNKNOWN])) > 1:
            forests[name] = CLASSIFIERS[name].fitted(
                np.concatenate(features)[known], labels[known], classes, seed
            )
    return forests


def single_diameter(examples: Sequence[Examples]) -> float | None:
    """See `ConservationModel.single`."""
    sizes = np.concatenate([part.detected.detections.features[part.count == 1, SIZE] for part in examples])
    return float(ball_diameter(np.median(sizes), len(examples[0].detected.shape))) if len(sizes) else None
