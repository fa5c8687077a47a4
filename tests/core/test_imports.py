import gc
import sys
import weakref

import pytest

from jointtrack.core.imports import importing


class Loop:
    def __init__(self):
        self.itself = self


def test_the_collector_pauses_and_loses_nothing_even_if_the_import_fails(monkeypatch):
    with pytest.raises(ImportError), importing():
        garbage, was_paused = weakref.ref(Loop()), not gc.isenabled()
        monkeypatch.setitem(sys.modules, "half_imported", sys)
        raise ImportError

    assert was_paused and gc.isenabled() and garbage() is not None
    gc.collect()
    assert garbage() is None


def test_garbage_stays_young_when_everything_was_imported_before():
    with importing():
        garbage = weakref.ref(Loop())

    gc.collect(1)
    assert garbage() is None
