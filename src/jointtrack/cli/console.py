"""What the front ends print."""

import atexit
import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from jointtrack.core.errors import InputError

_NO_MEMORY = ("can't allocate memory", "out of memory")  # as PyTorch says it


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
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY)):
            raise
        report(f"The memory is too small for this input and these settings. {str(error)[:200]}")
        sys.exit(2)


@contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """An import or compiled code that is interrupted may raise an error of any kind."""
    heard = []

    def note(*_: object) -> None:
        heard.append(True)
        raise KeyboardInterrupt

    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler  # a background job ignores it
    if is_usual:
        signal.signal(signal.SIGINT, note)
    try:
        yield
    except BaseException as error:
        if not (heard or isinstance(error, KeyboardInterrupt)):
            raise
        report("Interrupted. Whatever was whole before is unchanged.")
        sys.exit(128 + signal.SIGINT)
    finally:
        if is_usual:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _quiet_log_writer() -> Iterator[None]:
    """On a full disk, TensorBoard's thread prints a traceback before it hands the error to its caller."""
    usual = threading.excepthook

    def report_others(failure: threading.ExceptHookArgs) -> None:
        if not type(failure.thread).__module__.startswith("tensorboard."):
            usual(failure)

    threading.excepthook = report_others
    try:
        yield
    finally:
        threading.excepthook = usual


@contextmanager
def console() -> Iterator[None]:
    """Show progress, and end with one line on bad input or Ctrl-C."""
    log, handler = logging.getLogger("jointtrack"), _Printer()
    atexit.register(gc.freeze)  # or Python spends a second on freeing what the system is about to take back
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False  # Hydra would print each line again
    try:
        with exit_on_bad_input(), _exit_on_interrupt(), _quiet_log_writer():
            yield
    finally:
        log.removeHandler(handler)
        log.propagate = True


def print_scores(scores: Mapping[str, float]) -> None:
    width = max([8, *map(len, scores)])
    for name, value in scores.items():
        print(f"{name:{width}} {value:{'.10g' if name.startswith('AOGM') else '.4f'}}")
