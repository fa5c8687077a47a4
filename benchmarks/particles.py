"""The particle tracker against trackpy and byotrack. Times are CPU seconds on one thread.

python benchmarks/particles.py grid WORK [--side 256 --frames 60]    # WORK keeps the peers' results
python benchmarks/particles.py speed WORK                            # after grid, whose settings it uses
python benchmarks/particles.py beads FOLDER
"""

import argparse
import json
import math
import os
from collections.abc import Callable
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import particles_peers as peers
import torch
import trackpy

import jointtrack
from jointtrack.analysis.particle_scores import near_pairs, particle_scores
from jointtrack.io.movie import read_movie
from jointtrack.simulate.particles import BACKGROUND, Recording, simulate_particles
from jointtrack.simulate.scenarios import SCENARIOS

CELLS = list(product(("low", "medium", "high"), ("vesicle", "receptor", "microtubule"), (1, 2, 4, 7)))
FIRST_SEED = 3000  # the defaults were chosen, and faults were sought, on seeds below 2100


def track(source: Any, **options: Any) -> Any:
    return jointtrack.track(source, tracker="particles", device="cpu", **options)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = process_time()
    return function(*arguments), process_time() - start


def peer_file(args: argparse.Namespace, cell: tuple[str, str, int]) -> Path:
    density, scenario, snr = cell
    seed = FIRST_SEED + CELLS.index(cell)
    return args.folder / f"{scenario}-{density}-{snr}-{args.side}x{args.frames}-seed{seed}.json"


def over_bound(table: pd.DataFrame, truth: pd.DataFrame, scenario: str, amplitude: float) -> float:
    """The RMSE of measured positions over the Cramér–Rao bound, for spots with none other within 12 px."""
    widths, offset = np.array(SCENARIOS[scenario].widths), np.indices((31, 31)).reshape(2, -1).T - 15.25
    spot = amplitude * np.exp(-np.square(offset / widths).sum(axis=1) / 2)
    information = (spot**2 / (BACKGROUND + spot)) @ np.square(offset / widths**2)
    alone = truth[np.bincount(near_pairs(truth, truth, 12)[0]) == 1]
    measured = table.assign(y=table["measured_y_px"], x=table["measured_x_px"]).query("not interpolated")
    return math.sqrt(np.square(near_pairs(alone, measured, 3)[2]).mean() / (1 / information).sum())


def grid(args: argparse.Namespace) -> None:
    args.folder.mkdir(parents=True, exist_ok=True)
    print("| Scenario | Density | SNR | jointtrack | trackpy | byotrack | Error ratio | RMSE / bound |")
    print("|---" * 8 + "|")
    wins = 0
    for number, (density, scenario, snr) in enumerate(CELLS):
        recording = Recording(snr, density, args.frames, (args.side,) * 2, seed=FIRST_SEED + number)
        movie, truth = simulate_particles(scenario, recording)
        if not (file := peer_file(args, CELLS[number])).exists():
            file.write_text(json.dumps(peers.tuned(movie.frames, truth, snr, byotrack=True)))
        theirs, result = json.loads(file.read_text()), track(movie, truth=truth)
        ours, rival = result.scores, theirs["trackpy"]
        wins += ours["alpha"] > rival["best_alpha"] and ours["beta"] > rival["beta"]
        pairs = [
            (ours["alpha"], ours["beta"]),
            *((peer["best_alpha"], peer["beta"]) for peer in theirs.values()),
        ]
        row = [
            *(scenario, density, snr),
            *(f"{alpha:.3f} / {beta:.3f}" for alpha, beta in pairs),
            f"{(1 - ours['beta']) / (1 - rival['beta']):.2f}",
            f"{over_bound(result.table, truth, scenario, recording.amplitude):.2f}",
        ]
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(f"\nAhead of trackpy in both alpha and beta: {wins} of {len(CELLS)}")


def speed(args: argparse.Namespace) -> None:
    """On movies of the challenge's size, and on their true points, after everything has been compiled.

    On movies trackpy runs with its quickest settings, so its scores here are below those of `grid`.
    """
    movie, truth = simulate_particles("vesicle", Recording(frames=6, shape=(128, 128)))
    track(movie), track(truth), peers.link_trackpy(peers.locate(movie.frames, 7, 1, 4), 5, 1)
    print("| Input | jointtrack s | trackpy s | Ratio | jointtrack alpha / beta | trackpy alpha / beta |")
    print("|---" * 6 + "|")

    def row(name: str, ours: tuple, theirs: tuple, truth: pd.DataFrame, shortest: int = 1) -> None:
        tables = ours[0].table, peers.bridged(peers.without_stubs(theirs[0], shortest))
        scores = ["{alpha:.3f} / {beta:.3f}".format(**particle_scores(table, truth)) for table in tables]
        times = [f"{value:.2f}" for value in (ours[1], theirs[1], ours[1] / theirs[1])]
        print("|", " | ".join([name, *times, *scores]), "|", flush=True)

    for density, snr in [("low", 1), ("low", 2), ("low", 4), ("low", 7), ("high", 4)]:
        movie, truth = simulate_particles("vesicle", Recording(snr, density, seed=2 * FIRST_SEED + snr))
        tuned = json.loads(peer_file(args, (density, "vesicle", snr)).read_text())["trackpy"]
        theirs = peers.timed_trackpy(movie.frames, len(truth), tuned["settings"])
        row(f"movie, {density} density, SNR {snr}", timed(track, movie), theirs, truth, tuned["shortest"])
        if snr == 4:
            points = truth.drop(columns="track_id").sort_values("frame")
            row(
                f"table, {density} density",
                timed(track, points),
                timed(peers.link_trackpy, points, 8, 0),
                truth,
            )
    rng = np.random.default_rng(FIRST_SEED)
    for name, count, frames, side, step in [
        ("10,000 points × 10", 10_000, 10, 3000, 2),
        ("cluster of 50 × 20", 50, 20, 3, 1),
    ]:
        position = rng.uniform(0, side, (count, 2)) + rng.normal(0, step, (frames, count, 2)).cumsum(axis=0)
        frame, track_id = np.divmod(np.arange(count * frames), count)
        points = pd.DataFrame({"frame": frame, "y": position[..., 0].ravel(), "x": position[..., 1].ravel()})
        theirs = timed(peers.link_trackpy, points, 4 * step, 0)
        row(f"table, {name} frames", timed(track, points), theirs, points.assign(track_id=track_id))


def beads(args: argparse.Namespace) -> None:
    """trackpy follows its own tutorial for this movie, on the green channel."""
    pixel, rate = 1 / 2.85, 24
    print("jointtrack:", track(args.folder, pixel_size=pixel, frame_interval=1 / rate), flush=True)
    spots = trackpy.batch(read_movie(args.folder, channel=1).frames, 11, minmass=20, invert=True, processes=1)
    tracks = trackpy.filter_stubs(trackpy.link(spots, 5, memory=3), 25).reset_index(drop=True)
    tracks = tracks.query("mass > 50 and size < 2.6 and ecc < 0.3")
    msd = trackpy.emsd(trackpy.subtract_drift(tracks.copy()).reset_index(drop=True), pixel, rate)
    power, scale = np.polyfit(np.log(msd.index), np.log(msd), 1)
    line = np.polyfit(msd.index[:10], msd.iloc[:10], 1)[0]
    print(f"trackpy: D = {math.exp(scale) / 4:.4f} µm²/s by the tutorial's power law (exponent {power:.2f})")
    print(f"trackpy: D = {line / 4:.4f} µm²/s by a line through 10 lags")
    for celsius, viscosity in [(20, 1.002e-3), (25, 0.890e-3)]:
        expected = 1.380649e-23 * (273.15 + celsius) / (3 * math.pi * viscosity * 1e-6) * 1e12
        print(f"Stokes–Einstein at {celsius} °C: {expected:.3f} µm²/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["grid", "speed", "beads"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=256, help="of the grid's movies, in pixels")
    parser.add_argument("--frames", type=int, default=60)
    arguments = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"
    torch.set_num_threads(1)
    {"grid": grid, "speed": speed, "beads": beads}[arguments.part](arguments)
