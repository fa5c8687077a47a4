"""The `jointtrack` command. It takes ordinary arguments, since Hydra's grammar rejects many file names."""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jointtrack.cli.console import console, print_scores, report
from jointtrack.cli.outputs import folder_for_several
from jointtrack.core.errors import InputError

_OPTION = re.compile(r"[+~]*[A-Za-z_][\w.]*=")
_PER_MOVIE = ("masks", "truth", "pins")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="jointtrack", description="Segment and track cells and particles in microscopy movies."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, summary: str, writes: bool = True) -> argparse.ArgumentParser:
        epilog = "Further options are written key=value; docs/options.md lists them." if writes else None
        sub = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary, epilog=epilog)
        sub.set_defaults(run=run)
        if writes:
            sub.add_argument("-o", "--output", required=True, metavar="DIR")
        return sub

    track = command(_track, "Segment and track movies. Each of several goes to DIR/NAME.")
    track.add_argument(
        "movies", nargs="*", metavar="MOVIE", help="a TIFF stack, a folder of frames or a table"
    )
    track.add_argument("--masks", help="link these label images; {name} stands for the movie's name")
    track.add_argument("--truth", help="score against this truth folder, such as {name}_GT")
    track.add_argument("--pins", metavar="FILE", help="keep these corrections, such as {name}_pins.csv")
    segment = command(_segment, "Write the detector's masks, frame by frame.")
    segment.add_argument("input", metavar="MOVIE")
    for sub in (track, segment):
        sub.add_argument("--model", metavar="FILE", help="from training; by default the bundled model")
    train = command(_train, "Train on a folder in Cell Tracking Challenge layout, and write DIR/model.pt.")
    train.add_argument("data", metavar="DATA")
    train.add_argument("--minutes", type=float, metavar="N")
    evaluate = command(_evaluate, "Print the scores of a result against its truth.", writes=False)
    evaluate.add_argument("result", metavar="RESULT")
    evaluate.add_argument("truth", metavar="TRUTH")
    simulate = command(_simulate, "Write a simulated movie to DIR/01 and its truth to DIR/01_GT.")
    simulate.add_argument("scenario", metavar="SCENARIO", help="such as cells, crowded, cells3d or vesicle")
    return parser


def _compose(name: str, options: list[str], values: dict[str, Any]) -> dict[str, Any]:
    from jointtrack.config import compose

    return compose(name, options, {key: value for key, value in values.items() if value is not None})


def _name(movie: str) -> str:
    return re.sub(r"(\.ome)?\.(tiff?|csv|tsv)$", "", Path(movie).absolute().name, flags=re.IGNORECASE)


def _track(args: argparse.Namespace, options: list[str]) -> None:
    config = _compose("track", options, {key: getattr(args, key) for key in ("model", *_PER_MOVIE)})
    if config.get("input") is not None:
        raise InputError("input= is an option of track.py. Here, write 'jointtrack track MOVIE -o DIR'.")
    names = [_name(movie) for movie in args.movies]
    if not (names or config.get("masks")):
        raise InputError("There is nothing to track. Give a movie, --masks or both.")
    if len({name.casefold() for name in names}) < len(names):
        raise InputError("Two movies have the same name, and would share a result folder. Track them apart.")
    from jointtrack import api
    from jointtrack.cli import jobs
    from jointtrack.core.backend import choose_device
    from jointtrack.pipeline.stored import system_of

    api.tracker(config).check_tracking(config)
    if len(names) > 1 and any(config[key] and "{name}" not in config[key] for key in _PER_MOVIE):
        raise InputError("With several movies, --masks, --truth and --pins need {name}: 'masks/{name}.tif'.")
    if config["model"] is not None:
        system_of(config["model"])  # say once that it does not open, not for each movie
    choose_device(config["device"])
    parent = folder_for_several(args.output) if len(names) > 1 else None
    failed = False
    for movie, name in zip(args.movies or [None], names or [""], strict=True):
        paths = {key: config[key] and config[key].replace("{name}", name) for key in _PER_MOVIE}
        output = str(parent / name) if parent else args.output
        try:
            jobs.track({**config, **paths, "input": movie, "output": output})
        except InputError as error:  # one bad movie must not cost the rest of a plate
            report(error)
            failed = True
    if failed:
        sys.exit(2)


def _segment(args: argparse.Namespace, options: list[str]) -> None:
    config = _compose("track", options, {"input": args.input, "output": args.output, "model": args.model})
    from jointtrack.cli import jobs

    jobs.segment(config)


def _train(args: argparse.Namespace, options: list[str]) -> None:
    started = time.monotonic()
    config = _compose(
        "train", options, {"data.root": args.data, "output": args.output, "minutes": args.minutes}
    )
    from jointtrack.cli import jobs

    jobs.train(config, started)


def _evaluate(args: argparse.Namespace, options: list[str]) -> None:
    from jointtrack.evaluation import evaluate

    if options:
        raise InputError(f"Unknown option {options[0]}: evaluate takes none.")
    print_scores(evaluate(args.result, args.truth))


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
    from jointtrack.io.folder import check_output, growing, write_run

    settings = parse(options)
    overwrite = settings.pop("overwrite", False)
    if not isinstance(overwrite, bool):
        raise InputError(f"overwrite={overwrite!r} is not allowed. Give true or false.")
    if "scenario" in settings:
        raise InputError("scenario= is no option. Write 'jointtrack simulate SCENARIO -o DIR'.")
    check_output(args.output, overwrite)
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
        args = _parser().parse_args([word for word in arguments if word not in options])
        args.run(args, options)
