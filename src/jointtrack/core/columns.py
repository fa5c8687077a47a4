"""Tables that are kept as one array for each column."""

from collections.abc import Iterable
from typing import Self

import numpy as np


class Columns:
    """For a dataclass whose fields are all arrays with the same rows."""

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
