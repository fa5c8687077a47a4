"""The table of review.csv: the doubtful decisions, worst first."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit, logit

from jointtrack.core.geometry import edge_distance
from jointtrack.core.lineage import Lineage
from jointtrack.pipeline.correction.cells import Cells

NONE = -1
_LEAST_DOUBT = 0.02
_REACH = 3.0  # cell diameters within which a runner-up is sought
_LONGEST_BREAK = 6  # frames within which the other end of a broken track is sought
# Guesses at how often a decision is wrong, where the tracker has no probability. They only set the order.
_GUESS = {"start": 0.7, "end": 0.7, "gap": 0.9, "division": 0.3}
# Errors gather where the tracker hesitates at all, and at large or newborn cells, which may be two. These are
# the weights of a cell's clues in the log-odds that a link at it is wrong.
_TROUBLE = {"p_object": 0.27, "p_link": 0.1, "p_division": 0.38, "size": 0.8, "youth": 1.2, "bias": 0.5}
_FALSE_CELL = 0.2  # how much a doubtful cell counts by itself: if it is false, it spoils no true track
_CLOSE = 4, 1.2  # frames and cell diameters within which one correction tends to mend two decisions
_BESIDE_A_WORSE = 0.2


@dataclass(frozen=True)
class _Scene:
    """The cells that a result shows. Lengths are in cell diameters."""

    lineage: Lineage
    position: np.ndarray
    columns: dict[str, np.ndarray]
    size: np.ndarray
    to_edge: np.ndarray
    border: float
    frames: int

    @cached_property
    def successors(self) -> np.ndarray:
        """Shape (2, nodes). The second is a mother's further daughter."""
        heir = np.flatnonzero(self.lineage.predecessor >= 0)
        source, found = self.lineage.predecessor[heir], np.full((2, len(self.lineage)), NONE)
        found[0, source] = heir
        is_other = found[0, source] != heir
        found[1, source[is_other]] = heir[is_other]
        mother = np.flatnonzero(found[1] != NONE)
        is_further = mother[self.step(mother, found[0, mother]) > self.step(mother, found[1, mother])]
        found[:, is_further] = found[::-1, is_further]
        return found

    @cached_property
    def offspring(self) -> np.ndarray:
        """How many objects descend from each, with itself."""
        count, lineage = np.ones(len(self.lineage) + 1, np.int64), self.lineage
        for nodes in np.split(np.arange(len(lineage)), np.flatnonzero(np.diff(lineage.frame)) + 1)[::-1]:
            np.add.at(count, lineage.predecessor[nodes], count[nodes])
        return count[:-1]

    @cached_property
    def track_length(self) -> np.ndarray:
        track = self.lineage.track_ids()
        return np.bincount(track)[track]

    @property
    def trouble(self) -> np.ndarray:
        """0 where the tracker has no probabilities."""
        lineage, p = self.lineage, self.columns
        right = {name: p[name] for name in ("p_object", "p_link", "p_division")}
        right["p_link"] = np.where(lineage.predecessor < 0, 0.5, p["p_link"])
        right["p_division"] = np.where(lineage.is_division(), p["p_division"], 1 - p["p_division"])
        clues = {name: -logit(values.clip(1e-4, 1 - 1e-4)) for name, values in right.items()}
        _, first, track = np.unique(lineage.track_ids(), return_index=True, return_inverse=True)
        youth = lineage.is_daughter()[first][track] * np.exp(
            (lineage.frame[first][track] - lineage.frame) / 3
        )
        clues |= {"size": np.log(self.size), "youth": youth, "bias": 1}
        return np.nan_to_num(expit(sum(weight * clues[name] for name, weight in _TROUBLE.items())))

    def _places(self, nodes: np.ndarray, frame: np.ndarray) -> np.ndarray:
        return np.column_stack([2 * _REACH * frame, self.position[nodes]])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._places(np.arange(len(self.lineage)), self.lineage.frame), balanced_tree=False)

    def rival(self, nodes: np.ndarray, frame: np.ndarray, but: np.ndarray | int = NONE) -> np.ndarray:
        """The nearest cell to each node in another frame, or NONE."""
        first, second = self._tree.query(self._places(nodes, frame), 2, distance_upper_bound=_REACH)[1].T
        found = np.where(first == but, second, first)
        return np.where(found < len(self.lineage), found, NONE)

    def sequel(self, nodes: np.ndarray, loose: np.ndarray, sign: int) -> np.ndarray:
        """For ends of tracks: one of the `loose` ends some frames off, unless another cell is much nearer."""
        frame, lags = self.lineage.frame, np.arange(1, _LONGEST_BREAK + 1)
        tree, found = KDTree(self._places(loose, frame[loose])), self.rival(nodes, frame[nodes] + sign)
        places = np.stack([self._places(nodes, frame[nodes] + sign * lag) for lag in lags])
        distance, nearest = tree.query(places, distance_upper_bound=_REACH)
        cost = np.vstack(
            [
                distance + lags[:, None] / _LONGEST_BREAK,
                np.where(found == NONE, np.inf, self.step(nodes, found) + 1),
            ]
        )
        return np.choose(cost.argmin(axis=0), [*np.append(loose, NONE)[nearest], found])

    def step(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.position[one] - self.position[other], axis=1)


def _rows(kind: str, choice: str, runner_up: str, **columns: np.ndarray) -> pd.DataFrame:
    """`cell` is the node that a decision is about. `one`, `two` and `three` give its row's positions."""
    rows = pd.DataFrame({"one": columns["cell"], "two": NONE, "three": NONE, "p_choice": np.nan} | columns)
    doubt = rows["doubt"] if "doubt" in rows else (1 - rows["p_choice"]).fillna(_GUESS.get(kind, 0))
    return rows.assign(kind=kind, choice=choice, runner_up=runner_up, doubt=doubt)[doubt >= _LEAST_DOUBT]


def _links(scene: _Scene) -> list[pd.DataFrame]:
    lineage, p_link = scene.lineage, scene.columns["p_link"]
    cell = np.flatnonzero((lineage.predecessor >= 0) & ~scene.columns["linked"])
    gap, cell = cell[lineage.follows_gap()[cell]], cell[~(p_link[cell] > 1 - _LEAST_DOUBT)]
    source = lineage.predecessor[cell]
    rival = scene.rival(cell, lineage.frame[source], but=source)
    margin = np.where(rival == NONE, _REACH, scene.step(cell, rival)) - 2 * scene.step(cell, source)
    doubt = np.where(np.isnan(p_link[cell]), 0.5 * expit(-6 * margin), 1 - p_link[cell])
    link = {"cell": cell, "one": source, "two": cell, "three": rival, "p_choice": p_link[cell]}
    skip = {"cell": gap, "one": lineage.predecessor[gap], "two": gap}
    return [
        _rows(
            "link",
            "comes from this cell",
            "from another, or none",
            **link,
            doubt=doubt,
            spoils=scene.offspring[cell],
        ),
        _rows("gap", "unseen in between", "missed in between", **skip, spoils=scene.offspring[gap]),
    ]


def _breaks(scene: _Scene) -> list[pd.DataFrame]:
    frame, barred = scene.lineage.frame, scene.columns
    is_inland = scene.to_edge > scene.border + 0.5
    starts = is_inland & (scene.lineage.predecessor < 0) & (frame > 0) & ~barred["barred_in"]
    ends = is_inland & (scene.successors[0] < 0) & (frame < scene.frames - 1) & ~barred["barred_out"]
    start, end = np.flatnonzero(starts), np.flatnonzero(ends)
    before = scene.sequel(start, np.flatnonzero(scene.successors[0] < 0), -1)
    after = scene.sequel(end, np.flatnonzero(scene.lineage.predecessor < 0), 1)
    return [
        _rows(
            "start", "appears", "was there before", cell=start, three=before, spoils=scene.offspring[start]
        ),
        _rows("end", "vanishes", "goes on", cell=end, three=after, spoils=scene.track_length[end]),
    ]


def _divisions(scene: _Scene) -> list[pd.DataFrame]:
    (first, second), p, columns = scene.successors, scene.columns["p_division"], scene.columns
    mother = np.flatnonzero((second != NONE) & ~(columns["linked"][first] & columns["linked"][second]))
    single = np.flatnonzero(
        (first != NONE) & (second == NONE) & (p >= _LEAST_DOUBT) & ~columns["linked"][first]
    )
    other = scene.rival(single, scene.lineage.frame[first[single]], but=first[single])
    divides = {"cell": mother, "two": first[mother], "three": second[mother], "p_choice": p[mother]}
    goes_on = {"cell": single, "two": first[single], "three": other, "p_choice": 1 - p[single]}
    return [
        _rows("division", "divides", "does not divide", **divides, spoils=scene.offspring[mother]),
        _rows("division", "does not divide", "divides", **goes_on, spoils=scene.offspring[single]),
    ]


def _objects(scene: _Scene) -> list[pd.DataFrame]:
    """Doubt about a cell lasts for many frames, so only its peaks along the track are listed.

    A cell that is partly out of view is always doubtful, and nobody could say more about it.
    """
    p = scene.columns["p_object"]
    around = np.append(p, np.inf)[scene.lineage.around(_CLOSE[0])]
    before, after = np.split(np.nan_to_num(around, nan=np.inf), 2, axis=1)
    cell = np.flatnonzero((p < before.min(axis=1)) & (p <= after.min(axis=1)) & (scene.to_edge > 0.5))
    spoils = scene.track_length[cell]
    return [_rows("cell", "one cell", "several, a part, or none", cell=cell, p_choice=p[cell], spoils=spoils)]


def _ranked(rows: pd.DataFrame, scene: _Scene) -> pd.DataFrame:
    cell, own = rows["cell"].to_numpy(), rows["doubt"] * np.where(rows["kind"] == "cell", _FALSE_CELL, 1)
    impact = ((own + (1 - own) * scene.trouble[cell]) * np.log2(2 + rows["spoils"])).to_numpy()
    places = np.column_stack([scene.lineage.frame[cell] / _CLOSE[0], scene.position[cell] / _CLOSE[1]])
    one, other = KDTree(places).query_pairs(1, output_type="ndarray").T
    is_lesser = np.isin(np.arange(len(rows)), np.where(impact[one] < impact[other], one, other))
    rows = rows.assign(impact=impact * np.where(is_lesser, _BESIDE_A_WORSE, 1))
    return rows.sort_values("impact", ascending=False, kind="stable", ignore_index=True)


def decisions(cells: Cells, border: int) -> pd.DataFrame:
    """See docs/review.md."""
    is_shown, lineage = cells.is_shown, cells.named
    centroid, inner = cells.centroid[is_shown], cells.inner[is_shown]
    columns = {name: values[is_shown] for name, values in cells.columns.items()}
    margins = edge_distance(centroid, cells.shape) / cells.diameter, border / cells.diameter
    size = cells.size[is_shown] * cells.scaled(np.ones(len(cells.shape))).prod()
    scene = _Scene(lineage, cells.scaled(centroid), columns, size, *margins, cells.frames)
    parts = [rows for kind in (_breaks, _divisions, _links, _objects) for rows in kind(scene)]
    rows = _ranked(pd.concat(parts, ignore_index=True), scene)
    points = pd.DataFrame(inner, columns=["frame", *"zyx"[-len(cells.shape) :]], dtype="Int64")
    one, two, three = (points.reindex(rows[end]).reset_index(drop=True) for end in ("one", "two", "three"))
    rows = rows.assign(track_id=lineage.track[rows["cell"]], p_runner_up=1 - rows["p_choice"])
    verdict = rows[["track_id", "choice", "p_choice", "runner_up", "p_runner_up", "impact", "spoils"]]
    return pd.concat([rows["kind"], one, two.add_suffix("2"), verdict, three.add_suffix("3")], axis=1)
