"""The paper's parameters. conf/tracker/conservation.yaml says what each means."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le
from pydantic import TypeAdapter

from jointtrack.core.errors import InputError
from jointtrack.core.geometry import ball_diameter
from jointtrack.core.limits import Positive, Share

Length = Annotated[float, Ge(0), Le(1e9)]
Weight = Annotated[float, Ge(0), Le(1000)]
MOST_CELLS = 12

# What nothing else sets: numbers, lengths in cell diameters, and sizes in typical cells.
DEFAULTS = {"max_count": 5, "d_crop": 0, "w_det": 1, "w_tr": 1, "w_div": 1, "w_app": 4, "w_van": 7}
_LENGTHS = {"alpha": 1.0, "d_max": 3.0, "d_border": 1.0, "r_dilate": 0.0}
_SIZES = {"s_min": 0.03, "s_max": math.inf}


@dataclass(frozen=True)
class Parameters:
    """In pixels along x, or pixel counts. None leaves a value to the model, and then to the cells' size."""

    threshold: Share | None
    s_min: Length | None
    s_max: Positive | None
    max_count: Annotated[int, Ge(1), Le(MOST_CELLS)] | None
    alpha: Positive | None
    d_max: Positive | None
    d_border: Length | None
    d_crop: Length | None
    r_dilate: Annotated[float, Ge(0), Le(100)] | None
    w_det: Weight | None
    w_tr: Weight | None
    w_div: Weight | None
    w_app: Weight | None
    w_van: Weight | None

    @staticmethod
    def checked(given: Mapping[str, Any]) -> "Parameters":
        return TypeAdapter(Parameters).validate_python(
            dict.fromkeys(Parameters.__annotations__) | dict(given)
        )

    def given(self) -> dict[str, Any]:
        values = asdict(self)
        return {name: values[name] for name in Parameters.__annotations__ if values[name] is not None}


@dataclass(frozen=True)
class TrackerSettings(Parameters):
    name: Literal["conservation"]
    refine: bool
    gap: Annotated[float, Ge(0), Le(1)]
    seconds: Length


def settled(given: Mapping[str, Any], diameter: float, spacing: tuple[float, ...]) -> SimpleNamespace:
    """Every one of `Parameters`, for cells of a size."""
    pixels = float(diameter / ball_diameter(math.prod(spacing), len(spacing))) ** len(spacing)
    lengths = {name: share * diameter for name, share in _LENGTHS.items()}
    sizes = {name: share * pixels for name, share in _SIZES.items()}
    values = SimpleNamespace(**{**DEFAULTS, **lengths, **sizes, **given})
    if values.s_min > values.s_max:
        raise InputError(f"tracker.s_max={values.s_max:g} is below s_min={values.s_min:g}. Raise it.")
    return values


def magnified(given: Mapping[str, Any], zoom: float, ndim: int) -> dict[str, Any]:
    """The same parameters for cells that look `zoom` times as wide."""
    factors = dict.fromkeys([*_LENGTHS, "d_crop"], zoom) | dict.fromkeys(_SIZES, zoom**ndim)
    return {name: value * factors.get(name, 1) for name, value in given.items()}
