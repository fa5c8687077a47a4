"""The only ways to change the state. Each keeps it feasible, counts the energy and can be undone.

A forbidden edit marks the proposal as broken, and later edits do nothing, so moves need few checks.
A walker changes only cells of its own site and never acts on the state of others, so sites cannot interfere.
Throughout, `g` holds the tables and `w` is the walker.
"""

import math
from typing import Any

import numpy as np

from jointtrack.joint.problem import LARGEST_DEVIATION, MOTION_TERMS, NONE
from jointtrack.joint.sampler.records import JOURNAL_LENGTH, Tables
from jointtrack.sampling.kernel import inlined, jitable
from jointtrack.sampling.random import fold


@inlined
def flip(g: Tables, variable: int) -> bool:
    """Flip a variable with no check and no accounts. Returns its new value."""
    if variable < len(g.cells):
        cell = g.cells[variable]
        cell.on = not cell.on
        for at in range(cell.pieces[0], cell.pieces[1]):
            g.pieces[g.lists[at]].owner = variable if cell.on else NONE
        return cell.on
    index = variable - len(g.cells)
    transition = g.transitions[index]
    value = NONE if g.cells[transition.source].out == index else index
    g.cells[transition.source].out = value
    g.cells[transition.first].into = value
    if transition.second != NONE:
        g.cells[transition.second].into = value
    return value != NONE


@inlined
def is_link(g: Tables, index: int) -> bool:
    return index != NONE and g.transitions[index].second == NONE


@inlined
def _count_tracklet(g: Tables, w: Any, middle: int, sign: float) -> None:
    """The one around a place in `w.track`. See `problem.motion_basis`."""
    cell, first, stop = g.cells[w.track[middle]], middle - w.reach, middle + w.reach + 1
    times = squares = 0.0
    for at in range(first, stop):
        time = g.cells[w.track[at]].frame - cell.frame
        times, squares = times + time, squares + time * time
    share = 1 / (2 * w.reach * squares - times * times)
    squared = common = either = 0.0
    for column in range(-3, g.profiles.shape[1]):  # the position, and then the profile
        actual = expected = 0.0
        for at in range(first, stop):
            other = g.cells[w.track[at]]
            value = other.position[column + 3] if column < 0 else g.profiles[w.track[at], column]
            if at == middle:
                actual = value
            else:
                expected += value * (squares - times * (other.frame - cell.frame)) * share
        if column < 0:
            squared += (actual - expected) ** 2
        else:
            common, either = common + min(actual, max(expected, 0.0)), either + max(actual, expected)
    p, s = min(math.sqrt(squared), LARGEST_DEVIATION), min(math.log(either / common), LARGEST_DEVIATION)
    basis = (1.0, math.sqrt(p), p, math.sqrt(s), s)
    for term in range(MOTION_TERMS):
        w.basis[term] += sign * basis[term]
        w.energy += sign * basis[term] * w.motion[term]


@inlined
def _trace(g: Tables, w: Any, at: int, step: int) -> int:
    """Follow the track from a place in `w.track` as far as tracklets reach. Returns the last place filled."""
    for _ in range(2 * w.reach - 1):
        cell = g.cells[w.track[at]]
        if cell.site != w.site:  # its links are another walker's to change
            w.broken = True
            break
        link = cell.out if step > 0 else cell.into
        if not is_link(g, link):
            break
        at += step
        w.track[at] = g.transitions[link].first if step > 0 else g.transitions[link].source
    return at


@jitable
def _change(g: Tables, w: Any, variable: int, allowed: bool) -> None:
    w.broken = w.broken or not allowed or w.length == JOURNAL_LENGTH
    if w.broken:
        return
    w.journal[w.length] = variable
    w.length += 1
    w.signature ^= fold(np.uint64(0), variable)
    sign = 1.0 if flip(g, variable) else -1.0
    if variable < len(g.cells):
        w.energy, w.reshapes = w.energy + sign * g.cells[variable].energy, True
        return
    transition = g.transitions[variable - len(g.cells)]
    w.energy += sign * transition.energy
    if w.reach and transition.second == NONE:
        source = 2 * w.reach - 1
        w.track[source], w.track[source + 1] = transition.source, transition.first
        for middle in range(_trace(g, w, source, -1) + w.reach, _trace(g, w, source + 1, 1) - w.reach + 1):
            _count_tracklet(g, w, middle, sign)


@jitable
def undo(g: Tables, w: Any) -> None:
    """Take back the whole proposal."""
    for at in range(w.length - 1, -1, -1):
        flip(g, w.journal[at])
    w.length, w.broken, w.reshapes, w.energy, w.signature = 0, False, False, 0.0, np.uint64(0)
    for term in range(MOTION_TERMS):
        w.basis[term] = 0.0


@inlined
def is_movable(g: Tables, w: Any, cell: int) -> bool:
    return g.cells[cell].site == w.site and not g.cells[cell].clamped


@inlined
def is_present(g: Tables, w: Any, cell: int) -> bool:
    """Whether the cell is on and in this site. NONE, the second target of a link, counts as present."""
    return cell == NONE or (g.cells[cell].site == w.site and g.cells[cell].on)


@inlined
def is_usable(g: Tables, w: Any, index: int) -> bool:
    """Whether the walker may change a transition, and all its ends are on."""
    transition = g.transitions[index]
    ends = is_present(g, w, transition.first) and is_present(g, w, transition.second)
    return ends and is_present(g, w, transition.source) and not transition.clamped


@inlined
def is_orphan(g: Tables, cell: int) -> bool:
    return cell == NONE or g.cells[cell].into == NONE


@inlined
def can_connect(g: Tables, w: Any, index: int) -> bool:
    transition = g.transitions[index]
    return (
        is_usable(g, w, index)
        and g.cells[transition.source].out == NONE
        and is_orphan(g, transition.first)
        and is_orphan(g, transition.second)
    )


@inlined
def has_room(g: Tables, w: Any, cell: int) -> bool:
    """Whether the walker may switch the cell on as things are."""
    if not is_movable(g, w, cell):
        return False
    room = True
    for at in range(g.cells[cell].pieces[0], g.cells[cell].pieces[1]):
        room = room and g.pieces[g.lists[at]].owner == NONE
    return room


@inlined
def connect(g: Tables, w: Any, index: int) -> None:
    _change(g, w, len(g.cells) + index, index != NONE and can_connect(g, w, index))


@inlined
def disconnect(g: Tables, w: Any, index: int) -> None:
    """Switch off a transition that is on; NONE is nothing to do."""
    if index != NONE:
        _change(g, w, len(g.cells) + index, is_usable(g, w, index))


@inlined
def add(g: Tables, w: Any, cell: int) -> None:
    _change(g, w, cell, has_room(g, w, cell))


@jitable
def remove(g: Tables, w: Any, cell: int) -> None:
    """Switch off a cell that is on, with its transitions; NONE is nothing to do."""
    if cell != NONE:
        disconnect(g, w, g.cells[cell].into)
        disconnect(g, w, g.cells[cell].out)
        _change(g, w, cell, is_movable(g, w, cell))
