"""One sweep over one site: Algorithm 1, or its exact counterpart."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from jointtrack.core.registry import Registry
from jointtrack.joint.problem import NONE
from jointtrack.joint.sampler.choice import begin_step
from jointtrack.joint.sampler.edits import flip
from jointtrack.joint.sampler.moves import propose as built_in
from jointtrack.joint.sampler.records import RELINKING, RESHAPING, Move, Rule, Tables
from jointtrack.sampling.kernel import Kernel, jitable
from jointtrack.sampling.random import fold, uniform

Proposer = Callable[[Tables, Any], None]
moves: Registry[Proposer] = Registry("moves", __package__)


@jitable
def _stir(g: Tables, cell: int) -> None:
    """What was known about the proposals at a cell no longer holds."""
    if cell != NONE:
        for at in range(g.cells[cell].pieces[0], g.cells[cell].pieces[1]):
            g.pieces[g.lists[at]].slack[RELINKING] = 0


@jitable
def _make_choice(g: Tables, w: Any) -> None:
    for at in range(w.choice_length):
        flip(g, w.choice[at])
        if w.choice[at] < len(g.cells):
            _stir(g, w.choice[at])
        else:
            transition = g.transitions[w.choice[at] - len(g.cells)]
            for end in (transition.source, transition.first, transition.second):
                _stir(g, end)


@jitable
def _weight_per_match(g: Tables, w: Any, propose: Proposer) -> float:
    """log(Z / n): Z sums exp(−ΔE / T) over the proposals, of which n flip what the choice flips."""
    begin_step(w, False)
    propose(g, w)
    return w.log_total - math.log(w.matches) if w.matches > 0 else math.inf


@jitable
def _try_choice(g: Tables, w: Any, propose: Proposer) -> bool:
    """Make the choice with the Metropolis–Hastings probability.

    y was drawn from x with probability n(x→y) p(y) / (p(x) Z(x)), so the ratio is

        p(x) Z(x) n(y→x) / (p(y) Z(y) n(x→y)).

    Counting the ways back, rather than deriving them for each move, keeps any move exact, even a greedy one.
    """
    forward = _weight_per_match(g, w, propose)
    _make_choice(g, w)
    backward = _weight_per_match(g, w, propose)
    if math.log(uniform(fold(w.key, 0), 0)) < forward - backward + w.choice_change / w.temperature:
        return True
    for at in range(w.choice_length - 1, -1, -1):
        flip(g, w.choice[at])
    return False


@jitable
def _visit(g: Tables, w: Any, anchors: Any, key: np.uint64, propose: Proposer) -> None:
    """Take a step at each of the site's pieces in turn."""
    exact = w.rule == Rule.EXACT.value
    for at in range(w.anchors[0], w.anchors[1]):
        w.anchor = anchors[at]
        owner, slack = g.pieces[w.anchor].owner, g.pieces[w.anchor].slack
        slack[RELINKING] = slack[RESHAPING] = math.inf
        # Algorithm 1 visits a cell once. Exact sampling must visit pieces whatever the state.
        if not exact and owner != NONE and g.lists[g.cells[owner].pieces[0]] != w.anchor:
            continue
        w.key = fold(key, w.anchor)
        begin_step(w, True)
        propose(g, w)
        if w.choice_move != Move.NO_CHANGE.value:
            if not exact:
                _make_choice(g, w)
            elif not _try_choice(g, w, propose):
                continue
            w.total_change += w.choice_change
        w.accepted[w.choice_move] += 1


def _in_turn(first: Proposer, second: Proposer) -> Proposer:
    @jitable
    def both(g: Tables, w: Any) -> None:
        first(g, w)
        second(g, w)

    return both


@cache
def sweep_with(*names: str) -> Kernel:
    """The sweep, with these `moves` compiled in after the built-in ones."""
    added = [moves[name] for name in names]
    propose = reduce(_in_turn, [built_in, *added])

    def sweep(site: int, g: Tables, walkers: Any, anchors: Any, key: np.uint64) -> None:
        _visit(g, walkers[site], anchors, key, propose)

    sweep.__name__ = "_".join(["sweep", *(move.__name__ for move in added)])
    return Kernel(sweep, added)


sweep = sweep_with()


@Kernel
def set_sites(cell: int, g: Tables, piece_site: Any) -> None:
    """A cell belongs to the site that has all its pieces. One that straddles two waits for the next sweep."""
    pieces = g.cells[cell].pieces
    site = piece_site[g.lists[pieces[0]]]
    for at in range(pieces[0], pieces[1]):
        if piece_site[g.lists[at]] != site:
            site = NONE
    g.cells[cell].site = site
