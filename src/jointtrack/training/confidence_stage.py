"""The last stage: track the training frames, and learn from the errors how sure to be."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit

from jointtrack.analysis.scores import verdicts
from jointtrack.joint.confidence import FROM_THE_MAPS, Confidence, ConfidenceSettings
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.model import BUNDLED, Model
from jointtrack.training.logistic import Examples, learn
from jointtrack.training.matching import Window
from jointtrack.training.stage import Run

_TRUST = 4.0  # the precision of the prior on the shift that held-back frames give the log-odds


def _examples(confidence: Confidence, tracked: Tracked, window: Window) -> dict[str, Examples]:
    clues, examples = dict(tracked.clues), {}
    as_given = clues["only_linked"] & (tracked.lineage.frame % 2 == 0)  # given masks come without maps
    clues |= {name: np.where(as_given, np.nan, clues[name]) for name in FROM_THE_MAPS}
    for name, verdict in verdicts(tracked.masks, tracked.lineage, window.truth).items():
        judged = ~np.isnan(verdict)
        examples[name] = Examples(
            confidence.evidence(name, clues)[judged], torch.from_numpy(verdict[judged] > 0)
        )
    return examples


@torch.no_grad()
def _shift(term: Any, examples: Examples) -> None:
    """Move the log-odds so that, but for a prior, as many are expected to be right as are."""
    z, right = term(examples.features).double().numpy(), int(examples.on.sum())
    term.linear.bias += brentq(lambda shift: expit(z + shift).sum() - right + _TRUST * shift, -50, 50)


def learn_confidence(
    model: Model, settings: ConfidenceSettings, windows: list[Window], run: Run
) -> Confidence:
    """Errors are too rare to learn from the held-back frames alone. Those set how common they are."""
    confidence, bundled = Confidence(settings), Model.load(BUNDLED).confidence
    found = [
        (
            window.is_held_back and feedback,
            _examples(confidence, run.track(model, window, feedback), window),
        )
        for window in windows
        for feedback in (True, False)
    ]
    examples = {name: Examples.joined(part[name] for _, part in found) for name in confidence.terms}
    lenders = dict(bundled.terms) if bundled and bundled.settings == settings else {}
    learn(confidence.terms, examples, lenders, {}, run)
    for name, term in confidence.cpu().terms.items():
        if unseen := [part[name] for is_unseen, part in found if is_unseen]:
            _shift(term, Examples.joined(unseen))
    return confidence.to(run.device)
