"""Importing the large libraries."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """PyTorch and numba make a million lasting objects, which the collector would search again and again."""
    if not gc.isenabled() or gc.get_freeze_count():  # the program sees to the collector itself
        yield
        return
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
            gc.unfreeze()  # which leaves them in the oldest generation, unsearched
        gc.enable()
