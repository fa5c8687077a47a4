"""Greedy steps that moves are made of. They read the journal to see what a proposal has left undone."""

from typing import Any

from jointtrack.joint.problem import NONE
from jointtrack.joint.sampler.edits import (
    add,
    can_connect,
    connect,
    disconnect,
    has_room,
    is_link,
    is_movable,
    is_orphan,
    is_present,
    is_usable,
    remove,
)
from jointtrack.joint.sampler.records import Tables
from jointtrack.sampling.kernel import inlined, jitable


@jitable
def install(g: Tables, w: Any, cell: int) -> int:
    """Switch a cell on in place of all that it overlaps. Returns how many those were."""
    w.broken = w.broken or not is_movable(g, w, cell)
    evicted = 0
    for at in range(g.cells[cell].pieces[0], g.cells[cell].pieces[1]):
        if not w.broken and g.pieces[g.lists[at]].owner != NONE:
            remove(g, w, g.pieces[g.lists[at]].owner)
            evicted += 1
    add(g, w, cell)
    return evicted


@jitable
def fill(g: Tables, w: Any, since: int) -> bool:
    """Cover the pieces that were freed since a point in the journal with the cheapest cells that fit."""
    length = w.length
    for entry in range(since, length):
        gone = w.journal[entry]
        if gone >= len(g.cells) or g.cells[gone].on:
            continue
        for at in range(g.cells[gone].pieces[0], g.cells[gone].pieces[1]):
            piece = g.pieces[g.lists[at]]
            for cover in range(piece.covers[0], piece.covers[1]):
                if piece.owner != NONE:
                    break
                if has_room(g, w, g.lists[cover]):
                    add(g, w, g.lists[cover])
    return w.length > length


@inlined
def _find_successor(g: Tables, w: Any, index: int) -> None:
    cell = g.cells[index]
    if not is_present(g, w, index) or cell.out != NONE:
        return
    for at in range(cell.outgoing[0], cell.outgoing[1]):
        if g.transitions[g.lists[at]].energy >= 0:
            return
        if can_connect(g, w, g.lists[at]):
            connect(g, w, g.lists[at])
            return


@inlined
def find(g: Tables, source: int, one: int, other: int) -> int:
    """The transition with these ends, or NONE."""
    for at in range(g.cells[source].outgoing[0], g.cells[source].outgoing[1]):
        first, second = g.transitions[g.lists[at]].first, g.transitions[g.lists[at]].second
        if (first == one and second == other) or (first == other and second == one):
            return g.lists[at]
    return NONE


@inlined
def _find_predecessor(g: Tables, w: Any, index: int) -> None:
    """A predecessor that has a successor already may become the mother of both, or have its gap filled."""
    if index == NONE or not is_present(g, w, index) or not is_orphan(g, index):
        return
    cell = g.cells[index]
    best, best_onward, lowest = NONE, NONE, 0.0
    for at in range(cell.incoming[0], cell.incoming[1]):
        option = g.transitions[g.lists[at]]
        if option.energy >= lowest:
            break
        if not is_usable(g, w, g.lists[at]):
            continue
        sister = option.second if option.first == index else option.first
        present, onward, change = g.cells[option.source].out, NONE, 0.0
        if present == NONE:
            change = option.energy if is_orphan(g, sister) else 0.0
        elif is_link(g, present):
            successor, gain = g.transitions[present].first, option.energy - g.transitions[present].energy
            if successor == sister:
                change = gain
            elif sister == NONE and cell.out == NONE and g.cells[successor].frame > cell.frame:
                onward = find(g, index, successor, NONE)
                change = 0.0 if onward == NONE else gain + g.transitions[onward].energy
        if change < lowest:
            best, best_onward, lowest = g.lists[at], onward, change
    if best != NONE:
        disconnect(g, w, g.cells[g.transitions[best].source].out)
        connect(g, w, best)
    if best_onward != NONE:
        connect(g, w, best_onward)


@jitable
def mend(g: Tables, w: Any, since: int) -> bool:
    """Give the cells that were added or cut loose since a point in the journal their best free partners."""
    length, cells = w.length, len(g.cells)
    for entry in range(since, length):
        variable = w.journal[entry]
        _find_successor(g, w, variable if variable < cells else g.transitions[variable - cells].source)
    for entry in range(since, length):
        variable = w.journal[entry]
        if variable < cells:
            _find_predecessor(g, w, variable)
        else:
            _find_predecessor(g, w, g.transitions[variable - cells].first)
            _find_predecessor(g, w, g.transitions[variable - cells].second)
    return w.length > length


@inlined
def force(g: Tables, w: Any, index: int) -> None:
    """Switch on a usable transition in place of those that its ends have."""
    transition = g.transitions[index]
    disconnect(g, w, g.cells[transition.source].out)
    disconnect(g, w, g.cells[transition.first].into)
    if transition.second != NONE:
        disconnect(g, w, g.cells[transition.second].into)
    connect(g, w, index)


@jitable
def hand_over(g: Tables, w: Any, index: int, old: int, new: int) -> None:
    """Switch on the transition that is like `index` but for having `new` in place of `old`."""
    if index == NONE:
        return
    model = g.transitions[index]
    source = new if model.source == old else model.source
    one = new if model.first == old else model.first
    other = new if model.second == old else model.second
    connect(g, w, find(g, source, one, other))
