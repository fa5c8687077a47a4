"""Any tracker's result in GEFF, whatever it calls its properties."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.lineage import Lineage
from jointtrack.io.ctc import read_result
from jointtrack.io.folder import refuse_unfinished
from jointtrack.io.masks import read_masks
from jointtrack.io.movie import read_movie
from jointtrack.io.source import check_memory
from jointtrack.io.stores import is_zarr, opened_store, readable

_FRAME = ("frame", "t", "time", "timepoint")
_VECTOR = ("pos", "position", "coords", "centroid")
_NUMBERED_AXIS = re.compile(r"(coord|axis|centroid)[-_]?\d")


@dataclass(frozen=True)
class ForeignGraph:
    """
    Attributes:
        lineage: Its labels are those of `masks` if the file says which they are, and otherwise 0.
        position: Of each node, in pixels.
    """

    lineage: Lineage
    position: np.ndarray
    masks: np.ndarray | None


def find_geff(path: Path) -> Path | None:
    """The store itself, or the one graph in a Zarr group."""
    refuse_unfinished(path)
    return next(filter(_is_geff, (path, *sorted(path.iterdir()))), None) if is_zarr(path) else None


def _is_geff(path: Path) -> bool:
    if not is_zarr(path):
        return False
    with opened_store(path) as root:
        return "geff" in root.attrs


def read_graph(
    path: Path, shape: tuple[int, ...], masks: Any = None, pixel_size: Sequence[float] | float | None = None
) -> ForeignGraph:
    """
    Args:
        shape: The movie's: (time, [z], y, x).
        masks: The tracker's label images, if the file does not lead to them.
        pixel_size: In the unit of the file's positions, if that is not pixels.
    """
    from geff.core_io import read_to_memory

    with opened_store(path) as root:
        for _, member in root.members(max_depth=None):
            if hasattr(member, "shape"):
                check_memory(member.shape, member.dtype, path)
                readable(member, path)
        graph = read_to_memory(path)
        metadata, keep = graph["metadata"], _chosen(graph["node_props"], len(graph["node_ids"]))
        nodes = {name: part["values"][keep] for name, part in graph["node_props"].items()}
        frame = _frames(nodes, metadata.axes or [], shape[0], path)
        order = np.argsort(frame, kind="stable")
        nodes, frame = {name: values[order] for name, values in nodes.items()}, frame[order]
        edges = graph["edge_ids"][_chosen(graph["edge_props"], len(graph["edge_ids"]))]
        predecessor = _predecessors(graph["node_ids"][keep][order], edges, frame, path)
        position = _positions(nodes, metadata.axes or [], len(shape) - 1, pixel_size, path)
        if masks is None:
            masks, label = _own_masks(path, metadata.related_objects or [], nodes, frame, shape)
        else:
            masks, label = read_masks(masks, "TZYX" if len(shape) == 4 else "TYX").frames, None
    label = np.zeros(len(frame), np.int64) if label is None else label.astype(np.int64)
    return ForeignGraph(Lineage(frame, label, predecessor), position, masks)


def _chosen(properties: dict[str, Any], count: int) -> np.ndarray:
    """A graph of candidates marks its solution."""
    return properties["solution"]["values"].astype(bool) if "solution" in properties else np.ones(count, bool)


def _frames(nodes: dict[str, np.ndarray], axes: Sequence[Any], length: int, path: Path) -> np.ndarray:
    time = next((axis for axis in axes if axis.type == "time"), None)
    named = {name.lower(): name for name in nodes}
    name = named.get("frame") or (time and time.name) or next((named[n] for n in _FRAME if n in named), None)
    if name is None:
        raise InputError(
            f"{path} has no time axis, only the properties {', '.join(nodes)}. Declare its axes."
        )
    frame = nodes[name].astype(float)
    if time and name == time.name and time.unit not in (None, "frame") and time.scale is None:
        frame = frame / np.diff(np.unique(frame)).min(initial=np.inf)
    if not (np.isclose(frame, frame.round(), atol=0.01) & (frame >= 0) & (frame.round() < length)).all():
        raise InputError(
            f"{name} runs from {frame.min():g} to {frame.max():g} in {path}, but the truth has the "
            f"frames 0 to {length - 1}. Give the truth of the same movie."
        )
    return frame.round().astype(np.int64)


def _predecessors(ids: np.ndarray, edges: np.ndarray, frame: np.ndarray, path: Path) -> np.ndarray:
    """Edges are taken forwards in time, whichever way they point."""
    order = np.argsort(ids)
    ends = order[np.searchsorted(ids[order], edges[np.isin(edges, ids).all(axis=1)])]
    source, target = np.unique(np.sort(ends, axis=1), axis=0).T  # nodes are sorted by frame
    wrong = (frame[source] == frame[target]) | (np.bincount(target, minlength=len(ids))[target] > 1)
    if wrong.any():
        raise InputError(
            f"In {path}, node {ids[target[wrong][0]]} has several predecessors, or one in its own frame. "
            "The challenge's measures know no merges: keep one link into each node."
        )
    predecessor = np.full(len(ids), -1)
    predecessor[target] = source
    return predecessor


def _positions(
    nodes: dict[str, np.ndarray], axes: Sequence[Any], ndim: int, pixel_size: Any, path: Path
) -> np.ndarray:
    space = [axis for axis in axes if axis.type == "space"]
    names = [axis.name for axis in space] or [
        n for n in nodes if re.fullmatch("(position_)?[xyz]", n.lower())
    ]
    if all(name[-1].lower() in "xyz" for name in names):
        names.sort(key=lambda name: name[-1].lower(), reverse=True)
    names = names or sorted(filter(_NUMBERED_AXIS.fullmatch, nodes)) or [n for n in _VECTOR if n in nodes][:1]
    position = np.column_stack([np.empty((len(next(iter(nodes.values()))), 0)), *(nodes[n] for n in names)])
    if position.shape[1] < ndim or not np.isfinite(position).all():
        raise InputError(
            f"{path} does not give every node a position in {ndim}D; it has the properties "
            f"{', '.join(nodes)}. Declare its axes."
        )
    units = {axis.unit for axis in space if axis.scale is None} - {None, "pixel", "pixels"}
    if units and pixel_size is None:
        raise InputError(
            f"{path} has positions in {min(units)}. Give the size of a pixel in that unit: pixel_size=."
        )
    return position[:, -ndim:] / np.asarray(pixel_size or 1)


def _own_masks(
    path: Path,
    related: Sequence[Any],
    nodes: dict[str, np.ndarray],
    frame: np.ndarray,
    shape: tuple[int, ...],
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Label images that the graph names, that its nodes carry, or that lie beside it in our result."""
    for other in related:
        if other.type == "labels":
            stated = other.model_dump()
            masks = read_movie(path / other.path, "TZYX" if len(shape) == 4 else "TYX").frames
            return masks, nodes.get(stated.get("node_prop") or stated.get("label_prop"))
    if "mask" in nodes and "bbox" in nodes:
        masks, label = np.zeros(shape, np.uint32), np.arange(len(frame)) + 1
        for t, value, mask, box in zip(frame, label, nodes["mask"], nodes["bbox"], strict=True):
            masks[(t, *map(slice, *np.split(box, 2)))][mask > 0] = value
        return masks, label
    if "label" in nodes and (path.parent / "ctc").is_dir():
        return read_result(path.parent)[0], nodes["label"]
    return None, None
