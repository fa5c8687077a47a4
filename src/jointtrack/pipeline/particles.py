"""From a movie or a table to the points that the particle tracker links."""

import copy
import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from jointtrack.core.errors import DimensionError, InputError
from jointtrack.core.movie import Movie
from jointtrack.io.calibration import MICROMETRES
from jointtrack.io.point_table import PointTable
from jointtrack.particles import spots
from jointtrack.particles.look import Look, estimate_look
from jointtrack.particles.points import Points
from jointtrack.particles.tracker import TrackerSettings
from jointtrack.pipeline.particle_model import ParticleModel
from jointtrack.pipeline.particle_result import Units

log = logging.getLogger(__name__)

_SMALLEST = (3, 8, 8)
_UNIT_NAMES = {1e-3: "nanometer", 1.0: "micrometer", 1e3: "millimeter", 1e4: "centimeter", 1e6: "meter"}


@dataclass(frozen=True)
class Source:
    """
    Attributes:
        measurements, others: Our columns and the user's, with a row for each of the points.
        estimates: For run.json.
    """

    points: Points
    units: Units
    measurements: dict[str, np.ndarray]
    others: pd.DataFrame
    estimates: dict[str, Any]


def look_of(movie: Movie, settings: TrackerSettings, device: torch.device) -> Look:
    shape, given = movie.shape, settings.width
    if np.less(shape, least := _SMALLEST[-len(shape) :]).any():
        raise InputError(f"The frames have shape {shape}. Particles need at least {least}. Check the axes.")
    if isinstance(given, list) and len(given) != len(shape):
        raise InputError(f"tracker.width={given} does not fit frames of {shape}. Give a width for each axis.")
    widths = (
        given if isinstance(given, list) or given is None else [max(given / s, 0.5) for s in movie.spacing]
    )
    return estimate_look(movie.frames, settings.dark, widths, device)


def of_movie(movie: Movie, settings: TrackerSettings, model: ParticleModel, device: torch.device) -> Source:
    scorer = _scorer(settings, model, len(movie.shape), device)
    look = look_of(movie, settings, device)
    is_still = len(movie.frames) == 1
    found = spots.find_spots(movie, look, spots.certain if is_still else scorer, device)
    # No link can confirm the spots of a single frame, so they are all kept, like the rows of a table.
    points = replace(found.points, height=None) if is_still else found.points
    units = Units(movie.spacing, movie.pixel_size[-1] if movie.pixel_size else None, movie.frame_interval)
    per_axis = {"measured": found.points.position / movie.spacing, "error": found.error}
    columns = {
        f"{name}_{axis}_px": column
        for name, values in per_axis.items()
        for axis, column in zip(units.axes, values.T, strict=True)
    }
    return Source(points, units, {**columns, "amplitude": found.amplitude}, pd.DataFrame(), asdict(look))


def _scorer(settings: TrackerSettings, model: ParticleModel, ndim: int, device: torch.device) -> spots.Scorer:
    name, network = model.score if settings.score == "auto" else settings.score, model.network
    if name == "filter":
        low, high = settings.clip
        if low >= high:
            raise InputError(
                f"tracker.clip={list(settings.clip)} leaves nothing. Give a low and a high level."
            )
        return spots.clipped(low, high)
    if name == "matched":
        return spots.matched
    if network is None:
        raise InputError(
            "tracker.score=network needs a model with a network. Train one with the detector stage."
        )
    if network.ndim != ndim:
        raise DimensionError(
            f"The network is {network.ndim}D, but the movie is {ndim}D. Use tracker.score=matched."
        )
    return spots.learned(copy.deepcopy(network).to(device).eval())


def of_table(
    table: PointTable, unit: str | None, pixel_size: float | list[float] | None, interval: float | None
) -> Source:
    """Positions become pixels if the size of a pixel is known. `unit` overrides the table's own."""
    if unit is not None:
        table = replace(table, unit=MICROMETRES.get(unit))
    elif table.unit is None and table.dialect.hides_unit:
        log.warning(
            "ImageJ does not name its unit, so positions are taken to be in pixels. "
            "If the image was calibrated, give tracker.unit=um. tracker.unit=px confirms pixels."
        )
    ndim, length = table.position.shape[1], table.unit
    sizes = None if pixel_size is None else np.atleast_1d(np.array(pixel_size, float))
    if sizes is not None and len(sizes) not in (1, ndim):
        raise InputError(f"pixel_size={pixel_size} does not fit {ndim}D points. Give one number, or {ndim}.")
    if ndim == 3 and (table.slices or length is None) and (len(sizes) == 1 if sizes is not None else length):
        raise InputError("The z step of these 3D points is unknown. Give pixel_size=[z,y,x] in µm.")
    if sizes is None and length is not None:
        position, units = table.position, Units((1.0,) * ndim, length, interval, _UNIT_NAMES[length])
        log.warning("Positions stay in %ss, as in the table. Give pixel_size= for pixels.", units.name)
    else:
        spacing = np.ones(ndim) if sizes is None else np.broadcast_to(sizes / sizes[-1], ndim)
        units = Units(tuple(spacing.tolist()), None if sizes is None else float(sizes[-1]), interval)
        position = table.in_pixels(sizes) * spacing
    order = np.argsort(table.frame, kind="stable")
    extent = np.array([np.ptp(column) for column in position.T])
    points = Points(np.unique(table.frame), extent, table.frame[order], position[order], np.zeros(len(order)))
    return Source(points, units, {}, table.others.iloc[order].reset_index(drop=True), {})
