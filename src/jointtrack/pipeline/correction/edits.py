"""The least change to a solution that makes every pin hold. Cells are settled first, and then links."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from jointtrack.io.pins import ends
from jointtrack.pipeline.correction.canvas import Canvas, Contradiction, Marks
from jointtrack.pipeline.correction.cells import Cells

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pins:
    """The columns of `io.pins.read_pins`. A pin with one point has it as both `first` and `second`."""

    name: np.ndarray
    kind: np.ndarray
    count: np.ndarray
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def on(cls, cells: Cells, table: pd.DataFrame) -> "Pins":
        first, second = (table[end].to_numpy(np.int64, na_value=-1) for end in ends(len(cells.shape)))
        points = _snapped(cells, np.concatenate([first, np.where(second < 0, first, second)]))
        count = table["count"].to_numpy(np.int64, na_value=-1)
        return cls(table.index.to_numpy(), table["kind"].to_numpy(), count, *np.split(points, 2))

    def nodes(self, cells: Cells, kind: str) -> np.ndarray:
        """Shape (2, pins of that kind): the nodes at their points, or -1."""
        return np.stack([cells.at(points[self.kind == kind]) for points in (self.first, self.second)])

    @property
    def is_empty(self) -> np.ndarray:
        return (self.kind == "no_cell") | (self.count == 0)


@dataclass(frozen=True)
class Edited:
    """
    Attributes:
        empty: Points that no new cell may cover.
        counted: Flat indices of the pixels in and around counted blobs, which no new cell may take.
    """

    cells: Cells
    empty: np.ndarray
    counted: np.ndarray


def _snapped(cells: Cells, points: np.ndarray) -> np.ndarray:
    """A position from tracks.csv is a centroid, which lies outside a bent cell and still means that cell."""
    outside = np.flatnonzero(cells.at(points) < 0)
    nodes = np.flatnonzero(cells.is_shown & np.isin(cells.frame, points[outside, 0]))
    centroids = np.column_stack([cells.frame[nodes], cells.centroid[nodes]])
    distance, nearest = KDTree(centroids).query(points[outside], p=np.inf, distance_upper_bound=0.6)
    if (is_meant := np.isfinite(distance)).any():
        points[outside[is_meant]] = cells.inner[nodes[nearest[is_meant]]]
    return points


def warn_of_strays(cells: Cells, pins: Pins) -> None:
    """A point that just misses its cell makes a valid pin, but not the one that was meant."""
    is_astray = (np.minimum(cells.at(pins.first), cells.at(pins.second)) < 0) & (pins.kind != "cell")
    removes = pins.is_empty | (pins.kind == "no_link")
    for which, outcome in [(removes, "it removes nothing"), (~removes, "a new one is drawn there")]:
        if len(names := pins.name[is_astray & which]):
            log.warning(
                "The pin in %s%s points at no cell, so %s. To mean a cell nearby, point inside its mask.",
                names[0],
                f", like {len(names) - 1} more," * (len(names) > 1),
                outcome,
            )


def with_cells(cells: Cells, pins: Pins, evidence: Callable[[int], np.ndarray]) -> Edited:
    """Remove, draw, cut and join cells, frame by frame. `evidence` is high where a frame may show a cell."""
    own, link = np.flatnonzero(pins.kind != "no_link"), np.flatnonzero(pins.kind == "link")
    row, points = np.append(own, link), np.concatenate([pins.first[own], pins.second[link]])
    is_target, label = np.arange(len(row)) >= len(own), np.zeros(len(pins.kind), int)
    made: list[int] = []  # for each new label, the one that it was made from, or 0
    gone, nothing = np.zeros(len(cells) + 1, bool), np.zeros(0, np.int64)
    pixels, labels, blobs = [nothing], [nothing], [nothing]
    for t in np.unique(points[:, 0]).tolist():
        here, canvas = points[:, 0] == t, Canvas(cells, t, made)
        pin, source = row[here], label[row[here]] * is_target[here]
        flags = pins.kind[pin] == "cell", pins.is_empty[pin]
        marks = Marks(pins.name[pin], points[here, 1:], pins.count[pin], *flags, source)
        before = canvas.labels.copy()
        blobs.append(canvas.obey(marks, partial(evidence, t)) + t * before.size)
        label[pin] = canvas.at(marks.place)
        changed = np.flatnonzero(canvas.labels != before)
        gone[before.take(changed)] = True
        drawn = changed[canvas.labels.take(changed) > 0]
        pixels.append(drawn + t * before.size)
        labels.append(canvas.labels.take(drawn))
    empty = pins.first[pins.is_empty]
    if gone.any() or made:
        runs = cells.objects.runs.relabelled(np.arange(len(gone)) * ~gone)
        runs = runs.overwritten(np.concatenate(pixels), np.concatenate(labels))
        lost = cells.inner[gone[1:]]
        empty = np.concatenate([empty, lost[runs.at(cells.flat(lost)) == 0]])
        new = {"input_label": np.append(np.nan, cells.columns["input_label"])[made]}
        cells = cells.redrawn(runs, np.append(cells.predecessor, np.full(len(made), -1)), new)
    counted = np.concatenate(blobs)
    is_counted = np.isin(np.arange(1, len(cells) + 1), cells.objects.runs.at(counted))
    return Edited(cells.with_columns(pinned=cells.columns["pinned"] | is_counted), empty, counted)


def _check_links(pins: Pins, link: np.ndarray, barred: np.ndarray) -> None:
    names = pins.name[pins.kind == "link"], pins.name[pins.kind == "no_link"]
    links, others = (
        pd.DataFrame({"source": nodes[0], "target": nodes[1], "name": name}).drop_duplicates(
            ["source", "target"]
        )
        for nodes, name in zip((link, barred), names, strict=True)
    )
    if len(both := links.merge(others, on=["source", "target"])):
        raise Contradiction(
            [both["name_x"][0], both["name_y"][0]], "one links the cells that the other keeps apart"
        )
    for end, most, reason in [
        ("target", 1, "a cell comes from only one"),
        ("source", 2, "a cell has two daughters at most"),
    ]:
        if len(excess := links[end][links.groupby(end).cumcount() >= most]):
            raise Contradiction(links["name"][links[end] == excess.iloc[0]][: most + 1], reason)


def with_links(cells: Cells, pins: Pins) -> Cells:
    """Make and break the pinned links, and note in the columns which cells the pins speak of.

    `pinned`: it is certainly one cell. `linked`: its predecessor is pinned. `barred_in`, `barred_out`: a
    `no_link` ends or starts at it.
    """
    link, barred = pins.nodes(cells, "link"), pins.nodes(cells, "no_link")
    _check_links(pins, link, barred)
    every, predecessor, (source, target) = np.arange(len(cells)), cells.predecessor.copy(), link
    linked = np.isin(every, target)
    predecessor[np.isin(predecessor, source[predecessor[target] != source]) & ~linked] = -1
    predecessor[target] = source
    predecessor[(np.bincount(predecessor + 1)[predecessor + 1] > 2) & ~linked] = -1
    one, other = barred[:, (barred >= 0).all(axis=0)]
    predecessor[other[predecessor[other] == one]] = -1
    pinned = cells.columns["pinned"] | np.isin(every, np.append(link, pins.nodes(cells, "cell")))
    flags = {"barred_out": np.isin(every, barred[0]), "barred_in": np.isin(every, barred[1])}
    return replace(cells, predecessor=predecessor).with_columns(pinned=pinned, linked=linked, **flags)
