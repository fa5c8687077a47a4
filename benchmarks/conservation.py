"""Train Conservation Tracking on one sequence, score it on the other, and print the figures of its docs.

    python benchmarks/conservation.py DATA WORK [--sets hela psc] [--trained 01 02] [--parts NAME ...]

DATA holds Fluo-N2DL-HeLa and PhC-C2DL-PSC. Models, marks and figures stay in WORK and are not made again.
`speed` needs motile. Times are CPU seconds, so set OMP_NUM_THREADS=1.
"""

import argparse
import itertools
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from conservation_marks import draw_strokes, pick_examples
from conservation_motile import cpu_seconds, race

import jointtrack
from jointtrack.api.conservation import check_tracking, train_on_marks
from jointtrack.config import compose
from jointtrack.conservation.highs import Highs
from jointtrack.conservation.parameters import DEFAULTS
from jointtrack.conservation.problem import WEIGHTS
from jointtrack.io.ctc import read_truth
from jointtrack.io.movie import read_movie
from jointtrack.pipeline.conservation import Conservation
from jointtrack.pipeline.conservation_model import ConservationModel
from jointtrack.training.conservation.truth import Matched
from jointtrack.training.conservation.weights import errors
from jointtrack.training.conservation.weights_stage import clips
from jointtrack.training.sequences import Annotated

SETS, OTHER = {"hela": "Fluo-N2DL-HeLa", "psc": "PhC-C2DL-PSC"}, {"01": "02", "02": "01"}
BORDER, PER_CLASS, RACED_FRAMES, MOTILE_CAP = 25, 10, 4, 300
SCORES = ["TRA", "SEG", "AOGM", "AOGM_NS", "AOGM_FN", "AOGM_FP", "CT", "BC(1)"]


@dataclass
class Case:
    data: Path
    work: Path
    name: str
    trained: str

    @property
    def folder(self) -> Path:
        return self.work / f"{self.name}-{self.trained}"

    @property
    def experiment(self) -> dict[str, str]:
        return {"experiment": f"conservation_{self.name}"}

    def sequence(self, name: str) -> Annotated:
        root = self.data / SETS[self.name]
        return Annotated(name, read_movie(root / name), read_truth(root / f"{name}_GT"), [], BORDER)

    @cached_property
    def unseen(self) -> Annotated:
        return self.sequence(OTHER[self.trained])

    def tracker(self, name: str, source: Path, **options) -> Conservation:
        if not (self.folder / name).exists():
            jointtrack.train(source, output=self.folder / name, **self.experiment, **options)
        settings = check_tracking(compose("track", ["tracker=conservation"])).tracker
        return Conservation(ConservationModel.load(self.folder / name), settings, Highs())

    def from_truth(self, name: str = "truth", **options) -> Conservation:
        """Steps are given, so that it is repeatable."""
        steps = compose("train", values=self.experiment)["learner"]["steps"]
        options |= {"steps": steps, "data.train": [self.trained]}
        return self.tracker(name, self.data / SETS[self.name], **options)


def detect(tracker: Conservation, sequence: Annotated, last: int = 0):
    frames = range(len(sequence.movie.frames))[-last:]
    return tracker.detect(tracker.model.detector.maps(sequence.movie, frames), sequence.movie, frames)


def scores(tracker: Conservation, detected, sequence: Annotated) -> dict[str, float]:
    found = jointtrack.evaluate(tracker.track(detected, BORDER), sequence.truth)
    return {name: found[name] for name in SCORES} | {"gap": tracker.recorder.solver["gap"]}


def truth(case: Case) -> dict[str, float]:
    """Also the losses before and after learning, from the default weights and from neutral ones.

    Both models have the same forests. Neither loss changes if all weights are scaled together.
    """
    tracker, again = case.from_truth(), {"init": case.folder / "truth", "stages": ["potentials"]}
    neutral = case.from_truth("neutral", **again, **{f"tracker.{name}": 1.0 for name in WEIGHTS})
    others = {
        "default": {name: DEFAULTS[name] for name in WEIGHTS},
        "neutral": dict.fromkeys(WEIGHTS, 1.0),
        "learned from neutral": dict(zip(WEIGHTS, neutral.weights().tolist(), strict=True)),
    }
    start = cpu_seconds()
    with tracker.highs as highs:
        detected = detect(tracker, case.unseen)
        figures = scores(tracker, detected, case.unseen)
        highs.stop()
        figures["seconds"] = cpu_seconds() - start
        matched = Matched.of(detected, case.unseen.truth, BORDER)
        checked = clips(matched, tracker.problem(matched.detected, BORDER), 30)
        figures["errors"] = errors(checked, tracker.weights(), highs)
        for name, weights in others.items():
            other = replace(tracker, settings=replace(tracker.settings, **weights))
            figures[f"errors, {name}"] = errors(checked, other.weights(), highs)
            figures[f"AOGM, {name}"] = scores(other, detected, case.unseen)["AOGM"]
    return figures | dict(zip(WEIGHTS, tracker.weights().tolist(), strict=True))


def marks(case: Case) -> dict[str, float]:
    """The marks go through files, as a user's would."""
    strokes, examples = case.folder / "strokes.tif", case.folder / "examples.csv"
    if not examples.exists():
        seen = case.sequence(case.trained)
        painted, stack = (
            draw_strokes(seen, PER_CLASS, case.experiment),
            np.zeros(seen.movie.frames.shape, "u1"),
        )
        stack[list(painted)] = list(painted.values())
        tifffile.imwrite(strokes, stack, compression="zlib", metadata={"axes": "TYX"})
        model = train_on_marks(seen.movie, painted, **case.experiment)
        pick_examples(seen, model, PER_CLASS).to_csv(examples, index=False)
    movie = case.data / SETS[case.name] / case.trained
    tracker = case.tracker("marks", movie, **{"data.strokes": strokes, "data.examples": examples})
    with tracker.highs:
        return scores(tracker, detect(tracker, case.unseen), case.unseen)


def speed(case: Case) -> dict[str, float]:
    """The solver on the last frames, and retraining on the strokes of `marks` with one frame's map."""
    tracker = case.from_truth()
    detected = detect(tracker, case.unseen, RACED_FRAMES)
    figures = race(
        tracker.problem(detected).weighted(tracker.weights()), detected.detections.frame, MOTILE_CAP
    )
    movie, stack = case.sequence(case.trained).movie, tifffile.imread(case.folder / "strokes.tif")
    strokes, rounds = {t: image for t, image in enumerate(stack) if image.any()}, []
    size = {"data.cell_diameter": tracker.model.detector.settings.cell_diameter}
    for _ in range(4):
        start = cpu_seconds()
        train_on_marks(movie, strokes, **case.experiment, **size).detector.maps(movie, range(1))
        rounds.append(cpu_seconds() - start)
    return figures | {"retrain seconds": float(np.median(rounds[1:]))}


def main() -> None:
    parts = {part.__name__: part for part in (truth, marks, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    for option, choices in {"--sets": SETS, "--trained": OTHER, "--parts": parts}.items():
        parser.add_argument(option, nargs="+", choices=choices, default=list(choices))
    args = parser.parse_args()
    for part in args.parts:
        rows = {}
        for name, trained in itertools.product(args.sets, args.trained):
            case = Case(args.data, args.work, name, trained)
            case.folder.mkdir(parents=True, exist_ok=True)
            if not (kept := case.folder / f"{part}.json").exists():
                kept.write_text(json.dumps(parts[part](case)))
            rows[f"{name} {trained} → {OTHER[trained]}"] = json.loads(kept.read_text())
        print(f"\n{part}\n{pd.DataFrame(rows).to_string(float_format='{:.4f}'.format)}")


if __name__ == "__main__":
    main()
