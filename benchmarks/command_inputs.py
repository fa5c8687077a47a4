"""Simulates the inputs of commands.py into a folder, unless they are there."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import pandas as pd

SEED = 71_000  # no default was chosen, and no model trained, on this one
CELLS = {
    "small": {"shape": [256, 256], "frames": 20, "cells": 25, "seed": SEED},
    "large": {"shape": [768, 768], "frames": 50, "cells": 225, "seed": SEED},
}
SPOTS: dict[str, dict[str, Any]] = {
    "small": {"shape": (256, 256), "frames": 20, "density": "low"},
    "large": {"shape": (512, 512), "frames": 60, "density": "medium"},
}
STILLS = {"small": 5, "large": 20}
WELLS, PINS, LABELLED = 6, 5, 3


def write_inputs(size: str, folder: Path) -> None:
    import jointtrack
    from jointtrack.io.ctc import write_sequence
    from jointtrack.io.tiff import write_image
    from jointtrack.io.tracks import write_particle_sequence
    from jointtrack.pipeline.model import BUNDLED
    from jointtrack.simulate.cells import simulate
    from jointtrack.simulate.particles import Recording, simulate_particles

    movie, truth = simulate("cells", **CELLS[size])
    write_sequence(folder / "cells", "01", movie, truth)
    shutil.copy(BUNDLED, folder / "bundled.pt")
    (result := jointtrack.track(folder / "cells/01")).save(folder / "result")
    cells = result.table[~result.table["interpolated"]].sample(PINS, random_state=SEED)
    cells[["frame", "y", "x"]].assign(kind="no_cell").to_csv(folder / "pins.csv", index=False)
    wells = pd.DataFrame({"movie": [f"well{n}" for n in range(WELLS)], "group": ["a", "b"] * (WELLS // 2)})
    wells.to_csv(folder / "groups.csv", index=False)
    for well in wells["movie"]:
        shutil.copytree(folder / "result", folder / "plate" / well)

    for name in ("labels", "stills/images", "stills/masks"):
        (folder / name).mkdir(parents=True)
    for t in range(LABELLED):
        write_image(folder / f"labels/{t}.tif", truth.gold[t])
    for t in range(STILLS[size]):
        write_image(folder / f"stills/images/{t}.tif", movie.frames[t])
        write_image(folder / f"stills/masks/{t}.tif", truth.gold[t].clip(max=1))
    jointtrack.train(folder / "stills", experiment="shapes", steps=10, output=folder / "prior")

    spots, tracks = simulate_particles("vesicle", Recording(**SPOTS[size], seed=SEED))
    write_particle_sequence(folder / "spots", "01", spots, tracks)
    tracks.drop(columns="track_id").sort_values("frame").to_csv(folder / "points.csv", index=False)
    jointtrack.track(spots, tracker="particles").save(folder / "spot tracks")
    print(f"{size}: {result}; {len(tracks)} spots", file=sys.stderr)
    (folder / "cells.json").write_text(json.dumps(CELLS[size]))


if __name__ == "__main__":
    for size in CELLS:
        if not ((folder := Path(sys.argv[1], size)) / "cells.json").exists():
            if folder.exists():
                sys.exit(f"{folder} holds no whole set of inputs. Delete it, or name another folder.")
            write_inputs(size, folder)
