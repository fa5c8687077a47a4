"""Time and memory of `jointtrack track` on long movies, and what windows cost.

python benchmarks/long.py DATA WORK [--parts length windows monolayer]

length: Fluo-N2DL-HeLa 02, played back and forth for 100 and 1,000 frames, each run in its own process.
windows: scores of whole movies and of windows, and the tracks that begin at the seams.
monolayer: a simulated layer of the thesis's size, with a model trained on small ones.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import jointtrack
from jointtrack.io.ctc import write_sequence
from jointtrack.pipeline.windows.seam import Seam
from jointtrack.simulate.monolayer import monolayer

HELA = "Fluo-N2DL-HeLa"


def command(output: Path, *arguments: Any) -> dict[str, Any]:
    """Through a shell, since a direct child would start from this process's peak memory."""
    program = ["sh", "-c", '"$@"; exit $?', "sh", Path(sys.executable).with_name("jointtrack")]
    process = subprocess.Popen([*program, "track", *map(str, arguments), "-o", output, "overwrite=true"])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{output} failed")
    record = json.loads((output / "run.json").read_text())
    return {
        "windows": record.get("windows", {}).get("count", 1),
        "CPU s": usage.ru_utime + usage.ru_stime,
        "peak MB": record["peak_memory_mb"],
        **record["seconds"],
        **{name: value for name, value in record.get("scores", {}).items() if name in ("TRA", "SEG")},
    }


def length(data: Path, work: Path) -> list[dict[str, Any]]:
    files, rows = sorted((data / HELA / "02").glob("*.tif")), []
    for frames in (100, 100, 1000):  # the first compiles
        (folder := work / f"hela-{frames}").mkdir(exist_ok=True)
        for t in range(frames):
            if not (link := folder / f"t{t:03}.tif").exists():
                link.symlink_to((files + files[-2:0:-1])[t % (2 * len(files) - 2)].absolute())
        rows.append({"frames": frames} | command(work / f"hela-{frames}-result", folder))
    return rows[1:]


def windows(data: Path, _: Path) -> list[dict[str, Any]]:
    rows, links, lost = [], Seam.links, []

    def counted(seam: Seam) -> tuple[np.ndarray, np.ndarray]:
        later, found = seam.later, links(seam)
        heirs = (later.frame >= seam.frame) & (later.predecessor >= 0)
        lost.append((len(found[0]), (heirs & (later.frame[later.predecessor] < seam.frame)).sum()))
        return found

    for name, border in ((HELA, 25), ("Fluo-N2DH-SIM+", 0)):
        for sequence, window in ((s, w) for s in ("01", "02") for w in (None, 48)):
            movie, options = data / name / sequence, {"border": border, "window": window}
            lost[:] = [(0, 0)]
            with patch.object(Seam, "links", counted):
                result = jointtrack.track(movie, truth=f"{movie}_GT", **options)
            scores = {key: result.scores[key] for key in ("TRA", "AOGM", "CT", "BC(1)")}
            seams = dict(zip(("links made", "of"), np.sum(lost, axis=0), strict=True))
            rows.append({"movie": f"{name} {sequence}", "window": window, **scores, **seams})
    return rows


def layer(_: Path, work: Path) -> list[dict[str, Any]]:
    small, large, model = work / "layers", work / "large-layer", work / "layer-model"
    if not model.exists():
        for seed in (11, 12):
            write_sequence(small, str(seed), *monolayer(seed, diameter=33))
        jointtrack.train(small, steps=600, output=str(model))
    if not large.exists():
        write_sequence(large, "01", *monolayer(1, (1040, 1388), 157, diameter=33))
    row = command(work / "layer", large / "01", "--model", model, f"truth={large / '01_GT'}")
    return [{"cells": pd.read_csv(work / "layer/frame_summary.csv")["count"].mean()} | row]


def main() -> None:
    parts = {"length": length, "windows": windows, "monolayer": layer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        print(pd.DataFrame(parts[name](args.data, args.work)).round(4).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
