"""The steps from the thesis's system to the default one."""

from dataclasses import dataclass, field, replace
from typing import Any

from cases import Case, in_memory

from jointtrack.analysis.scores import score

THESIS = {"tracker": "thesis", "max_gap": 0}
FIRST, FIXED = {"feedback": False}, {"tracker.feedback_rounds": 0}
NO_DECREASE = ["learner.steps=0", "learner.confidence=null"]
# Besides `model`, for the cached detector.
RELEARNED = {
    "thesis-terms": ["experiment=thesis"],
    "thesis-terms-logistic": ["experiment=thesis", *NO_DECREASE],
    "decrease": ["experiment=ctc", "learner.steps=200", "learner.confidence=null"],
}


@dataclass(frozen=True)
class Arm:
    """A model, options for tracking, and changes to the detector's settings."""

    model: str
    options: dict[str, Any] = field(default_factory=dict)
    outline: dict[str, Any] = field(default_factory=dict)


FEEDBACK = {"first choice": Arm("model", FIRST), "fixed candidates": Arm("model", FIXED)}
STEPS = {
    "`thesis`, first choice": Arm("thesis", THESIS | FIRST),
    "`thesis`, fixed candidates": Arm("thesis", THESIS | FIXED),
    "`thesis`, feedback": Arm("thesis", THESIS),
    "+ our detector": Arm("thesis-terms", THESIS),
    "the same without expected loss decrease": Arm("thesis-terms-logistic", THESIS),
    "+ our terms, features and blob threshold": Arm("model", THESIS, {"leeway": 0, "outline": 0.5}),
    "+ our moves, requests and gaps": Arm("model", {}, {"leeway": 0, "outline": 0.5}),
    "+ our outlines: the default": Arm("model"),
    "+ expected loss decrease": Arm("decrease"),
}


def _run(case: Case, name: str, arms: dict[str, Arm]) -> None:
    truth, results, shape = in_memory(case.truth()), {}, case.movie().shape
    for row, arm in arms.items():
        model = case.model(arm.model)
        model.detector.settings = replace(model.detector.settings, **arm.outline)
        maps = case.maps("thesis" if arm.model == "thesis" else "detector")
        tracked = case.tracking(model, **arm.options).of_maps(maps, shape)
        kept = {"kept": model.record.get("loss_decrease_kept", 0)}
        results[row] = score(tracked.masks, tracked.lineage, truth) | kept
    case.keep(name, results)


def run_feedback(case: Case) -> None:
    _run(case, "feedback", FEEDBACK)


def run_ablation(case: Case, thesis_share: float) -> None:
    """Training goes by steps, since a deadline would cut expected loss decrease short."""
    steps = round(thesis_share * case.model().record["detector_steps"])
    case.train("thesis", "experiment=thesis", f"steps={steps}")
    for model, options in RELEARNED.items():
        case.relearn(model, "steps=1", *options)
    _run(case, "ablation", STEPS)
