"""Scoring a result. It stands apart from `api` because it needs neither PyTorch nor numba."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jointtrack.analysis.scores import score
from jointtrack.core.errors import InputError
from jointtrack.core.truth import Truth
from jointtrack.io.ctc import read_result, read_truth
from jointtrack.io.foreign_graph import find_geff, read_graph
from jointtrack.io.movie import positive


def as_truth(truth: Any) -> Truth:
    if not isinstance(truth, Truth | str | os.PathLike):
        raise InputError(f"The truth is of type {type(truth).__name__}. Give a truth folder such as 01_GT.")
    return truth if isinstance(truth, Truth) else read_truth(os.fspath(truth))


def _holds_particles(result: Any) -> bool:
    if not isinstance(result, str | os.PathLike):
        return getattr(result, "masks", None) is None
    path = Path(result).expanduser()
    return path.suffix.lower() in (".xml", ".csv") or (path / "isbi.xml").is_file()


def evaluate(
    result: Any,
    truth: Any,
    masks: Any = None,
    pixel_size: float | Sequence[float] | None = None,
    radius: float | None = None,
) -> dict[str, float]:
    """The measures of a result, its folder, or any tracker's CTC folder or GEFF, against truth such as 01_GT.

    Cells get those of the Cell Tracking Challenge. Particles get those of the 2012 particle challenge, and
    either argument may then be that challenge's XML, or a table with `track_id`.

    Args:
        masks: The label images of a GEFF that does not lead to them. With none, its points are scored.
        pixel_size: For a GEFF whose positions are not in pixels: in their unit, one number or one per axis.
            For a table of particles that is not, in µm.
        radius: Score the points, which may lie this many pixels from a true marker.
    """
    if isinstance(result, str | os.PathLike) and (graph := find_geff(Path(result).expanduser())):
        return _score_graph(graph, as_truth(truth), masks, pixel_size, radius)
    is_particles = _holds_particles(result)
    if masks is not None or radius is not None or (pixel_size is not None and not is_particles):
        raise InputError("masks, pixel_size and radius are options for a GEFF. Leave them out.")
    if is_particles:
        from jointtrack.analysis.particle_scores import particle_scores
        from jointtrack.io.tracks import read_tracks

        if pixel_size is not None:
            pixel_size = positive(pixel_size, "pixel_size", (1, 2, 3), "one positive number, or one per axis")
        found = result.table if hasattr(result, "masks") else read_tracks(result, pixel_size)
        return particle_scores(found, read_tracks(truth, pixel_size))
    masks, lineage = (
        read_result(os.fspath(result))
        if isinstance(result, str | os.PathLike)
        else (result.labels, result.lineage)
    )
    return score(masks, lineage, as_truth(truth))


def _score_graph(path: Path, truth: Truth, masks: Any, pixel_size: Any, radius: Any) -> dict[str, float]:
    from jointtrack.analysis.graph_scores import score_objects, score_points

    shape = (len(truth.markers), *truth.markers[0].shape)
    if pixel_size is not None:
        pixel_size = positive(
            pixel_size, "pixel_size", (1, len(shape) - 1), "one positive number, or one per axis"
        )
    if radius is not None:
        (radius,) = positive(radius, "radius", (1,), "one positive number, in pixels")
    graph = read_graph(path, shape, masks, pixel_size)
    if graph.masks is None or radius is not None:
        return score_points(graph.lineage, graph.position, truth, radius)
    return score_objects(graph.lineage, graph.position, graph.masks, truth)
