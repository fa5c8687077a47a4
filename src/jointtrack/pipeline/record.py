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


class _Listener(logging.Handler):
    """Keeps each of the package's warnings once, while they still go where they would have gone."""

    def __init__(self, heard: list[str]) -> None:
        super().__init__(logging.WARNING)
        self.heard, self.logger = heard, logging.getLogger("jointtrack")

    def __enter__(self) -> None:
        self.logger.addHandler(self)

    def __exit__(self, *_: object) -> None:
        self.logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self.heard:
            self.heard.append(record.getMessage())
        # Python prints a warning by itself only if there is no handler at all.
        handlers = [*self.logger.handlers, *logging.root.handlers]
        if logging.lastResort and handlers[0] is self and all(isinstance(h, _Listener) for h in handlers):
            logging.lastResort.handle(record)


class Recorder:
    """Times the stages of a run, and keeps the warnings given in them."""

    def __init__(self, quiet: bool = False) -> None:
        self.level = logging.DEBUG if quiet else logging.INFO
        self.seconds: dict[str, float] = {}
        self.warnings: list[str] = []
        self.notes: dict[str, Any] = {}  # further entries of the record

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        with _Listener(self.warnings), bar(name) if self.level == logging.INFO else nullcontext():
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
            "warnings": self.warnings,
            **self.notes,
        }


def _peak_memory_mb() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    per_mb = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // per_mb
