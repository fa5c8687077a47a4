"""HiGHS in a process of its own, which `highs.py` starts as a script. It imports nothing of jointtrack.

Requests come on stdin, and answers `(values, bound, state)` go to stdout. Nobody else sees them.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import highspy
import numpy as np


def _solve(request: dict[str, Any], send: Callable[[Any, float, str], None]) -> None:
    solver, start, columns = highspy.Highs(), request["start"], len(request["cost"])
    for name, value in {"output_flag": False, "threads": 1, **request["options"]}.items():
        solver.setOptionValue(name, value)
    rows, (starts, indices, entries) = len(request["low"]), request["matrix"]
    solver.passModel(
        *(columns, rows, len(entries), int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize)),
        *(request["offset"], request["cost"], np.zeros(columns), request["upper"]),
        *(request["low"], request["high"], starts, indices, entries),
        np.full(columns, start is not None, np.int32),
    )
    if start is not None:
        solver.setSolution(columns, np.arange(columns, dtype=np.int32), start)
        solver.cbMipImprovingSolution.subscribe(
            lambda event: send(np.array(event.data_out.mip_solution), event.data_out.mip_dual_bound, "busy")
        )
    solver.run()
    status, info, solution = solver.getModelStatus(), solver.getInfo(), solver.getSolution()
    values, bound = np.array(solution.col_value) if solution.value_valid else None, -np.inf
    if start is not None and status in (status.kOptimal, status.kTimeLimit):
        bound = info.mip_dual_bound
    elif status == status.kOptimal:
        bound = info.objective_function_value
    send(values, bound, "late" if status == status.kTimeLimit else "done")


def _listen(requests: SimpleQueue) -> None:
    """Reads on while HiGHS works, so that this process ends with its parent."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    answers, requests = os.fdopen(os.dup(1), "wb"), SimpleQueue[dict[str, Any]]()
    os.dup2(2, 1)  # whatever HiGHS prints must not pass for an answer

    def send(values: Any, bound: float, state: str) -> None:
        pickle.dump((values, bound, state), answers)
        answers.flush()

    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        _solve(requests.get(), send)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # such as a lack of memory; the parent goes on with what it has
        print(f"HiGHS failed: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)
