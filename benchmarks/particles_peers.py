"""trackpy and byotrack on particle movies, with their settings chosen on the truth."""

import warnings
from collections.abc import Callable
from functools import cache
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import trackpy

from jointtrack.analysis.particle_scores import particle_scores

trackpy.quiet()
warnings.filterwarnings("ignore", module="trackpy")

# The first values are where the search starts.
SPOTS: dict[str, list] = {
    "share": [1.0, 0.4, 0.6, 0.8, 0.9, 0.95, 1.1, 1.25, 1.5, 2.0],  # spots kept, over the true number
    "filter": [
        (7, 1.4, 4),
        (5, 1.0, 3),
        (7, 1.0, 5),
        (9, 1.8, 5),
        (5, 1.4, 3),
    ],  # diameter, noise, separation
    "rank": ["signal", "mass"],  # the column that is thresholded
}
TRACKPY = {"reach": [7, 2, 3, 4, 5, 6, 8, 9, 11], "memory": [1, 0, 2, 3], "predict": [False, True]}
BYOTRACK = {"reach": [7, 3, 5, 9, 11], "memory": [1, 0, 2], "order": [0, 1], "process": [2.0, 0.7]}
SHORTEST = [1, 2, 3, 4, 6, 9]


def locate(frames: np.ndarray, diameter: int, noise_size: float, separation: int) -> pd.DataFrame:
    options = {"noise_size": noise_size, "separation": separation, "threshold": 0.2, "percentile": 30}
    # The background is taken over a wider window than the spot, and floats keep faint spots from rounding.
    return trackpy.batch(frames.astype(np.float32), diameter, smoothing_size=15, processes=1, **options)


def link_trackpy(spots: pd.DataFrame, reach: float, memory: int, predict: bool = False) -> pd.DataFrame:
    """Adaptive search keeps crowded subnetworks from taking hours."""
    trackpy.linking.Linker.MAX_SUB_NET_SIZE_ADAPTIVE = 12
    link = trackpy.predict.NearestVelocityPredict().link_df if predict else trackpy.link
    linked = link(spots, reach, memory=memory, adaptive_stop=reach / 20, adaptive_step=0.9)
    return linked.rename(columns={"particle": "track_id"}).reset_index(drop=True)


def link_byotrack(spots: pd.DataFrame, reach: float, memory: int, order: int, process: float) -> pd.DataFrame:
    import byotrack
    import torch
    from byotrack.implementation.linker.frame_by_frame import kalman_linker as kalman

    noise = {"detection_std": 0.5, "process_std": process, "kalman_order": order}
    linker = kalman.KalmanLinker(
        kalman.KalmanLinkerParameters(float(reach), **noise, n_valid=2, n_gap=memory, cost="euclidean")
    )
    positions, frame = torch.tensor(spots[["y", "x"]].to_numpy(np.float32)), spots["frame"].to_numpy()
    tracks = linker.run(
        None, [byotrack.PointDetections(positions[frame == t]) for t in range(frame.max() + 1)]
    )
    rows = [
        (number, track.start + offset, y, x)
        for number, track in enumerate(tracks)
        for offset, (y, x) in enumerate(track.points.tolist())
    ]
    return pd.DataFrame(rows, columns=["track_id", "frame", "y", "x"]).dropna()


def bridged(tracks: pd.DataFrame) -> pd.DataFrame:
    """With a position in each gap, which the measures reward."""
    tracks = tracks.sort_values(["track_id", "frame"])
    span = tracks["frame"].max() + 1
    key, ends = (
        tracks["track_id"] * span + tracks["frame"],
        tracks.groupby("track_id")["frame"].agg(["min", "max"]),
    )
    every = np.concatenate(
        [track * span + np.arange(first, last + 1) for track, first, last in ends.itertuples()]
    )
    filled = {axis: np.interp(every, key, tracks[axis]) for axis in "yx"}
    return pd.DataFrame({"track_id": every // span, "frame": every % span, **filled})


def without_stubs(tracks: pd.DataFrame, shortest: int) -> pd.DataFrame:
    return tracks[tracks.groupby("track_id")["frame"].transform("size") >= shortest]


def descend(grid: dict[str, list], start: dict[str, Any], score: Callable[..., dict]) -> dict[str, Any]:
    """Coordinate descent on beta until nothing changes. A number moves to its neighbours while that helps."""
    best = {name: values[0] for name, values in grid.items()} | start
    while True:
        before = best
        for name, values in grid.items():
            while True:
                tried = values
                if type(best[name]) in (int, float):
                    at = sorted(values).index(best[name])
                    tried = sorted(values)[max(at - 1, 0) : at + 2]
                better = max(
                    [best, *(best | {name: value} for value in tried)], key=lambda s: score(**s)["beta"]
                )
                if better == best:
                    break
                best = better
        if best == before:
            return best


def strongest(spots: pd.DataFrame, rank: str, count: float) -> pd.DataFrame:
    return spots.nlargest(round(count), rank).sort_values("frame")[["frame", "y", "x"]]


def tuned(frames: np.ndarray, truth: pd.DataFrame, snr: float, byotrack: bool) -> dict[str, dict[str, Any]]:
    """Each peer's scores and settings at its best beta, and the best alpha of any setting that was tried.

    byotrack links the spots that served trackpy best.
    """
    located = cache(lambda filter: locate(frames, *filter))

    def best_of(
        link: Callable[..., pd.DataFrame], grid: dict[str, list], start: dict[str, Any]
    ) -> dict[str, Any]:
        alphas = []

        @cache
        def score(share: float, filter: tuple, rank: str, **settings: Any) -> dict[str, Any]:
            tracks = link(strongest(located(filter), rank, share * len(truth)), **settings)
            whole = bridged(tracks) if len(tracks) else tracks
            seen = whole["track_id"].map(tracks["track_id"].value_counts())
            scores = [particle_scores(whole[seen >= n], truth) | {"shortest": n} for n in SHORTEST]
            alphas.extend(found["alpha"] for found in scores)
            return max(scores, key=lambda found: found["beta"])

        settings = descend(grid, start, score)
        return {**score(**settings), "best_alpha": max(alphas), "settings": settings}

    results = {"trackpy": best_of(link_trackpy, SPOTS | TRACKPY, {"reach": 5} if snr < 2 else {})}
    if byotrack:
        spots = {name: results["trackpy"]["settings"][name] for name in SPOTS}
        results["byotrack"] = best_of(link_byotrack, BYOTRACK, spots)
    return results


def timed_trackpy(frames: np.ndarray, count: int, settings: dict[str, Any]) -> tuple[pd.DataFrame, float]:
    """Tracks and CPU seconds with trackpy's quickest settings that keep as many spots: `minmass` is known."""
    diameter, noise_size, separation = settings["filter"]
    options = {"noise_size": noise_size, "separation": separation, "processes": 1}
    sample = trackpy.batch(frames[:5], diameter, **options)
    minmass = sample["mass"].nlargest(round(5 * settings["share"] * count / len(frames))).min()
    start = process_time()
    spots = trackpy.batch(frames, diameter, minmass=minmass, **options)
    tracks = link_trackpy(spots, settings["reach"], settings["memory"])
    return tracks, process_time() - start
