"""Stacks of frames that are too long to hold, and are read or made only when they are asked for."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

MOST_HELD = 2**27  # pixels
_LONGEST_STRIDE = 8  # some sources give the frames between too

Frames = Any  # a NumPy array, or a `LazyArray`


def is_long(shape: Sequence[int]) -> bool:
    return math.prod(shape) > MOST_HELD


def stretches(shape: Sequence[int], share: float = 1 / 8) -> list[slice]:
    """Runs of frames that cover a movie, each with at most a share of MOST_HELD."""
    step = max(int(share * MOST_HELD) // max(math.prod(shape[1:]), 1), 1)
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def held_if_short(frames: Frames) -> Frames:
    return frames if is_long(frames.shape) else np.asarray(frames)


@dataclass(frozen=True, eq=False)
class LazyArray(NDArrayOperatorsMixin):
    """Indexed like a NumPy array, and pickled as one. `load` gives a rising range along the first axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[range], np.ndarray]

    @classmethod
    def spliced(cls, parts: Sequence[tuple[Frames, range]]) -> "LazyArray":
        """A run of frames from each of several stacks, one after another."""
        starts, (first, _) = np.cumsum([0, *(len(run) for _, run in parts)]).tolist(), parts[0]

        def load(wanted: range) -> np.ndarray:
            taken = [
                stack[own.start : own.stop]
                for (stack, run), start in zip(parts, starts, strict=False)
                if (own := run[max(wanted.start - start, 0) : max(wanted.stop - start, 0)])
            ]
            return (taken[0] if len(taken) == 1 else np.concatenate(taken))[:: wanted.step]

        return cls((starts[-1], *first.shape[1:]), np.result_type(*(stack.dtype for stack, _ in parts)), load)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if first is None or first is ... or np.ndim(first) > 1:
            return self[:][key]
        frames, places = np.unique(np.arange(len(self))[first], return_inverse=True)
        if isinstance(first, slice):
            return self._taken(frames.tolist())[:: np.sign(first.step or 1), *rest]
        return self._taken(frames.tolist())[places if np.ndim(first) else 0, *rest]

    def _taken(self, frames: list[int]) -> np.ndarray:
        if not frames:
            return np.empty((0, *self.shape[1:]), self.dtype)
        step, *others = set(np.diff(frames).tolist()) or {1}
        if others or step > _LONGEST_STRIDE:
            return np.concatenate([self.load(range(frame, frame + 1)) for frame in frames])
        return self.load(range(frames[0], frames[-1] + 1, step))  # opening a file takes time

    def __iter__(self) -> Iterator[np.ndarray]:
        for stretch in stretches(self.shape):
            yield from self[stretch]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        held = (np.asarray(each) if isinstance(each, LazyArray) else each for each in inputs)
        return getattr(ufunc, method)(*held, **options)

    def __reduce__(self) -> tuple:
        return np.asarray, (self[:],)
