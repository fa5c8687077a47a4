"""Label images as runs of equal pixels along x. Work on them grows with outlines, not with the field."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jointtrack.core.groups import expand
from jointtrack.sampling.kernel import Kernel, Launcher

# Rows count through the whole movie.
RUN = np.dtype([("row", "i4"), ("start", "i4"), ("stop", "i4"), ("label", "i4")], align=True)


def as_volumes(movie: np.ndarray) -> np.ndarray:
    """A view with axes (frame, z, y, x)."""
    return movie.reshape(len(movie), -1, *movie.shape[-2:])


def as_rows(movie: np.ndarray) -> np.ndarray:
    return movie.reshape(-1, movie.shape[-1])


@Kernel
def find_runs(row: int, image: Any, cursor: Any, runs: Any) -> None:
    line = image[row]
    if len(runs) == 0:  # counting has a loop of its own, which the compiler can vectorise
        count = np.int32(line[0] != 0)
        for x in range(len(line) - 1):
            count += np.int32((line[x + 1] != line[x]) & (line[x + 1] != 0))
        cursor[row] = count
        return
    at, label = cursor[row] - 1, line[0] - line[0]
    for x in range(len(line)):
        if line[x] != label:
            if label != 0:
                runs[at].stop = x
            label = line[x]
            if label != 0:
                at += 1
                run = runs[at]
                run.row, run.start, run.stop, run.label = row, x, len(line), label


@Kernel
def paint_run(index: int, runs: Any, values: Any, image: Any) -> None:
    run = runs[index]
    line, value = image[run.row][run.start : run.stop], values[run.label]
    for x in range(len(line)):
        line[x] = value


@dataclass(frozen=True)
class Runs:
    """`RUN` records in raster order, without the background, of a movie of `shape` (frame, z, y, x)."""

    table: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, labels: np.ndarray, launcher: Launcher) -> "Runs":
        return cls.of_sent(launcher.put(as_volumes(labels)), launcher)

    @classmethod
    def of_sent(cls, labels: Any, launcher: Launcher) -> "Runs":
        """Of volumes that are on the device."""
        rows = as_rows(labels)
        return cls(launcher.collect(find_runs, len(rows), RUN, rows), tuple(labels.shape))

    @classmethod
    def joined(cls, parts: list["Runs"]) -> "Runs":
        """One movie after another."""
        table, frames = np.concatenate([part.table for part in parts]), 0
        for own, part in zip(_sections(table, parts), parts, strict=True):
            own["row"] += frames * part.rows_per_frame
            frames += part.shape[0]
        return cls(table, (frames, *parts[0].shape[1:]))

    @classmethod
    def counted_on(cls, parts: list["Runs"]) -> "Runs":
        """`joined`, with each part's labels following on the last one's."""
        runs, earlier = cls.joined(parts), 0
        for own in _sections(runs.table, parts):
            own["label"] += earlier
            earlier = own["label"].max(initial=earlier)
        return runs

    @property
    def rows_per_frame(self) -> int:
        return self.shape[1] * self.shape[2]

    @cached_property
    def row_starts(self) -> np.ndarray:
        """Where each row's runs begin in the table, and its length."""
        counts = np.bincount(self.table["row"], minlength=self.shape[0] * self.rows_per_frame)
        return np.append(0, counts.cumsum())

    @property
    def frame_starts(self) -> np.ndarray:
        return self.row_starts[:: self.rows_per_frame]

    def frames(self, start: int, stop: int) -> "Runs":
        table = self.table[self.frame_starts[start] : self.frame_starts[stop]].copy()
        table["row"] -= start * self.rows_per_frame
        return Runs(table, (int(stop - start), *self.shape[1:]))

    def with_labels(self, labels: np.ndarray) -> "Runs":
        """A new label for each run; 0 leaves it out."""
        table = self.table.copy()
        table["label"] = labels
        return replace(self, table=table if labels.all() else table.compress(labels != 0))

    def relabelled(self, values: np.ndarray) -> "Runs":
        return self.with_labels(values.take(self.table["label"]))

    def numbered(self) -> tuple["Runs", np.ndarray]:
        """Each frame's labels count on from the last one's. Also returns what they were."""
        labels, old, count = self.table["label"].astype(np.uint32), [], 1
        for frame in np.split(labels, self.frame_starts[1:-1]):
            ordered = np.sort(frame)
            old.append(ordered[np.diff(ordered, prepend=np.uint32(0)) > 0])
            frame[:] = old[-1].searchsorted(frame) + count
            count += len(old[-1])
        return self.with_labels(labels), np.concatenate(old)

    def numbered_by_place(self) -> tuple["Runs", np.ndarray]:
        """`numbered` in the order of the objects' first pixels, so that their own labels decide nothing."""
        runs, old = self.numbered()
        first = np.full(len(old) + 1, len(runs.table))
        np.minimum.at(first, runs.table["label"], np.arange(len(runs.table)))
        order = np.argsort(first[1:])
        return runs.relabelled(np.append(0, np.argsort(order) + 1)), old[order]

    def paint(self, values: np.ndarray, launcher: Launcher) -> np.ndarray:
        """Images of `values[label]`, with 0 for the background."""
        image = launcher.put(as_rows(np.zeros(self.shape, values.dtype)))
        launcher.run(paint_run, len(self.table), launcher.put(self.table), launcher.put(values), image)
        return launcher.get(image).reshape(self.shape)

    # A pixel is named by its flat index in the movie.

    @cached_property
    def _first_pixels(self) -> np.ndarray:
        return self.table["row"].astype(np.int64) * self.shape[-1] + self.table["start"]

    def pixels(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For all pixels of the runs with these indices: the index into `which`, and the pixel."""
        run, along = expand(self.table["stop"][which] - self.table["start"][which])
        return run, self._first_pixels[which][run] + along

    def _holding(self, pixels: np.ndarray) -> np.ndarray:
        """The run of each pixel, or -1."""
        run = np.searchsorted(self._first_pixels, pixels, side="right") - 1
        if not len(self.table):
            return run
        (row, x), last = np.divmod(pixels, self.shape[-1]), self.table.take(run)
        return np.where((last["row"] == row) & (x < last["stop"]), run, -1)

    def at(self, pixels: np.ndarray) -> np.ndarray:
        run, labels = self._holding(pixels), np.zeros(np.shape(pixels), np.int64)
        labels[run >= 0] = self.table["label"][run[run >= 0]]
        return labels

    def overwritten(self, pixels: np.ndarray, labels: np.ndarray) -> "Runs":
        """With new labels, none of them 0, for some pixels."""
        touched = np.setdiff1d(self._holding(pixels), [-1])
        run, old = self.pixels(touched)
        pixels, first = np.unique(np.append(pixels, old), return_index=True)
        labels = np.append(labels, self.table["label"][touched][run])[first]
        row, x = np.divmod(pixels, self.shape[-1])
        starts = np.flatnonzero((np.diff(pixels, prepend=-2) > 1) | np.diff(labels, prepend=0) | (x == 0))
        stops = x[starts] + np.diff(starts, append=len(pixels))
        new = np.rec.fromarrays([row[starts], x[starts], stops, labels[starts]], dtype=RUN)
        places = np.searchsorted(np.delete(self._first_pixels, touched), pixels[starts])
        plain = np.dtype((np.void, RUN.itemsize))  # NumPy copies records field by field
        table = np.insert(np.delete(self.table.view(plain), touched), places, new.view(plain, np.ndarray))
        return replace(self, table=table.view(RUN))


def _sections(table: np.ndarray, parts: list[Runs]) -> list[np.ndarray]:
    """Views of the parts in their joined table."""
    return np.split(table, np.cumsum([len(part.table) for part in parts[:-1]]))
