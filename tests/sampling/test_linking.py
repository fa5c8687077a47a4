import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary

from jointtrack.sampling.kernel import inlined, jitable


@inlined
def _twice(value):
    return value + value


@jitable
def _four_times(values, index):
    values[index] = _twice(_twice(values[index]))


def test_helpers_get_no_machine_code_of_their_own(monkeypatch):
    built, build = [], JITCodeLibrary._finalize_specific
    monkeypatch.setattr(
        JITCodeLibrary, "_finalize_specific", lambda lib: built.append(lib.name) or build(lib)
    )

    @numba.njit
    def caller(values):
        _four_times(values, 1)

    caller(values := np.array([1, 2]))

    assert values.tolist() == [1, 8]
    assert any("caller" in name for name in built) and not {"_twice", "_four_times"} & set(built)
