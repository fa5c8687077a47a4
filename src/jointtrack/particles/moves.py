"""The sampler's moves. Each starts on one side of one point, and keeps detailed balance by itself."""

import math
from typing import Any

from jointtrack.particles.edits import State, draw, flip, in_site, is_free, neighbour, port_to, settle, undo
from jointtrack.particles.graph import AFTER, NONE, entry_from
from jointtrack.sampling.kernel import inlined


@inlined
def _appeal(s: State, port: int) -> float:
    """How often to propose a port. Beliefs are too sure of themselves, so they are flattened."""
    return math.sqrt(s.ports[port].chance) + 0.1


@inlined
def cut_swap(s: State, w: Any, anchor: int, side: int) -> None:
    """Give the anchor another neighbour. If a trajectory has that one, the two swap all that follows."""
    node = s.nodes[anchor]
    old, total = node.port[side], 0.0
    for port in range(node.first[side], node.first[side + 1]):
        total += _appeal(s, port)
    new, left = old, draw(w) * (total - _appeal(s, old))
    for port in range(node.first[side], node.first[side + 1]):
        if port != old and left > 0:
            new, left = port, left - _appeal(s, port)
    lost, won = s.ports[old].other, s.ports[new].other
    if new == old or not (in_site(s, w, lost) and in_site(s, w, won)):
        return
    rival = NONE if won == NONE else neighbour(s, won, 1 - side)
    crossing = node.first[side]
    if rival != NONE:
        # With nothing to give in return there is no way back. The same change starts from the other end.
        if lost == NONE or not in_site(s, w, rival):
            return
        crossing = port_to(s, rival, side, lost)
        if crossing == NONE:
            return
        flip(s, w, s.nodes[rival].port[side])
    flip(s, w, old)
    flip(s, w, new)
    flip(s, w, crossing)
    back, forth = _appeal(s, old) / (total - _appeal(s, new)), _appeal(s, new) / (total - _appeal(s, old))
    settle(s, w, math.log(back / forth))


@inlined
def _pass_through(s: State, w: Any, port: int, side: int, rank: int, beyond: int) -> bool:
    """Lead from a port to `beyond`: directly, or by a free point in the frame of that rank."""
    middle = s.ports[port].other
    if middle != beyond:
        if middle == NONE or not in_site(s, w, middle):
            return False
        onward = port_to(s, middle, side, beyond)
        if onward == NONE or s.nodes[middle].rank != rank or not is_free(s.nodes[middle]):
            return False
        flip(s, w, onward)
    flip(s, w, port)
    return True


@inlined
def restricted_gibbs(s: State, w: Any, anchor: int, side: int) -> None:
    """Draw the position in one frame next to the anchor anew: any free point there, or none."""
    node = s.nodes[anchor]
    first, stop = node.first[side], node.first[side + 1]
    rank = s.nodes[s.ports[first + 1 + int(draw(w) * (stop - first - 1))].other].rank
    middle, beyond = NONE, neighbour(s, anchor, side)
    if not in_site(s, w, beyond):
        return
    if beyond != NONE:
        if (s.nodes[beyond].rank - rank) * (1 if side == AFTER else -1) < 0:
            return
        if s.nodes[beyond].rank == rank:
            middle, beyond = beyond, neighbour(s, beyond, side)
    if not in_site(s, w, beyond):
        return
    flip(s, w, node.port[side])
    if middle != NONE:
        flip(s, w, s.nodes[middle].port[side])
    cleared, best, highest = w.length, NONE, -math.inf
    for port in range(first, stop):
        if _pass_through(s, w, port, side, rank, beyond):
            score = w.change - math.log(-math.log(draw(w)))
            if score > highest:
                best, highest = port, score
            undo(s, w, cleared)
    _pass_through(s, w, best, side, rank, beyond)
    settle(s, w, math.inf)


@inlined
def _promise(s: State, w: Any, node: Any, side: int, port: int) -> float:
    """The believed weight of all that may follow by a port."""
    other = s.ports[port].other
    if other != NONE and not (in_site(s, w, other) and is_free(s.nodes[other])):
        return 0.0
    return math.exp(float(s.table[entry_from(node, side, port, node.port[1 - side])])) * s.ports[port].message


@inlined
def _prospects(s: State, w: Any, node: Any, side: int) -> float:
    total = 0.0
    for port in range(node.first[side], node.first[side + 1]):
        total += _promise(s, w, node, side, port)
    return total


@inlined
def regrow(s: State, w: Any, anchor: int, side: int) -> None:
    """Remove the trajectory on one side of the anchor, and grow a new one as the beliefs suggest.

    From a free point this is a birth. From a trajectory's end, growing nothing is a death.
    """
    at = anchor
    while neighbour(s, at, side) != NONE:
        at = neighbour(s, at, side)
        if not in_site(s, w, at):
            return
    correction = 0.0
    while True:  # back from the far end, so that each step meets the state in which it would be grown
        node = s.nodes[at]
        port = node.port[side]
        flip(s, w, port)
        correction += math.log(_promise(s, w, node, side, port) / _prospects(s, w, node, side))
        if at == anchor:
            break
        at = neighbour(s, at, 1 - side)
    while at != NONE:
        node = s.nodes[at]
        total = _prospects(s, w, node, side)
        chosen, left = node.first[side], draw(w) * total
        for port in range(node.first[side], node.first[side + 1]):
            promise = _promise(s, w, node, side, port)
            if left > 0 and promise > 0:
                chosen, left = port, left - promise
        correction -= math.log(_promise(s, w, node, side, chosen) / total)
        flip(s, w, chosen)
        at = s.ports[chosen].other
    settle(s, w, correction)
