"""From floods that overlap to disjoint pieces, of which each candidate is a union."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from jointtrack.core.groups import expand
from jointtrack.detect.candidates import incidence


@dataclass(frozen=True)
class Shells:
    """A candidate's shell is what its flood has gained since the candidate before.

    Attributes:
        pixel, shell: Each pixel of each shell.
        ends: The `STEP` record with which each candidate ends.
    """

    pixel: np.ndarray
    shell: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, steps: np.ndarray, ends: np.ndarray) -> "Shells":
        """Of the candidates that end at these rising indices into the steps."""
        shell = np.searchsorted(ends, np.arange(len(steps)))
        is_held = np.append(steps["flood"][ends], -1)[shell] == steps["flood"]
        return cls(steps["pixel"][is_held].astype(np.int64), shell[is_held], steps[ends])

    def groups(self, apart: np.ndarray | int = 0) -> tuple[np.ndarray, np.ndarray]:
        """A number from 0 for each entry's pixel, and the first entry of each number.

        Pixels share a number if they lie in the same shells and agree in `apart`, which is given by entry.
        """
        _, first, same = np.unique(self.pixel, return_index=True, return_inverse=True)
        keys = np.broadcast_to(apart, self.pixel.shape)[first].astype(np.int64)
        np.add.at(keys, same, np.random.default_rng(0).integers(2**62, size=len(self.ends))[self.shell])
        _, example, group = np.unique(keys, return_index=True, return_inverse=True)
        return group[same], first[example]

    def members(self, piece: np.ndarray, pieces: int) -> sparse.csr_array:
        """Candidates × pieces, given the piece of each entry."""
        count, flood = len(self.ends), self.ends["flood"]
        candidate, back = expand(np.arange(count) - np.searchsorted(flood, flood) + 1)
        inner = incidence(candidate, candidate - back, (count, count))
        return inner @ incidence(self.shell, piece, (count, pieces))
