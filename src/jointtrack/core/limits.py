"""The ranges that options must lie in."""

from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Lt

Positive = Annotated[float, Gt(0), Le(1e9)]
Share = Annotated[float, Gt(0), Lt(1)]
Count = Annotated[int, Ge(0)]
AtLeastOne = Annotated[int, Ge(1)]
Gap = Annotated[int, Ge(0), Le(50)]
Device = Literal["auto", "cpu", "cuda"]
