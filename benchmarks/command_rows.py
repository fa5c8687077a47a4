"""The rows of commands.py. Each takes a folder of inputs and a free path, and returns the job to time.

Whatever a job imports counts as its start-up, so nothing heavy is imported here.
"""

import json
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import jointtrack

Row = Callable[[Path, Path], Callable[[], Any]]

ROOT = Path(__file__).parents[1]
STEPS = 10  # of training, whose time is otherwise the user's to choose


def _words(line: str, given: Path, out: Path) -> list[str]:
    return [word.format(given=given, out=out) for word in line.split()]


def _main(words: list[str]) -> None:
    import_module("jointtrack.cli.command").main(words)


def command(line: str) -> Row:
    return lambda given, out: partial(_main, _words(line, given, out))


def script(line: str) -> Row:
    def run(words: list[str]) -> None:
        sys.argv = [str(ROOT / words[0]), *words[1:]]
        runpy.run_path(sys.argv[0], run_name="__main__")

    return lambda given, out: partial(run, _words(line, given, out))


def call(function: Callable[[Path], Any]) -> Row:
    return lambda given, out: partial(function, given)


def _help() -> None:
    with suppress(SystemExit):
        _main(["--help"])


def _simulate(given: Path, out: Path) -> Callable[[], None]:
    options = [f"{name}={value}" for name, value in json.loads((given / "cells.json").read_text()).items()]
    return partial(_main, ["simulate", "cells", "-o", str(out), *options])


def _track(movie: str, **options: Any) -> Row:
    return call(lambda given: jointtrack.track(given / movie, **options))


def _link(**options: Any) -> Row:
    return call(lambda given: jointtrack.track(None, masks=given / "cells/01_GT/TRA", **options))


CELLS, TRUTH = "{given}/cells/01", "{given}/cells/01_GT"
BRIEFLY = f"output={{out}} steps={STEPS}"
ROWS: dict[str, Row] = {
    "jointtrack --help": call(lambda given: _help()),
    "jointtrack track": command(f"track {CELLS} -o {{out}}"),
    "jointtrack track tracker=particles": command("track {given}/spots/01 -o {out} tracker=particles"),
    "jointtrack track tracker=conservation": command(f"track {CELLS} -o {{out}} tracker=conservation"),
    "track.py tracker=thesis": script(f"track.py input={CELLS} output={{out}} tracker=thesis"),
    "jointtrack segment": command(f"segment {CELLS} -o {{out}}"),
    "jointtrack segment --model PRIOR": command(
        "segment {given}/stills/images -o {out} --model {given}/prior"
    ),
    "jointtrack correct": command("correct {given}/result --pins {given}/pins.csv -o {out}"),
    "jointtrack evaluate": command(f"evaluate {{given}}/result {TRUTH}"),
    "jointtrack compare": command("compare {given}/plate --groups {given}/groups.csv -o {out}"),
    "jointtrack simulate": _simulate,
    "jointtrack train": command(
        f"train {{given}}/cells -o {{out}} steps={STEPS} learner.logistic_steps=100 init={{given}}/bundled.pt"
    ),
    "train.py experiment=particles": script(
        f"train.py experiment=particles data.root={{given}}/spots {BRIEFLY} learner.steps=2"
    ),
    "train.py experiment=conservation": script(
        f"train.py experiment=conservation data.root={{given}}/cells {BRIEFLY} learner.steps=0"
    ),
    "train.py experiment=shapes": script(f"train.py experiment=shapes data.root={{given}}/stills {BRIEFLY}"),
    "track(movie)": _track("cells/01"),
    "track(None, masks=masks)": _link(),
    "track(points, tracker='particles')": _track("points.csv", tracker="particles"),
    "segment(movie)": call(lambda given: jointtrack.segment(given / "cells/01")),
    "train(movie, labels=labels)": call(
        lambda given: jointtrack.train(given / "cells/01", labels=given / "labels", steps=STEPS)
    ),
    "evaluate(result, truth)": call(
        lambda given: jointtrack.evaluate(given / "result", given / "cells/01_GT")
    ),
    "evaluate(particles, truth)": call(
        lambda given: jointtrack.evaluate(given / "spot tracks", given / "spots/01_GT/isbi.xml")
    ),
    "compare(results, groups)": call(lambda given: jointtrack.compare(given / "plate", given / "groups.csv")),
    "load(folder)": call(lambda given: jointtrack.load(given / "result")),
    "result.save(folder)": lambda given, out: partial(jointtrack.load(given / "result").save, out),
    "result.corrected(pins)": lambda given, out: partial(
        jointtrack.load(given / "result").corrected, given / "pins.csv"
    ),
}
