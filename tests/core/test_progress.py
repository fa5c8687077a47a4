import io
import sys
import threading

import pytest

from jointtrack.core.progress import bar, progress, watching
from jointtrack.core.threads import map_threads


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_nothing_is_printed_off_a_terminal(capfd):
    assert map_threads(abs, [-1, 2], "network") == list(progress([1, 2], "write")) == [1, 2]
    assert capfd.readouterr() == ("", "")


def test_terminal_shows_nested_bars_and_gets_its_cursor_back_after_an_error(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())

    with pytest.raises(ZeroDivisionError):
        for number in progress([1, 0], "[b]movies"):
            with bar("network") as show:
                print("piped")
                show(1 / number)

    shown = terminal.getvalue()
    assert "[b]movies" in shown and "network" in shown and "50%" in shown and " left" in shown
    assert shown.rfind("\x1b[?25h") > shown.rfind("\x1b[?25l")
    assert capsys.readouterr().out == "piped\n" * 2


def test_watching_bar_asks_for_its_share(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    asked = threading.Event()

    with watching("training", lambda: asked.set() or 0.5):
        assert asked.wait(60)
