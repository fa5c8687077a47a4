"""Frames and their masks, made small enough for a page."""

import base64
import io
import json
import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from jointtrack.analysis.report.packing import pack
from jointtrack.core.frames import Frames, LazyArray, stretches
from jointtrack.core.progress import progress
from jointtrack.core.threads import map_threads

_BYTES, _PIXELS, _SIDE = 24e6, 250e6, 2048  # the most that the player's frames take
_PROBES = 5  # frames from which the contrast and the bytes are judged
_QUALITY = 60


@dataclass(frozen=True)
class Footage:
    """Both have shape (time, [z], y, x), and either may be missing. A volume shows its maximum along z."""

    images: Frames | None
    masks: Frames | None

    @property
    def shape(self) -> tuple[int, ...]:
        """With no axes if there is nothing to show."""
        return next((stack.shape for stack in (self.images, self.masks) if stack is not None), ())

    def cropped(self, box: tuple[slice, ...]) -> "Footage":
        images, masks = (
            None if stack is None else _cropped(stack, box) for stack in (self.images, self.masks)
        )
        return replace(self, images=images, masks=masks)

    def pictures(self, frames: np.ndarray, side: int = _SIDE) -> list[dict[str, Any]]:
        """These frames at one contrast, shrunk by the least whole `step` that keeps them within limits."""
        if not self.shape:
            return [{} for _ in frames]
        probes = np.unique(frames[np.linspace(0, len(frames) - 1, _PROBES).astype(int)])
        probed, size = self._held(probes), self.shape[-2:]
        levels = probed._levels()
        step = math.ceil(max(max(size) / side, math.sqrt(math.prod(size) * len(frames) / _PIXELS)))
        while len(probes) < len(frames) and step < max(size):
            tried = json.dumps(probed._pictures(levels, step))
            if len(tried) * len(frames) / len(probes) <= _BYTES:
                break
            step += 1
        parts = progress(stretches((len(frames), *self.shape[1:])), "report")
        return [picture for part in parts for picture in self._held(frames[part])._pictures(levels, step)]

    def _held(self, frames: np.ndarray) -> "Footage":
        return Footage(*(None if stack is None else stack[frames] for stack in (self.images, self.masks)))

    def _pictures(self, levels: tuple[float, float], step: int) -> list[dict[str, Any]]:
        return map_threads(lambda frame: self._picture(frame, levels, step), range(self.shape[0]))

    def _levels(self) -> tuple[float, float]:
        if self.images is None:
            return 0, 1
        stride = math.ceil(max(self.shape[-2:]) / 256)
        sample = np.array([_flat(image[..., ::stride, ::stride]) for image in self.images], np.float32)
        low, high = np.quantile(sample, (0.001, 0.999)).tolist()
        return low, max(high, low + (float(sample.max()) - low) / 2)  # few cells fill less than a thousandth

    def _picture(self, frame: int, levels: tuple[float, float], step: int) -> dict[str, Any]:
        height, width = (math.ceil(length / step) for length in self.shape[-2:])
        picture: dict[str, Any] = {"step": step, "width": width, "height": height}
        if self.images is not None:
            picture["image"] = _jpeg(_flat(self.images[frame]), *levels, step)
        if self.masks is not None:
            rows, columns = (np.arange(step // 2, n + step // 2, step) for n in self.shape[-2:])
            mask = _flat(self.masks[frame].take(rows, axis=-2, mode="clip"))
            picture |= _runs(mask.take(columns, axis=-1, mode="clip") if step > 1 else mask)
        return picture


def _cropped(stack: Frames, box: tuple[slice, ...]) -> LazyArray:
    shape = [len(range(length)[side]) for length, side in zip(stack.shape[1:], box, strict=True)]
    return LazyArray(
        (len(stack), *shape),
        stack.dtype,
        cache(lambda part: stack[part.start : part.stop : part.step, *box].copy()),
    )


def _flat(frame: np.ndarray) -> np.ndarray:
    return frame.max(axis=0) if frame.ndim == 3 else frame


def _jpeg(image: np.ndarray, low: float, high: float, step: int) -> str:
    grey = np.subtract(image, low, dtype=np.float32)
    grey *= 255 / (high - low or 1)
    shown = Image.fromarray(grey.clip(0, 255, out=grey).astype(np.uint8)).reduce(step)
    shown.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return base64.b64encode(file.getvalue()).decode()


def _runs(mask: np.ndarray) -> dict[str, Any]:
    is_start = np.ones(mask.shape, bool)
    np.not_equal(mask[:, 1:], mask[:, :-1], out=is_start[:, 1:])
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=mask.size).astype(np.uint16)
    return {"lengths": pack(lengths), "labels": pack(mask.ravel()[starts].astype(np.uint32))}
