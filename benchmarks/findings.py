"""The figures of docs/measurements.md, all on simulated movies.

python benchmarks/findings.py WORK [--parts groups pixels page]
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jointtrack
from jointtrack.analysis.effects import effect
from jointtrack.analysis.report.page import Report
from jointtrack.analysis.report.pictures import Footage
from jointtrack.core.truth import Truth
from jointtrack.pipeline.findings import summarise
from jointtrack.simulate.cells import simulate

MEASURES = ["speed_px_per_frame", "elongation", "count"]
STEPS = 40
STEP_THROUGH = """async (steps) => {
  const slider = document.getElementById("slider"), screen = document.getElementById("screen");
  for (let place = 20; place < 20 + steps; place++) {
    const drawn = new Promise((done) => new MutationObserver(done).observe(screen, { attributes: true }));
    slider.value = place;
    slider.dispatchEvent(new Event("input"));
    await drawn;
    await new Promise(requestAnimationFrame);
  }
}"""


def masks_of(truth: Truth) -> np.ndarray:
    return np.stack(list(truth.gold.values()))


def groups(work: Path) -> None:
    """How often the intervals hold zero, for groups drawn from 100 layers that differ only by chance."""
    rng, results = np.random.default_rng(0), {}
    for seed in range(100):
        speed, aspect = rng.lognormal(np.log([1.5, 2.2]), 0.2)
        settings = {"shape": (80, 80), "frames": 6, "diameter": 16, "speed": speed, "aspect": aspect}
        results[str(seed)] = jointtrack.track(
            None, masks=masks_of(simulate("monolayer", seed, **settings)[1])
        )
    means = jointtrack.compare(results, dict.fromkeys(results, "control")).movies[MEASURES].to_numpy()
    for one, other in [(2, 2), (3, 3), (3, 6), (5, 5), (10, 10)]:
        draws = [rng.permutation(means) for _ in range(2000)]
        for name, values in zip(MEASURES, np.moveaxis(draws, -1, 0), strict=True):
            found = pd.DataFrame([effect(draw[:one], draw[one : one + other]) for draw in values])
            covered = (found["difference_low"] <= 0) & (found["difference_high"] >= 0)
            print(f"{one} and {other} movies, {name}: {covered.mean():.1%} hold zero")


def pixels(work: Path) -> None:
    """A known effect, tracked from pixels; and how often a frame's interval holds the true masks' value."""
    tracked, exact, names = {}, {}, {}
    treatments = {"control": {"speed": 1.5, "elongation": 0.1}, "treated": {"speed": 3, "elongation": 0.25}}
    for seed in range(8):
        names[str(seed)] = group = list(treatments)[seed // 4]
        movie, truth = simulate("cells", seed, frames=25, **treatments[group])
        tracked[str(seed)] = jointtrack.track(movie)
        exact[str(seed)] = jointtrack.track(movie, masks=masks_of(truth))
    comparison = jointtrack.compare(tracked, names)
    comparison.save(work / "comparison", overwrite=True)
    print(f"From pixels:\n{comparison}\nFrom the true masks:\n{jointtrack.compare(exact, names)}")
    found, true = (pd.concat([each.frame_summary for each in of.values()]) for of in (tracked, exact))
    for name in ("count", "mean_area_px", "mean_speed_px_per_frame", "mean_elongation"):
        low, high, value = (
            column.to_numpy() for column in (found[f"{name}_low"], found[f"{name}_high"], true[name])
        )
        held = ((low <= value) & (value <= high))[np.isfinite(value)]
        print(f"{name}: {held.mean():.0%} of the frames' intervals hold the true masks' value")


def page(work: Path) -> None:
    """The report of 157 frames of 1388 × 1040: a layer that is tiled, and played back and forth."""
    from playwright.sync_api import sync_playwright

    movie, truth = simulate("monolayer", shape=(260, 347), frames=20, diameter=34)
    order, tile = np.abs((np.arange(157) + 19) % 38 - 19), masks_of(truth).astype(np.uint16)
    masks = np.block(
        [[(tile + (4 * row + at) * tile.max()) * (tile > 0) for at in range(4)] for row in range(4)]
    )
    result = jointtrack.track(np.tile(movie.frames, (1, 4, 4))[order], masks=masks[order])
    path = (work / "page/report.html").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    footage = Footage(result.movie.frames, result.masks)
    report, start = (
        Report("layer", "cell", summarise(result), footage, result.review, {}),
        time.process_time(),
    )
    report.write(path)
    print(f"{result}: {path.stat().st_size / 1e6:.1f} MB, written in {time.process_time() - start:.1f} s")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab, system = (
            browser.new_page(viewport={"width": 1280, "height": 860}),
            browser.new_browser_cdp_session(),
        )

        def cpu_seconds() -> float:
            return sum(each["cpuTime"] for each in system.send("SystemInfo.getProcessInfo")["processInfo"])

        start = cpu_seconds()
        tab.goto(path.as_uri())
        tab.wait_for_selector("[data-ready]", timeout=0)
        opened = cpu_seconds()
        tab.evaluate(STEP_THROUGH, STEPS)
        print(f"CPU time: {opened - start:.1f} s to open, {(cpu_seconds() - opened) / STEPS:.3f} s a frame")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (groups, pixels, page)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.work)
