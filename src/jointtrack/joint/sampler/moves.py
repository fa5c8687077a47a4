"""The proposals at one piece. Each is made, offered and undone."""

from typing import Any

from jointtrack.joint.problem import NONE
from jointtrack.joint.sampler.choice import offer
from jointtrack.joint.sampler.edits import (
    add,
    connect,
    disconnect,
    has_room,
    is_link,
    is_movable,
    is_orphan,
    is_present,
    is_usable,
    remove,
    undo,
)
from jointtrack.joint.sampler.records import Move, Rule, Tables
from jointtrack.joint.sampler.repairs import fill, force, hand_over, install, mend
from jointtrack.sampling.kernel import inlined, jitable

_FUTILE = 12.0  # a new link is not tried if it looks to cost this much
_HOPELESS = 22.0  # a run is given up when it has cost this much
# A run gives what it displaces to other cells, or leaves it free, or also keeps to shapes that are off.
_FILLING, _PLAIN, _RESHAPING = range(3)


@inlined
def _far_end(g: Tables, link: int, forward: bool) -> int:
    return g.transitions[link].first if forward else g.transitions[link].source


@inlined
def _robbery(g: Tables, index: int, target: int) -> float:
    """About the least that it costs to take a target from its source, which then turns to its next best."""
    into = NONE if target == NONE else g.cells[target].into
    if into == NONE or g.transitions[into].source == index:
        return 0.0
    span = g.cells[g.transitions[into].source].outgoing
    at = span[0] + (1 if g.lists[span[0]] == into else 0)
    return (g.transitions[g.lists[at]].energy if at < span[1] else 0.0) - g.transitions[into].energy


@jitable
def _relink(g: Tables, w: Any, index: int) -> None:
    """Cut, Append, Swap, EstablishDivision and CancelDivision: other successors for a cell."""
    cell = g.cells[index]
    present = cell.out
    divides = present != NONE and not is_link(g, present)
    given_up = 0.0 if present == NONE else g.transitions[present].energy
    disconnect(g, w, present)
    offer(g, w, Move.CANCEL_DIVISION.value if divides else Move.CUT.value)
    undo(g, w)
    for at in range(cell.outgoing[0], cell.outgoing[1]):
        option = g.lists[at]
        ends = g.transitions[option]
        least = ends.energy - given_up + _robbery(g, index, ends.first) + _robbery(g, index, ends.second)
        if option == present or least > _FUTILE or not is_usable(g, w, option):
            continue
        if not is_link(g, option):
            move = Move.ESTABLISH_DIVISION.value
        elif divides:
            move = Move.CANCEL_DIVISION.value
        elif present == NONE and is_orphan(g, g.transitions[option].first):
            move = Move.APPEND.value
        else:
            move = Move.SWAP.value
        force(g, w, option)
        offer(g, w, move)
        if mend(g, w, 0):
            offer(g, w, move)
        undo(g, w)


@jitable
def _introduce(g: Tables, w: Any, index: int) -> None:
    """Add and Prolong: a cell where there was none, alone or at the end of a track."""
    add(g, w, index)
    offer(g, w, Move.ADD.value)
    undo(g, w)
    for forward in (False, True):
        span = g.cells[index].outgoing if forward else g.cells[index].incoming
        for at in range(span[0], span[1]):
            link = g.lists[at]
            if is_link(g, link) and is_present(g, w, _far_end(g, link, forward)):
                add(g, w, index)
                connect(g, w, link)
                offer(g, w, Move.PROLONG.value)
                undo(g, w)


@jitable
def _exchange(g: Tables, w: Any, old: int, new: int) -> None:
    """Modify, Merge and Split: another shape takes a cell's place in its track."""
    into, out = g.cells[old].into, g.cells[old].out
    evicted = install(g, w, new)
    hand_over(g, w, into, old, new)
    hand_over(g, w, out, old, new)
    offer(g, w, Move.MODIFY.value if evicted == 1 else Move.MERGE.value)
    if not w.broken and fill(g, w, 0):
        mend(g, w, 0)
        offer(g, w, Move.SPLIT.value)
    undo(g, w)


@jitable
def _erase(g: Tables, w: Any, index: int, forward: bool) -> None:
    """Remove and Shorten, and then ever longer runs of a track taken out."""
    move = Move.REMOVE.value if g.cells[index].into == g.cells[index].out else Move.SHORTEN.value
    for _ in range(w.longest_run):
        since, onward = w.length, g.cells[index].out if forward else g.cells[index].into
        remove(g, w, index)
        offer(g, w, move)
        move = Move.RUN.value
        if mend(g, w, since):
            offer(g, w, move)
        if w.broken or w.energy > _HOPELESS or not is_link(g, onward):
            break
        index = _far_end(g, onward, forward)
    undo(g, w)


@inlined
def _best_link(g: Tables, index: int, forward: bool) -> int:
    span = g.cells[index].outgoing if forward else g.cells[index].incoming
    for at in range(span[0], span[1]):
        if is_link(g, g.lists[at]):
            return g.lists[at]
    return NONE


@inlined
def _best_link_to_another_shape(g: Tables, w: Any, index: int, forward: bool) -> int:
    span = g.cells[index].outgoing if forward else g.cells[index].incoming
    best, lowest = NONE, 0.0
    for at in range(span[0], span[1]):
        link = g.lists[at]
        other = _far_end(g, link, forward)
        if is_link(g, link) and is_movable(g, w, other) and not g.cells[other].on:
            energy = g.transitions[link].energy + g.cells[other].energy
            if energy < lowest:
                best, lowest = link, energy
    return best


@jitable
def _recut(g: Tables, w: Any, index: int, forward: bool, style: int) -> bool:
    """Switch a cell on, then follow its best links and do the same in each frame. Every prefix is offered.

    A merge that lasts for several frames can be undone only so: mending any one frame costs energy.
    Returns whether what the cells displaced was given to other cells.
    """
    filled, link = False, NONE
    for _ in range(w.longest_run):
        since = w.length
        install(g, w, index)
        if link != NONE and not w.broken:
            force(g, w, link)
        if w.broken:
            break
        filled = (style == _FILLING and fill(g, w, since)) or filled
        mend(g, w, since)
        offer(g, w, Move.RUN.value)
        if style == _RESHAPING:
            link, limit = _best_link_to_another_shape(g, w, index, forward), _HOPELESS / 4
        else:
            link, limit = _best_link(g, index, forward), _HOPELESS
        if link == NONE or w.energy > limit:
            break
        index = _far_end(g, link, forward)
        if is_usable(g, w, link):  # the run has met a track, and may take it over
            since = w.length
            force(g, w, link)
            mend(g, w, since)
            offer(g, w, Move.RUN.value)
            break
    undo(g, w)
    return filled


@jitable
def propose(g: Tables, w: Any) -> None:
    """Offer every proposal at the walker's anchor. The set depends on nothing but the state."""
    piece = g.pieces[w.anchor]
    owner = piece.owner
    if owner != NONE:
        if not is_present(g, w, owner):
            return
        _relink(g, w, owner)
        if not is_movable(g, w, owner):
            return
        for forward in (False, True):
            _erase(g, w, owner, forward)
    for at in range(piece.covers[0], piece.covers[1]):
        cover = g.lists[at]
        if cover == owner or not is_movable(g, w, cover):
            continue
        if owner != NONE:
            _exchange(g, w, owner, cover)
        elif has_room(g, w, cover):
            _introduce(g, w, cover)
        for forward in (False, True):
            if _recut(g, w, cover, forward, _FILLING):
                _recut(g, w, cover, forward, _PLAIN)
            if w.rule == Rule.PRESELECTED.value:  # it seldom has a way back, so only the search uses it
                _recut(g, w, cover, forward, _RESHAPING)
