"""The memory that the kernel works on."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from jointtrack.joint.problem import LONGEST_REACH, MOTION_TERMS


class Move(IntEnum):
    """The proposals of section 5.1.2, and `RUN`, which changes a track over several frames."""

    NO_CHANGE = 0
    ADD = 1
    REMOVE = 2
    MODIFY = 3
    PROLONG = 4
    SHORTEN = 5
    APPEND = 6
    CUT = 7
    SWAP = 8
    SPLIT = 9
    MERGE = 10
    ESTABLISH_DIVISION = 11
    CANCEL_DIVISION = 12
    RUN = 13


class Rule(IntEnum):
    """How a step picks among its proposals.

    PROPORTIONAL: Algorithm 1's first sweep, in proportion to (5.3).
    PRESELECTED: Its later sweeps, likewise among the best of each kind (5.4).
    EXACT: PROPORTIONAL with a Metropolis–Hastings correction. Only this rule gives probabilities.
    SURVEY: Picks nothing, and writes the proposals down for learning.
    """

    PROPORTIONAL = 0
    PRESELECTED = 1
    EXACT = 2
    SURVEY = 3


JOURNAL_LENGTH = 512

# A span is the (start, stop) of a list in `Tables.lists`. Lists of cells and transitions are cheapest first.
CELL = np.dtype(
    [
        ("site", "i4"),
        ("into", "i4"),
        ("out", "i4"),
        ("on", "?"),
        ("clamped", "?"),
        ("energy", "f4"),
        ("frame", "i4"),
        ("position", "f4", 3),
        ("pieces", "i4", 2),
        ("incoming", "i4", 2),
        ("outgoing", "i4", 2),
    ],
    align=True,
)
TRANSITION = np.dtype(
    [("source", "i4"), ("first", "i4"), ("second", "i4"), ("energy", "f4"), ("clamped", "?")], align=True
)
# The slack is what the last step's cheapest proposal cost: of those that keep the cells, and of the rest.
PIECE = np.dtype([("owner", "i4"), ("covers", "i4", 2), ("slack", "f4", 2)], align=True)
RELINKING, RESHAPING = range(2)

# A variable is a cell's id, or the number of cells plus a transition's; in a survey, motion terms follow.
ENTRY = np.dtype([("anchor", "i4"), ("proposal", "i4"), ("variable", "i4"), ("change", "f4")], align=True)

# One site's worker.
WALKER = np.dtype(
    [
        # Its task
        ("site", "i4"),
        ("anchors", "i4", 2),
        ("rule", "i4"),
        ("temperature", "f8"),
        ("longest_run", "i4"),
        ("motion", "f8", MOTION_TERMS),
        ("reach", "i4"),
        # The proposal being built: the variables flipped so far, and what that did
        ("journal", "i4", JOURNAL_LENGTH),
        ("length", "i8"),
        ("broken", "?"),
        ("energy", "f8"),
        ("basis", "f8", MOTION_TERMS),
        ("signature", "u8"),
        ("reshapes", "?"),
        ("track", "i4", 4 * LONGEST_REACH),
        # The step: all proposals at one anchor
        ("anchor", "i4"),
        ("key", "u8"),
        ("offered", "i4"),
        ("log_total", "f8"),
        ("choosing", "?"),
        ("matches", "i4"),
        ("choice", "i4", JOURNAL_LENGTH),
        ("choice_length", "i4"),
        ("choice_move", "i4"),
        ("choice_score", "f8"),
        ("choice_change", "f8"),
        ("choice_signature", "u8"),
        # The sweep
        ("total_change", "f8"),
        ("accepted", "i8", len(Move)),
        ("logged", "i8"),
    ],
    align=True,
)


class Tables(NamedTuple):
    cells: Any
    transitions: Any
    pieces: Any
    profiles: Any
    lists: Any
    log: Any
