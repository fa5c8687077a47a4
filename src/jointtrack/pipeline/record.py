"""What run.json says about a run."""

import logging
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import Any

from jointtrack.core.progress import bar

log = logging.getLogger(__name__)


class Recorder:
    """Times the stages of a run."""

    def __init__(self, quiet: bool = False) -> None:
        self.level = logging.DEBUG if quiet else logging.INFO
        self.seconds: dict[str, float] = {}
        self.notes: dict[str, Any] = {}  # further entries of the record

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        with bar(name) if self.level == logging.INFO else nullcontext():
            yield
        elapsed = time.monotonic() - start
        self.seconds[name] = self.seconds.get(name, 0) + elapsed
        log.log(self.level, "%s: %.1f s", name, elapsed)

    def record(self) -> dict[str, Any]:
        versions = {name: version(name) for name in ("jointtrack", "torch", "numba", "numpy", "scipy")}
        seconds = {**self.seconds, "total": sum(self.seconds.values())}
        return {
            "versions": {"python": platform.python_version(), **versions},
            "seconds": {name: round(value, 3) for name, value in seconds.items()},
            "peak_memory_mb": _peak_memory_mb(),
            **self.notes,
        }


def _peak_memory_mb() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    per_mb = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // per_mb
