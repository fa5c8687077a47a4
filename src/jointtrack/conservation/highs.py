"""HiGHS, with a deadline that holds. It can overrun its own time limit, so it runs where it can be killed."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import PIPE
from typing import Any

import numpy as np

from jointtrack.conservation.program import Program

_WORKER = Path(__file__).with_name("worker.py")
_OWN_SHARE = 0.95  # of the time left, as HiGHS's own limit: it then has time to report its bound
_GLANCE = 0.2  # s; Windows notices Ctrl-C only between waits


class Highs:
    """A context manager. Its process starts with the first program and serves all that follow."""

    def __init__(self) -> None:
        self._process: Any = None

    def __enter__(self) -> "Highs":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._process is not None:
            process, self._process = self._process, None
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()
            process.stdout.close()

    def answers(
        self, program: Program, deadline: float, start: np.ndarray | None = None, slack: float = 0
    ) -> Iterator[tuple[np.ndarray | None, float]]:
        """Ever better values, or None, each with a lower bound on the objective.

        Args:
            deadline: On `time.monotonic`. Past it, `TimeoutError` is raised.
            start: Valid whole numbers to improve on. Without them, the linear relaxation is solved.
            slack: How far above the optimum's objective the search may stop.
        """
        options: dict[str, Any] = {
            "time_limit": _OWN_SHARE * _left(deadline),
            "mip_rel_gap": 0.0,
            "mip_abs_gap": slack,
        }
        options |= {"presolve": "off"} if start is None else {}  # it takes longer than it saves
        matrix = program.matrix.indptr.astype("i4"), program.matrix.indices.astype("i4"), program.matrix.data
        request = {**vars(program), "matrix": matrix, "start": start, "options": options}
        self._process = self._process or _started()
        inbox, state = SimpleQueue[Any](), "busy"
        threading.Thread(target=_converse, args=(self._process, request, inbox), daemon=True).start()
        try:
            while state == "busy":
                with suppress(Empty):
                    if (answer := inbox.get(timeout=min(_left(deadline), _GLANCE))) is None:
                        raise ChildProcessError("HiGHS ended without an answer.")
                    values, bound, state = answer
                    yield values, bound
        finally:
            if state == "busy":
                self.stop()
        if state == "late":
            raise TimeoutError


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _started() -> subprocess.Popen:
    # -P keeps this package's own modules from hiding those of the same name.
    command, found = (
        [sys.executable, "-P", str(_WORKER)],
        {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    # In a session of its own, the terminal's Ctrl-C does not reach it.
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=os.environ | found, start_new_session=True)


def _converse(process: Any, request: dict[str, Any], inbox: SimpleQueue) -> None:
    """Pipes block, so a thread uses them. None says that the process is gone."""
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        while (answer := pickle.load(process.stdout))[-1] == "busy":
            inbox.put(answer)
    except (OSError, EOFError, ValueError, pickle.UnpicklingError):
        answer = None
    inbox.put(answer)
