"""Pixel size and frame interval, and how ImageJ and OME state them."""

import math
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np

MICROMETRES = {
    **dict.fromkeys(("µm", "μm", "\\u00b5m", "um", "micron", "microns", "micrometer"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6},
    **{"nanometer": 1e-3, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6},
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
}


@dataclass(frozen=True)
class Calibration:
    """The size of a pixel in µm and the time between frames in s, each None if the file does not say."""

    z: float | None = None
    y: float | None = None
    x: float | None = None
    interval: float | None = None


def from_imagej(metadata: dict[str, Any], resolution: tuple[float, float]) -> Calibration:
    unit = metadata.get("unit")
    x, y = (1 / pixels if pixels else None for pixels in resolution)
    return Calibration(
        convert(metadata.get("spacing", 1), metadata.get("zunit", unit), MICROMETRES),
        convert(y, metadata.get("yunit", unit), MICROMETRES),
        convert(x, unit, MICROMETRES),
        convert(metadata.get("finterval"), metadata.get("tunit", "s"), SECONDS),
    )


def from_ome(pixels: ElementTree.Element) -> Calibration:
    z, y, x = (
        convert(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"), MICROMETRES)
        for axis in "ZYX"
    )
    interval = convert(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"), SECONDS)
    return Calibration(z, y, x, interval or _median_interval(pixels))


def _median_interval(pixels: ElementTree.Element) -> float | None:
    planes = pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    if len(planes) < 2:
        return None
    times = sorted(float(plane.attrib["DeltaT"]) for plane in planes)
    return convert(np.median(np.diff(times)), planes[0].get("DeltaTUnit", "s"), SECONDS)


def convert(value: Any, unit: str | None, factors: dict[str, float]) -> float | None:
    try:
        converted = float(value) * factors[str(unit).lower()]
    except (KeyError, TypeError, ValueError):
        return None
    return converted if 0 < converted < math.inf else None
