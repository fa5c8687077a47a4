"""How the sampler fares with a trained model, for TensorBoard."""

from collections.abc import Iterator

from jointtrack.joint.sampler.records import Move, Rule
from jointtrack.joint.tracker import JointTracker
from jointtrack.pipeline.model import Model
from jointtrack.training.matching import Window
from jointtrack.training.stage import Run

_EXACT_SWEEPS = 8


def log_sampler(model: Model, window: Window, run: Run) -> None:
    if run.logger:
        tracking = run.tracking(model)
        candidates = window.candidates(model.detector, tracking.launcher)
        for sweep, values in enumerate(_sweeps(tracking.tracker(candidates, feedback=window.masks is None))):
            run.logger.log_metrics(values, sweep)


def _sweeps(tracker: JointTracker) -> Iterator[dict[str, float]]:
    """After each sweep of the search, and then of sampling: the energy, and the moves made per piece."""
    chain = tracker.first_choice(tracker.problem)
    yield {"sampler/energy": chain.energy}
    search = [(Rule.PRESELECTED, temperature) for temperature in tracker.settings.cooling]
    for rule, temperature in search + [(Rule.EXACT, 1)] * _EXACT_SWEEPS:
        before = chain.accepted.copy()
        chain.sweep(rule, temperature)
        moves = (chain.accepted - before)[Move.NO_CHANGE + 1 :].sum()
        yield {
            "sampler/energy": chain.energy,
            "sampler/acceptance": moves / max(len(chain.problem.places), 1),
        }
