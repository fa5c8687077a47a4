"""What the front ends print."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from jointtrack.core.errors import InputError


def report(error: object) -> None:
    print("error:", *str(error).split(), file=sys.stderr)


class _Printer(logging.Handler):
    """Looks up stdout for each line, since progress bars replace it while they show."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), flush=True)


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        report(error)
        sys.exit(2)


@contextmanager
def console() -> Iterator[None]:
    """Show progress, and end with one line on bad input."""
    log, handler = logging.getLogger("jointtrack"), _Printer()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False  # Hydra would print each line again
    try:
        with exit_on_bad_input():
            yield
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def print_scores(scores: Mapping[str, float]) -> None:
    width = max([8, *map(len, scores)])
    for name, value in scores.items():
        print(f"{name:{width}} {value:{'.10g' if name.startswith('AOGM') else '.4f'}}")
