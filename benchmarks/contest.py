"""The errors of jointtrack and of each peer. Every function is meant for a process of its own."""

import resource
import signal
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import torch
from cases import OTHER, Case, in_memory
from peers import plain
from peers.shared import Given, Linked, with_ctc_labels

import jointtrack
from jointtrack.analysis.scores import score, verdicts
from jointtrack.core.geometry import interior
from jointtrack.core.truth import Truth
from jointtrack.detect.images import resize
from jointtrack.detect.maps import LOGIT_RANGE, LOGIT_STEP, Maps

PEERS = {"byotrack": "kalman", "laptrack": "lap", "Ultrack": "ultra"}
TUNING_CELLS = {"byotrack": 5000, "laptrack": 5000, "plain": 2000, "Ultrack": 700}
TUNING_PIXELS, FEWEST_FRAMES = 12_000_000, 4
MOST_BYTES = 10 * 2**30


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def run_ours(case: Case) -> None:
    result = jointtrack.track(case.movie(), case.model(), border=case.border)
    memory, truth = peak_mb(), in_memory(case.truth())
    table = result.table.query("not interpolated").set_index(["frame", "label"])
    table = table.loc[list(zip(result.lineage.frame, result.lineage.label, strict=True))]
    judged = verdicts(result.masks, result.lineage, truth)
    columns = {name: np.stack([table[name], verdict]) for name, verdict in judged.items()}
    np.savez(case.folder / "probabilities.npz", is_mother=result.lineage.is_division(), **columns)
    case.keep("jointtrack", score(result.masks, result.lineage, truth) | {"MB": memory})


def scored(linked: Linked, truth: Truth, border: int) -> dict[str, float]:
    """Without the objects that have no pixel inside the border."""
    lineage, inside = linked.lineage, interior(linked.masks.shape[1:], border)
    keep = np.zeros(len(lineage), bool)
    for t, mask in enumerate(linked.masks):
        keep[lineage.frame == t] = np.isin(lineage.label[lineage.frame == t], mask[inside][mask[inside] > 0])
    kept = with_ctc_labels(linked.masks, lineage.select(keep), linked.seconds)
    return score(kept.masks, kept.lineage, truth)


def full_size(maps: Maps, t: int, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """One frame's foreground probability, and its distance in pixels."""
    level, distance = (resize(torch.from_numpy(image[t]).float(), shape) for image in maps.predicted)
    return (level * LOGIT_STEP - LOGIT_RANGE).sigmoid().numpy(), (distance * maps.truncation / 255).numpy()


def watershed(given: Given, **settings: Any) -> Given:
    """With the plain pipeline's masks in place of ours."""
    frames = (full_size(given.maps, t, given.masks.shape[1:]) for t in range(len(given.masks)))
    masks = [plain.watershed_masks(*frame, given.diameter, **settings).astype(np.uint16) for frame in frames]
    return replace(given, masks=np.stack(masks))


def tracked_input(case: Case) -> Given:
    return Given(case.masks(), case.maps(), case.model().detector.settings.cell_diameter)


def training_input(case: Case, cells: int) -> tuple[Given, Truth]:
    """Frames of the training sequence that hold about so many cells, ending three quarters of the way in."""
    model, movie, truth = case.model(), case.movie(OTHER[case.tracked]), case.truth(OTHER[case.tracked])
    stop = len(movie.frames) * 3 // 4
    so_far = np.bincount(truth.lineage.frame)[stop - 1 :: -1].cumsum()
    length = min(int((so_far <= cells).sum()), TUNING_PIXELS // movie.frames[0].size)
    frames = range(stop - max(length, FEWEST_FRAMES), stop)
    maps = model.detector.maps(movie, frames)
    masks = case.tracking(model, border=0).segment(maps, movie.shape)
    return Given(masks, maps, model.detector.settings.cell_diameter), in_memory(truth.window(frames))


def tune(grid: dict[str, list], errors: Callable[[dict[str, Any]], float]) -> dict[str, Any]:
    """One round of coordinate descent from the grid's first values."""
    best = {name: values[0] for name, values in grid.items()}
    fewest = errors(best)
    for name, values in grid.items():
        for value in values[1:]:
            if (found := errors(best | {name: value})) < fewest:
                best, fewest = best | {name: value}, found
    return best


def _time_is_up(*_: object) -> None:
    raise TimeoutError


def run_peer(case: Case, name: str, cap: int) -> None:
    """`plain` is scikit-image's watershed and byotrack, with the settings that byotrack was tuned to."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    peer = import_module(f"peers.{PEERS.get(name, PEERS['byotrack'])}")

    def link(given: Given, settings: dict[str, Any]) -> Linked:
        if name in PEERS:
            return peer.link(given, **settings)
        return peer.link(watershed(given, **settings), **case.result("byotrack")["settings"])

    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        window, truth = training_input(case, TUNING_CELLS[name])
        grid = peer.GRID if name in PEERS else plain.GRID
        settings = tune(grid, lambda tried: scored(link(window, tried), truth, case.border)["AOGM"])
        signal.signal(signal.SIGALRM, _time_is_up)
        signal.alarm(cap)
        try:
            linked = link(tracked_input(case), settings)
        except (TimeoutError, MemoryError) as error:
            case.keep(name, {"settings": settings, "stopped": type(error).__name__})
            return
        signal.alarm(0)
    cost = {"settings": settings, "MB": peak_mb(), "seconds": linked.seconds}
    scores = scored(linked, case.truth(), case.border)
    # Tuning on one short window can mislead, which must not be why the strongest peer loses.
    if name == "byotrack" and settings != (untuned := {key: values[0] for key, values in grid.items()}):
        other = scored(link(tracked_input(case), untuned), case.truth(), case.border)
        if other["AOGM"] < scores["AOGM"]:
            scores, cost["settings"] = other, untuned
    case.keep(name, scores | cost)
