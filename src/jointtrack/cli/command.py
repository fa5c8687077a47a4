"""The `jointtrack` command. It takes ordinary arguments, since Hydra's grammar rejects many file names."""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from jointtrack.cli.console import console, print_scores
from jointtrack.core.errors import InputError
from jointtrack.core.imports import importing
from jointtrack.core.paths import CONF

_OPTION = re.compile(r"[+~]*[A-Za-z_][\w.]*=")
_OVERWRITE = "overwrite=true replaces an earlier output."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def _options_in(config: str, *as_arguments: str) -> str:
    """The plain options of a file in conf/, with their defaults and comments."""
    text = (CONF / f"{config}.yaml").read_text(encoding="utf-8")
    found = re.findall(r"^(\w+): ([^#\n]+?)(?: # (.*))?$", text, re.MULTILINE)
    notes = {f"{key}={value.replace(' ', '')}": note for key, value, note in found if key not in as_arguments}
    lines = [f"  {option:20}  {note}".rstrip() for option, note in notes.items()]
    return "\n".join(["further options, with their defaults:", *lines, f"The nested ones are in {CONF}"])


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="jointtrack", description="Segment and track cells and particles in microscopy movies."
    )
    parser.add_argument("--version", action="version", version=version("jointtrack"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    tracking = _options_in("track", "input", "output", "model", "masks", "truth", "pins")

    def command(run: Any, summary: str, options: str, writes: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary, epilog=options)
        sub.formatter_class = argparse.RawDescriptionHelpFormatter
        sub.set_defaults(run=run)
        if writes:
            sub.add_argument("-o", "--output", required=True, metavar="DIR")
        return sub

    track = command(
        _track, "Segment and track movies. Each of several movies or positions goes to DIR/NAME.", tracking
    )
    track.add_argument(
        "movies",
        nargs="*",
        metavar="MOVIE",
        help="an image file, a folder, a pattern such as '{name}_t{t}.tif' or a table",
    )
    track.add_argument("--masks", help="link these label images; {name} stands for the movie's name")
    track.add_argument("--truth", help="score against this truth folder, such as {name}_GT")
    track.add_argument("--pins", metavar="FILE", help="keep these corrections, such as {name}_pins.csv")
    correct = command(_correct, "Solve a saved result again near new pins, without the network.", _OVERWRITE)
    correct.add_argument("result", metavar="RESULT")
    correct.add_argument("--pins", required=True, metavar="FILE", help="the corrections to keep")
    correct.add_argument("--movie", help="for the intensities, if it has moved")
    correct.add_argument("--truth", help="score against this truth folder")
    segment = command(_segment, "Write the detector's masks, frame by frame.", tracking)
    segment.add_argument("input", metavar="MOVIE")
    for sub in (track, segment):
        sub.add_argument("--model", metavar="FILE", help="from training; by default the bundled model")
    train = command(
        _train,
        "Train on a Cell Tracking Challenge folder or a labelled movie; write DIR/model.pt.",
        _options_in("train", "output", "minutes"),
    )
    train.add_argument("data", metavar="DATA")
    train.add_argument("--labels", help="a few labelled frames of the movie DATA, as a folder or a stack")
    train.add_argument("--minutes", type=float, metavar="N")
    evaluate = command(
        _evaluate,
        "Print the scores of a result against its truth.",
        "A GEFF also takes pixel_size= and radius=, and particles take pixel_size=.",
        writes=False,
    )
    evaluate.add_argument(
        "result", metavar="RESULT", help="a result folder, or any tracker's CTC folder or GEFF"
    )
    evaluate.add_argument("truth", metavar="TRUTH")
    evaluate.add_argument("--masks", help="the label images of a GEFF that does not lead to them")
    compare = command(
        _compare, "Compare groups of results: curves, a table per movie and effect sizes.", _OVERWRITE
    )
    compare.add_argument("results", metavar="DIR", help="holds a result folder per movie")
    compare.add_argument("--groups", required=True, metavar="FILE", help="has the columns movie and group")
    compare.add_argument(
        "--measure", nargs="+", action="extend", metavar="COLUMN", help="by default speed, elongation, count"
    )
    compare.add_argument("--control", metavar="GROUP", help="by default the one named so, or else the first")
    simulate = command(
        _simulate,
        "Write a simulated movie to DIR/01 and its truth to DIR/01_GT.",
        f"Further options include seed=1, frames=100 and shape=[512,512].\n{_OVERWRITE}",
    )
    simulate.add_argument("scenario", metavar="SCENARIO", help="such as cells, crowded, cells3d or vesicle")
    return parser


def _compose(name: str, options: list[str], values: dict[str, Any]) -> dict[str, Any]:
    from jointtrack.config import compose

    return compose(name, options, {key: value for key, value in values.items() if value is not None})


def _track(args: argparse.Namespace, options: list[str]) -> None:
    given = {key: getattr(args, key) for key in ("output", "model", "masks", "truth", "pins")}
    config = _compose("track", options, given)
    if config.get("input") is not None:
        raise InputError("input= is an option of track.py. Here, write 'jointtrack track MOVIE -o DIR'.")
    if not (args.movies or config.get("masks")):
        raise InputError("There is nothing to track. Give a movie, --masks or both.")
    with importing():
        from jointtrack.cli.batch import track_all

    if not track_all(args.movies, config):
        sys.exit(2)


def _correct(args: argparse.Namespace, options: list[str]) -> None:
    import jointtrack

    overwrite = _checked_output(args, _only(options, "overwrite"))
    result = jointtrack.load(args.result, args.movie).corrected(args.pins, args.truth)
    result.save(args.output, overwrite)
    print(f"{args.output}: {result}")
    print_scores(result.scores or {})


def _segment(args: argparse.Namespace, options: list[str]) -> None:
    config = _compose("track", options, {"input": args.input, "output": args.output, "model": args.model})
    with importing():
        from jointtrack.cli import jobs

    jobs.segment(config)


def _train(args: argparse.Namespace, options: list[str]) -> None:
    started = time.monotonic()
    given = {"data.root": args.data, "data.labels": args.labels, "minutes": args.minutes}
    config = _compose("train", options, {**given, "output": args.output})
    with importing():
        from jointtrack.cli import jobs

    jobs.train(config, started)


def _evaluate(args: argparse.Namespace, options: list[str]) -> None:
    from jointtrack.evaluation import evaluate

    print_scores(evaluate(args.result, args.truth, args.masks, **_only(options, "pixel_size", "radius")))


def _compare(args: argparse.Namespace, options: list[str]) -> None:
    from jointtrack.comparison import compare

    overwrite = _checked_output(args, _only(options, "overwrite"))
    comparison = compare(args.results, args.groups, args.measure, args.control)
    comparison.save(args.output, overwrite)
    print(comparison)


def _only(options: list[str], *allowed: str) -> dict[str, Any]:
    if not options:
        return {}  # without the time that Hydra takes to import
    from jointtrack.config import parse

    settings = parse(options)
    if unknown := [key for key in settings if key not in allowed]:
        raise InputError(f"Unknown option {unknown[0]}. This command takes {' and '.join(allowed)}.")
    return settings


def _checked_output(args: argparse.Namespace, settings: dict[str, Any]) -> bool:
    """Takes `overwrite` out of the settings, and returns it if the output can be written."""
    from jointtrack.io.folder import check_output

    overwrite = settings.pop("overwrite", False)
    if not isinstance(overwrite, bool):
        raise InputError(f"overwrite={overwrite!r} is not allowed. Give true or false.")
    check_output(args.output, overwrite)
    return overwrite


def _simulated(scenario: str, settings: dict[str, Any]) -> tuple[Any, Any, Any]:
    """A function that writes a sequence, and the movie and truth for it."""
    from jointtrack.simulate import cells, scenarios

    if scenario not in scenarios.SCENARIOS:
        from jointtrack.io.ctc import write_sequence

        return write_sequence, *cells.simulate(scenario, **settings)
    from jointtrack.config import check
    from jointtrack.io.tracks import write_particle_sequence
    from jointtrack.simulate.particles import Recording, simulate_particles

    return write_particle_sequence, *simulate_particles(scenario, check(Recording, settings))


def _simulate(args: argparse.Namespace, options: list[str]) -> None:
    from jointtrack.config import parse
    from jointtrack.io.folder import growing, write_run

    settings = parse(options)
    overwrite = _checked_output(args, settings)
    if "scenario" in settings:
        raise InputError("scenario= is no option. Write 'jointtrack simulate SCENARIO -o DIR'.")
    write, movie, truth = _simulated(args.scenario, settings)
    with growing(args.output, overwrite) as folder:
        write(folder, "01", movie, truth)
        write_run(folder, {"config": {"scenario": args.scenario, **settings}})
    print(f"{args.output}: the movie is in 01, and its truth in 01_GT")


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if _OPTION.match(word) and not (Path(word).exists() or (before.startswith("-") and "=" not in before))
    ]
    with console():
        args, unknown = _parser().parse_known_args([word for word in arguments if word not in options])
        if unknown:
            raise InputError(
                f"Cannot use {' '.join(unknown)}. Further options are written key=value, "
                "as in overwrite=true."
            )
        args.run(args, options)
