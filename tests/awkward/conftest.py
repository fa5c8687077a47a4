"""Scenes that are written down as a table, drawn for each tracker, and compared with what it finds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import jointtrack
from jointtrack.api import conservation
from jointtrack.conservation.highs import Highs

CELL_TRACKERS = ["joint-pixels", "joint-masks", "conservation-pixels", "conservation-masks"]
TRACKERS = [*CELL_TRACKERS, "particles-pixels", "particles-table"]
RADIUS = 7.0
PLACES = [(20, 22), (27, 58), (19, 97), (58, 30), (66, 68), (55, 101), (96, 23), (101, 62), (93, 95)]


@dataclass(frozen=True)
class Scene:
    """`rows` has `track`, `frame`, `y`, `x`, `radius` and `mother`. Those of track 0 are debris."""

    rows: pd.DataFrame
    frames: int
    shape: tuple[int, int]
    light: tuple[float, ...] | float = 1.0

    @classmethod
    def wandering(cls, places=PLACES, frames=10, step=1.0, shape=(120, 120), seed=0):
        """Tracks count from 1, and start at these places."""
        steps = np.random.default_rng(seed).normal(0, step, (frames, len(places), 2))
        y, x = (np.reshape(places, (-1, 2)) + steps.cumsum(axis=0) - steps[0]).reshape(-1, 2).T
        frame, track = np.indices(steps.shape[:2]).reshape(2, -1)
        rows = {"track": track + 1, "frame": frame, "y": y, "x": x, "radius": RADIUS, "mother": 0}
        return cls(pd.DataFrame(rows), frames, shape)

    def without(self, query):
        return replace(self, rows=self.rows.query(f"not ({query})").reset_index(drop=True))

    def plus(self, track, frames, y, x, radius=RADIUS, mother=0):
        rows = {"track": track, "frame": frames, "y": y, "x": x, "radius": radius, "mother": mother}
        return replace(self, rows=pd.concat([self.rows, pd.DataFrame(rows)], ignore_index=True))

    def at(self, track, frame):
        return self.rows.query(f"track == {track} and frame == {frame}")[["y", "x"]].to_numpy()[0]

    def moved(self, shifts):
        """By a vector for each frame. What comes near the edge is out of view."""
        dy, dx = np.asarray(shifts, float)[self.rows["frame"]].T
        moved = replace(self, rows=self.rows.assign(y=self.rows["y"] + dy, x=self.rows["x"] + dx))
        return moved.without(f"y < 4 or x < 4 or y > {self.shape[0] - 5} or x > {self.shape[1] - 5}")

    def _squares(self):
        y, x = np.indices(self.shape)
        for row in self.rows.itertuples():
            yield row, (y - row.y) ** 2 + (x - row.x) ** 2

    def masks(self):
        """Their labels tell nothing about the tracks."""
        masks, rng = np.zeros((self.frames, *self.shape), np.uint16), np.random.default_rng(1)
        labels = 1 + rng.permutation(len(self.rows))
        for (row, squared), label in zip(self._squares(), labels, strict=True):
            masks[row.frame][squared <= row.radius**2] = label
        return masks

    def _exposed(self, photons):
        light = np.reshape(self.light, (-1, 1, 1))
        return (100 + np.random.default_rng(2).poisson(light * (30 + photons))).astype(np.uint16)

    def nuclei(self):
        return self._exposed(ndimage.gaussian_filter(200.0 * (self.masks() > 0), 0.9, axes=(1, 2)))

    def spots(self):
        photons = np.zeros((self.frames, *self.shape))
        for row, squared in self._squares():
            photons[row.frame] += 300 * np.exp(-squared / (2 * 1.4**2))
        return self._exposed(photons)

    def given_to(self, tracker):
        """The arguments of `jointtrack.track`."""
        name, form = tracker.split("-")
        if form == "masks":
            return {"movie": None, "masks": self.masks(), "axes": "TYX", "tracker": name}
        if form == "table":
            return {"movie": self.rows[["frame", "y", "x"]], "tracker": name}
        return {
            "movie": self.spots() if name == "particles" else self.nuclei(),
            "axes": "TYX",
            "tracker": name,
        }

    def tracked(self, tracker, **options):
        return jointtrack.track(**self.given_to(tracker) | options)

    def errors(self, result, near=3.0):
        """What is false, missed or wrongly linked, in words. Debris may be found or not."""
        found, rows = result.table[~result.table["interpolated"]], self.rows
        pairs = found.reset_index().merge(rows, on="frame", suffixes=("", "_true"))
        pairs["apart"] = np.hypot(pairs["y"] - pairs["y_true"], pairs["x"] - pairs["x_true"])
        pairs = pairs[pairs["apart"] < near + 10 * (pairs["track"] == 0)].sort_values("apart")
        pairs = pairs.drop_duplicates("index").sort_values("index")
        real, cells = pairs[pairs["track"] > 0], rows[rows["track"] > 0]
        wrong = [f"false in {t}" for t in found.drop(pairs["index"])["frame"]]
        ours, theirs = _links(real, "track_id", "parent_id"), _links(cells, "track", "mother")
        missed = set(zip(cells["track"], cells["frame"], strict=True))
        missed -= set(zip(real["track"], real["frame"], strict=True))
        mothers = found["parent_id"][found["parent_id"] > 0].nunique()
        wrong += [f"{mothers} divisions"] * (mothers != cells["mother"][cells["mother"] > 0].nunique())
        kinds = {"missed": missed, "false link": ours - theirs, "missed link": theirs - ours}
        return wrong + [f"{kind} {item}" for kind, items in kinds.items() for item in sorted(items)]


def _links(rows, track, parent):
    """Pairs of (true track, frame), along the tracks and divisions that these columns name."""
    last, links = {}, set()
    for own, mother, *node in (
        rows.sort_values("frame")[[track, parent, "track", "frame"]].to_numpy().tolist()
    ):
        if before := last.get(own, last.get(mother)):
            links.add((before, tuple(node)))
        last[own] = tuple(node)
    return links


@pytest.fixture(scope="session")
def wandering():
    return Scene.wandering


@pytest.fixture(params=TRACKERS)
def tracker(request):
    return request.param


@pytest.fixture(params=CELL_TRACKERS)
def cell_tracker(request):
    return request.param


class _Lasting(Highs):
    def __exit__(self, *_):
        pass


@pytest.fixture(scope="package", autouse=True)
def one_solver():
    """Starting its process takes longer than tracking these scenes."""
    with pytest.MonkeyPatch.context() as patch:
        solver = _Lasting()
        patch.setattr(conservation, "Highs", lambda: solver)
        yield
        solver.stop()
