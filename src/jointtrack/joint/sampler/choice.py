"""Choosing among a step's proposals as they go by, without keeping them."""

import math
from typing import Any

from jointtrack.joint.problem import MOTION_TERMS
from jointtrack.joint.sampler.records import RELINKING, RESHAPING, Move, Rule, Tables
from jointtrack.sampling.kernel import jitable
from jointtrack.sampling.random import gumbel

_ROUNDING = 1e-6  # a proposal must gain more than this to beat doing nothing
_NEGLIGIBLE = 37.0  # exp(-37) is lost beside 1, and no Gumbel number is as large


@jitable
def begin_step(w: Any, choosing: bool) -> None:
    """Start with NoChange on offer. If not `choosing`, count the proposals that equal the choice."""
    w.choosing, w.offered, w.matches, w.log_total = choosing, 0, 0, 0.0
    if choosing:
        w.choice_move, w.choice_length = Move.NO_CHANGE.value, 0
        w.choice_score = _ROUNDING + w.temperature * gumbel(w.key, 0)


@jitable
def _write(g: Tables, w: Any, variable: int, change: float) -> None:
    if w.logged < len(g.log):
        entry = g.log[w.logged]
        entry.anchor, entry.proposal, entry.variable, entry.change = w.anchor, w.offered, variable, change
    w.logged += 1


@jitable
def _write_down(g: Tables, w: Any) -> None:
    cells = len(g.cells)
    for at in range(w.length):
        variable, flips, is_first = w.journal[at], 0, True
        for other in range(w.length):
            if w.journal[other] == variable:
                flips, is_first = flips + 1, is_first and other >= at
        if is_first and flips % 2 == 1:
            if variable < cells:
                on = g.cells[variable].on
            else:
                on = g.cells[g.transitions[variable - cells].source].out == variable - cells
            _write(g, w, variable, 1.0 if on else -1.0)
    for term in range(MOTION_TERMS):
        if w.basis[term] != 0:
            _write(g, w, cells + len(g.transitions) + term, w.basis[term])


@jitable
def offer(g: Tables, w: Any, move: int) -> None:
    """Put the state as it now is among the step's proposals."""
    if w.broken or w.signature == 0:
        return
    w.offered += 1
    if w.choosing:
        slack, kind = g.pieces[w.anchor].slack, RESHAPING if w.reshapes else RELINKING
        slack[kind] = min(slack[kind], w.energy)
    if not w.choosing and w.signature == w.choice_signature:
        w.matches += 1
    if w.energy > _NEGLIGIBLE * w.temperature:
        return
    if w.rule == Rule.SURVEY.value:
        _write_down(g, w)
        return
    if w.rule == Rule.EXACT.value:
        log_weight = -w.energy / w.temperature
        w.log_total = max(w.log_total, log_weight) + math.log1p(math.exp(-abs(w.log_total - log_weight)))
    if w.choosing:
        # Proposals that share their noise are decided by energy alone, which is preselection.
        noise = gumbel(w.key, move if w.rule == Rule.PRESELECTED.value else w.offered)
        score = w.temperature * noise - w.energy
        if score > w.choice_score:
            w.choice_score, w.choice_move, w.choice_change = score, move, w.energy
            w.choice_length, w.choice_signature = w.length, w.signature
            for at in range(w.length):
                w.choice[at] = w.journal[at]
