"""Measurements as columns, with their unit in the name."""

import math
from dataclasses import dataclass
from typing import Any

_SECONDS = {"s": 1, "min": 60}


@dataclass(frozen=True)
class Units:
    """Each method gives columns by name: in pixels and frames, and then in physical units if they are known.

    Attributes:
        spacing: Of the reported coordinates along each axis, in units of that along x.
        size: Of that unit, in µm, if known.
        interval: Between frames, in s, if known.
        name: Of the coordinates' unit: `pixel`, unless a table has its own and no pixel size is given.
        clock: The unit of time in speeds and durations.
    """

    spacing: tuple[float, ...]
    size: float | None
    interval: float | None
    name: str = "pixel"
    clock: str = "s"

    @classmethod
    def of_cells(cls, ndim: int, pixel_size: tuple[float, ...] | None, interval: float | None) -> "Units":
        if pixel_size is None:
            return cls((1.0,) * ndim, None, interval, clock="min")
        return cls(tuple(size / pixel_size[-1] for size in pixel_size), pixel_size[-1], interval, clock="min")

    @property
    def axes(self) -> str:
        return "zyx"[-len(self.spacing) :]

    def extent(self, pixels: Any) -> dict[str, Any]:
        ndim = len(self.spacing)
        name = "area" if ndim == 2 else "volume"
        columns = {f"{name}_px": pixels}
        if self.size:
            columns[f"{name}_um{ndim}"] = pixels * (math.prod(self.spacing) * self.size**ndim)
        return columns

    def length(self, name: str, values: Any) -> dict[str, Any]:
        columns = {f"{name}_px": values} if self.name == "pixel" else {}
        if self.size:
            columns[f"{name}_um"] = values * self.size
        return columns

    def duration(self, name: str, frames: Any) -> dict[str, Any]:
        columns = {f"{name}_frames": frames}
        if self.interval:
            columns[f"{name}_{self.clock}"] = frames * (self.interval / _SECONDS[self.clock])
        return columns

    def speed(self, steps: Any) -> dict[str, Any]:
        columns = {"speed_px_per_frame": steps} if self.name == "pixel" else {}
        clock, time = (self.clock, self.interval / _SECONDS[self.clock]) if self.interval else ("frame", 1)
        return columns | {
            f"speed_{'um' if self.size else 'px'}_per_{clock}": steps * ((self.size or 1) / time)
        }

    def time(self, frame: Any) -> dict[str, Any]:
        return {"time_s": frame * float(self.interval)} if self.interval else {}
