"""A solution in the form that corrections work on, whichever tracker found it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from jointtrack.core.groups import rank_within
from jointtrack.core.lineage import Lineage
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.detect.runs import Runs
from jointtrack.sampling.alignment import CELL_JITTER, alignment

# What a new cell has in each column.
BLANK: dict[str, Any] = {
    **dict.fromkeys(["p_object", "p_link", "p_division", "input_label"], np.nan),
    **dict.fromkeys(["track", "family", "label"], 0),  # its ids; also 0 if it lies within the border
    "candidate": -1,  # the solver's candidate or detection that it was drawn from
    "energy": np.nan,  # its own, in the joint tracker
    **dict.fromkeys(["pinned", "linked", "barred_in", "barred_out"], False),  # see `edits.with_links`
}


@dataclass(frozen=True)
class Named(Lineage):
    """A lineage whose ids were handed down from an earlier one, and need not be consecutive."""

    track: np.ndarray
    family: np.ndarray

    def track_ids(self) -> np.ndarray:
        return self.track

    def lineage_ids(self) -> np.ndarray:
        return self.family


def handed_down(part: np.ndarray, old: np.ndarray) -> np.ndarray:
    """An id for each node's part: the earliest old one in it that no earlier part has, or else a new one."""
    named = np.flatnonzero(old)
    pairs = np.sort(named[np.unique(part[named] << 32 | old[named], return_index=True)[1]])
    ids = np.zeros(part.max(initial=0) + 1, np.int64)
    while len(pairs):
        of_part, of_id = (np.unique(side[pairs], return_index=True)[1] for side in (part, old))
        won = pairs[np.intersect1d(of_part, of_id)]
        ids[part[won]] = old[won]
        pairs = pairs[(ids[part[pairs]] == 0) & ~np.isin(old[pairs], old[won])]
    nameless = np.flatnonzero(ids == 0)[1:]
    ids[nameless] = old.max(initial=0) + 1 + np.arange(len(nameless))
    return ids[part]


@dataclass(frozen=True)
class Cells:
    """Nodes in frame order, those within the border too. Piece i + 1 of `objects` is node i.

    Attributes:
        columns: Those of `BLANK`.
        shape: Of a frame.
        spacing: As in `Movie`.
        diameter: Of a typical cell, in pixels along x.
        light: Intensities, kept for a movie that is too long to read again. NaN where a mask has changed.
    """

    objects: Pieces
    predecessor: np.ndarray
    columns: dict[str, np.ndarray]
    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    diameter: float
    light: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.predecessor)

    @property
    def frames(self) -> int:
        return self.objects.runs.shape[0]

    @property
    def frame(self) -> np.ndarray:
        return self.objects.frame[1:]

    @property
    def size(self) -> np.ndarray:
        return self.objects.moments[1:, COUNT]

    @property
    def centroid(self) -> np.ndarray:
        return self.objects.centroid[1:, -len(self.shape) :]

    @property
    def lineage(self) -> Lineage:
        return Lineage(self.frame, self.columns["label"], self.predecessor)

    @cached_property
    def offset(self) -> np.ndarray:
        """The `alignment` of each frame, in pixels along x."""
        position, jitter = self.centroid * self.spacing, CELL_JITTER * self.diameter
        return alignment(self.frame, position, self.frames, jitter, self.objects.launcher)

    def scaled(self, places: np.ndarray) -> np.ndarray:
        """From pixels to cell diameters."""
        return places * np.divide(self.spacing, self.diameter)

    def flat(self, points: np.ndarray) -> np.ndarray:
        """The flat indices of rows of (frame, [z], y, x)."""
        return np.ravel_multi_index(tuple(points.T), (self.frames, *self.shape))

    def points(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `flat`."""
        return np.stack(np.unravel_index(pixels, (self.frames, *self.shape)), axis=1)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The node at each point, or -1."""
        return self.objects.runs.at(self.flat(points)) - 1

    def pixels_of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For all pixels of these nodes: the node, and the flat index."""
        runs = self.objects.runs
        which = np.flatnonzero(np.isin(runs.table["label"], nodes + 1, kind="table"))
        run, pixels = runs.pixels(which)
        return runs.table["label"][which][run] - 1, pixels

    @cached_property
    def inner(self) -> np.ndarray:
        """The point of each node that is nearest to its centroid, which a bent cell does not hold."""
        inner = np.column_stack([self.frame, np.rint(self.centroid)]).astype(np.int64)
        node, pixels = self.pixels_of(np.flatnonzero(self.at(inner) != np.arange(len(self))))
        points = self.points(pixels)
        nearest = rank_within(node, np.square(points[:, 1:] - self.centroid[node]).sum(axis=1)) == 0
        inner[node[nearest]] = points[nearest]
        return inner

    def with_columns(self, **columns: np.ndarray) -> "Cells":
        return replace(self, columns=self.columns | columns)

    def redrawn(self, runs: Runs, predecessor: np.ndarray, new: dict[str, np.ndarray]) -> "Cells":
        """With other pixels and links. New nodes are numbered on from the old, and have the columns `new`.

        A node that has no pixels goes, with its links.
        """
        frame, added = np.full(len(predecessor), -1), len(predecessor) - len(self)
        frame[runs.table["label"] - 1] = runs.table["row"] // runs.rows_per_frame
        order = np.argsort(frame, kind="stable")[(frame < 0).sum() :]
        number = np.full(len(frame) + 1, -1)
        number[order] = np.arange(len(order))
        columns = {
            name: np.append(values, new.get(name, np.full(added, BLANK.get(name, -1))))[order]
            for name, values in self.columns.items()
        }
        objects = Pieces(runs.relabelled(np.append(0, number[:-1] + 1)), self.objects.launcher)
        redrawn = replace(self, objects=objects, predecessor=number[predecessor[order]], columns=columns)
        if not self.light:
            return redrawn
        was = order.clip(max=len(self) - 1)
        is_same = (objects.moments[1:] == self.objects.moments[was + 1]).all(axis=1) & (was == order)
        light = {name: np.where(is_same, values[was], np.nan) for name, values in self.light.items()}
        return replace(redrawn, light=light)

    def shown(self, is_shown: np.ndarray) -> "Cells":
        """These get ids, which are their old ones wherever that can be, and the rest lose theirs."""
        lineage, ids = self.lineage.select(is_shown), {}
        parts = {"track": lineage.track_ids(), "family": lineage.lineage_ids(), "label": lineage.ctc_labels()}
        for name, part in parts.items():
            ids[name] = np.zeros(len(self), np.int64)
            ids[name][is_shown] = handed_down(part, self.columns[name][is_shown])
        return self.with_columns(**ids)

    @property
    def is_shown(self) -> np.ndarray:
        return self.columns["label"] > 0

    @property
    def named(self) -> Named:
        """The lineage of the nodes that are shown."""
        ids = (self.columns[name][self.is_shown] for name in ("track", "family"))
        return Named(*vars(self.lineage.select(self.is_shown)).values(), *ids)
