"""Answer the review list from the truth, and count the link and division errors that remain.

    python benchmarks/review.py DATA WORK [--sets NAME ...] [--sequences 01 02] [-o FOLDER]

DATA and WORK are as for ctc.py, whose step `model` must have run. Writes review.json and review.png.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from cases import OTHER, Case, in_memory

import jointtrack
from jointtrack.core.truth import Truth
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs
from jointtrack.pipeline.correction.canvas import Contradiction
from jointtrack.pipeline.correction.cells import Cells
from jointtrack.pipeline.result import Result
from jointtrack.sampling.kernel import HOST

SETS = ("Fluo-N2DL-HeLa", "PhC-C2DL-PSC")
SHARES = (0.005, 0.01, 0.015, 0.02)  # of the links; each round ends in one re-solve and a new list
PLACE = ["frame", "y", "x"]
COLUMNS = ["kind", *PLACE, "frame2", "y2", "x2"]


def review_list(result: Result) -> np.ndarray:
    """An order gives a point in each cell to look at. A link is looked at where it ends."""
    rows = result.review
    ends = rows[COLUMNS[4:]].to_numpy(int, na_value=0)
    return np.where(rows["kind"].isin(["link", "gap"]).to_numpy()[:, None], ends, rows[PLACE].to_numpy(int))


def _links(result: Result) -> tuple[np.ndarray, np.ndarray]:
    cells, source = result.state().cells, result.lineage.predecessor
    centroid = cells.centroid[cells.is_shown]
    return cells.inner[cells.is_shown][source >= 0], np.linalg.norm(centroid - centroid[source], axis=1)[
        source >= 0
    ]


def longest_first(result: Result) -> np.ndarray:
    points, length = _links(result)
    return points[np.argsort(-length)]


def random_order(result: Result) -> np.ndarray:
    return np.random.default_rng(len(result.pins)).permutation(_links(result)[0])


ORDERS = {"review list": review_list, "longest link first": longest_first, "random order": random_order}


class Reviewer:
    """Looks at one cell, and says what it is, where it comes from and where it goes."""

    def __init__(self, truth: Truth) -> None:
        markers, self.predecessor = np.stack(list(truth.markers.values())), truth.lineage.predecessor
        objects = Pieces(Runs.of(markers, HOST).numbered()[0], HOST)
        self.points = Cells(objects, self.predecessor, {}, markers.shape[1:], (1, 1), 1).inner

    def answers(self, cells: Cells, nodes: np.ndarray) -> Iterator[tuple]:
        found, points, source = cells.at(self.points), self.points, self.predecessor
        for node in nodes:
            if not len(true := np.flatnonzero(found == node)):
                yield "no_cell", *cells.inner[node]
                continue
            mothers = source[true][source[true] >= 0]
            heirs = np.flatnonzero(np.isin(source, [*true, *mothers]))
            yield from (("cell", *points[one]) for one in {*true, *mothers, *heirs})
            yield from (("link", *points[source[heir]], *points[heir]) for heir in heirs)
            if not len(mothers) and (before := cells.predecessor[node]) >= 0:
                yield "no_link", *cells.inner[before], *points[true[0]]
            for after in np.setdiff1d(np.flatnonzero(cells.predecessor == node), found[heirs]):
                yield "no_link", *points[true[0]], *cells.inner[after]


def corrected(result: Result, answers: Iterator[tuple]) -> Result:
    """Markers can lie too close for pins to tell them apart. Then the later pin is left out."""
    pins = pd.DataFrame([dict(zip(COLUMNS, pin, strict=False)) for pin in dict.fromkeys(answers)])
    while True:
        try:
            return result.corrected(pins)
        except Contradiction as error:
            row = max(int(name.split()[2]) for name in error.rows if name.endswith("the pins"))
            pins = pins.drop(pins.index[row - 1])


def errors(result: Result, truth: Truth) -> dict[str, float]:
    scores = jointtrack.evaluate(result, truth)
    return {"errors": sum(scores[f"AOGM_{kind}"] for kind in ("ED", "EA", "EC")), "AOGM": scores["AOGM"]}


def reviewed(
    result: Result, reviewer: Reviewer, order: Callable[[Result], np.ndarray]
) -> Iterator[tuple[int, Result]]:
    """After each round: how many cells have been looked at, none of them twice, and the result."""
    links, seen = (result.lineage.predecessor >= 0).sum(), np.zeros((0, 3), int)
    for share in SHARES:
        cells = result.state().cells
        nodes = pd.unique(cells.at(order(result)))
        nodes = nodes[~np.isin(nodes, cells.at(seen))][: round(share * links) - len(seen)]
        result = corrected(result, reviewer.answers(cells, nodes))
        seen = np.concatenate([seen, cells.inner[nodes]])
        yield len(seen), result


def one_pin_seconds(result: Result) -> float:
    """The median, in processor time, for undoing one of the list's first links."""
    seconds = []
    for pin in (
        result.review.query("kind == 'link'")[COLUMNS].head(9).assign(kind="no_link").to_dict("records")
    ):
        started = time.process_time()
        result.corrected([pin])
        seconds.append(time.process_time() - started)
    return float(np.median(seconds))


def tracked(case: Case) -> Result:
    movie, steps = case.movie(), case.tracking(case.model())
    return Result.of(
        steps.of_maps(case.maps(), movie.shape), movie, movie, None, steps.options, steps.recorder
    )


def run(case: Case) -> dict:
    result, truth = tracked(case), in_memory(case.truth())
    reviewer, start = Reviewer(truth), {"reviewed": 0, **errors(result, truth)}
    curves = {
        name: [
            start,
            *({"reviewed": n, **errors(after, truth)} for n, after in reviewed(result, reviewer, order)),
        ]
        for name, order in ORDERS.items()
    }
    links = int((result.lineage.predecessor >= 0).sum())
    return {"links": links, "curves": curves, "one_pin_seconds": one_pin_seconds(result)}


def plot(found: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((2.9 * len(found), 3), layout="constrained")
    for axes, (name, case) in zip(
        figure.subplots(1, len(found), squeeze=False)[0], found.items(), strict=True
    ):
        for order, curve in case["curves"].items():
            axes.plot("reviewed", "errors", ".-", data=pd.DataFrame(curve), label=order)
        axes.axvline(0.02 * case["links"], color="0.7", linestyle=":", label="2% of the links")
        axes.set(title=name, xlabel="decisions reviewed", ylim=(0, None))
    figure.axes[0].set_ylabel("link and division errors left")
    figure.axes[0].legend(fontsize="small", frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument(
        "--sequences", nargs="+", choices=OTHER, default=["02"], help="the order was tuned on 01"
    )
    parser.add_argument("-o", "--output", type=Path, help="by default WORK")
    args, found = parser.parse_args(), {}
    output = args.output or args.work
    for case in [
        Case(args.data, args.work, name, sequence) for name in args.sets for sequence in args.sequences
    ]:
        found[f"{case.name} {case.tracked}"] = measured = run(case)
        print(f"{case.folder.name}: {measured['links']} links, {measured['one_pin_seconds']:.2f} s for a pin")
        for order, curve in measured["curves"].items():
            print(f"  {order}: " + ", ".join(f"{point['errors']:.0f}" for point in curve), flush=True)
        (output / "review.json").write_text(json.dumps(found, indent=1))
    plot(found, output / "review.png")


if __name__ == "__main__":
    main()
