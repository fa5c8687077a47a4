"""Progress bars with the time left. They show only on a terminal, and vanish when the work is done."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")

_REFRESHES = 4  # per second
_lock = threading.Lock()


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a bar. `total` is their number, where they have no length."""
    count = len(items) if isinstance(items, Sized) else total
    with bar(label) as show:
        for done, item in enumerate(items, 1):
            yield item
            if count:
                show(done / count)


@contextmanager
def bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share of the work that is done, from 0 to 1. Bars may be nested."""
    if not _on_terminal():
        yield lambda share: None
        return
    with _lock:
        display = _display(getattr(sys.stderr, "rich_proxied_file", sys.stderr))  # rich wraps it meanwhile
        task = display.add_task(label, total=None, left="")  # it pulses until a share is known
        display.start()
    started = time.monotonic()

    def show(share: float) -> None:
        # rich's own estimate needs two steps and forgets after 30 s, but a step may be a whole movie.
        if share > 0:
            left = timedelta(seconds=round((time.monotonic() - started) * (1 - share) / share))
            display.update(task, completed=share, total=1, left=f"{left} left")

    try:
        yield show
    finally:
        with _lock:
            display.remove_task(task)
            if not display.tasks:
                display.stop()


@contextmanager
def watching(label: str, share: Callable[[], float]) -> Iterator[None]:
    """A bar that asks for the share itself, for work that has no loop here, such as a span of time."""
    over = threading.Event()

    def watch(show: Callable[[float], None]) -> None:
        while _on_terminal() and not over.wait(1 / _REFRESHES):
            show(share())

    with bar(label) as show:
        watcher = threading.Thread(target=watch, args=(show,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()


def _on_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


@cache
def _display(terminal: Any) -> Any:
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),  # a label may be a file's name
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[left]}"),
        console=Console(file=terminal, soft_wrap=True),
        transient=True,
        refresh_per_second=_REFRESHES,
        redirect_stdout=sys.stdout.isatty(),  # what is printed meanwhile goes above the bars
    )
