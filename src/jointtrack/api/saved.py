"""Opening a result folder."""

import json
import logging
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jointtrack.api.inputs import Options, read
from jointtrack.config import check, compose
from jointtrack.core.errors import InputError
from jointtrack.core.frames import stretches
from jointtrack.core.geometry import ball_diameter
from jointtrack.core.movie import Movie
from jointtrack.detect.pieces import COUNT, Pieces
from jointtrack.detect.runs import Runs
from jointtrack.io.ctc import read_result
from jointtrack.io.folder import RECORD, check_result
from jointtrack.io.pins import PINS, read_pins
from jointtrack.io.sheet import numbers, read_sheet, uncut
from jointtrack.joint.confidence import PROBABILITIES
from jointtrack.pipeline.cells import Tracked
from jointtrack.pipeline.correction.state import State
from jointtrack.pipeline.correction.store import opened_state
from jointtrack.pipeline.record import Recorder
from jointtrack.pipeline.result import OF_SOURCE, STATE, Result
from jointtrack.sampling.kernel import HOST

log = logging.getLogger(__name__)


def load(folder: str | Path, movie: Any = None) -> Result:
    """Open a saved result of a cell tracker.

    Args:
        movie: As for `track`, if it has moved. Without it, corrected cells have no intensities.
    """
    folder, recorder = Path(folder).expanduser(), Recorder(quiet=True)
    record = _record(folder)
    config = record["config"] | {"pins": None}
    with recorder.stage("read"):
        if (folder / STATE).is_dir():
            with opened_state(folder / STATE) as (plain, arrays):
                tracked = State.unpacked(plain, arrays).tracked()
                places = [str((folder / place).resolve()) for place in plain["movie"]]
                described = {name: plain["source"][name] for name in OF_SOURCE}
        else:
            tracked, described = _without_state(folder, config).tracked(), {}
            places = [config["input"]] if config["input"] else []
        if movie is None:
            config["input"], found = _sought(places, config, tracked.masks.shape)
        else:
            config["input"] = str(movie) if isinstance(movie, str | Path) else None
            found = _movie(movie, config, tracked.masks.shape)
    source = replace(found or Movie(tracked.masks), **described)
    source = replace(source, pixel_size=source.pixel_size and tuple(source.pixel_size))
    result = replace(
        Result.of(tracked, source, found and source, None, config, recorder), scores=record.get("scores")
    )
    return result if found else result.with_measurements(_table(folder))


def _sought(
    places: list[str], config: dict[str, Any], shape: tuple[int, ...]
) -> tuple[str | None, Movie | None]:
    """The first place that has the movie, and the movie."""
    for place in places:
        with suppress(InputError):
            return place, _movie(place, config, shape)
    if places:
        log.warning("The movie is no longer at %s, so corrected cells get no intensities.", places[0])
    return next(iter(places), None), None


def _record(folder: Path) -> dict[str, Any]:
    check_result(folder)
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        tracker = record["config"]["tracker"]["name"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no {RECORD} from tracking. Give a result folder.") from error
    if tracker == "particles":
        raise InputError(f"{folder} holds particles, which cannot be corrected. Read its tracks.csv instead.")
    return record


def _movie(movie: Any, config: dict[str, Any], shape: tuple[int, ...]) -> Movie:
    values = compose("track") | config
    found = read(
        movie, check(Options, {option.name: values[option.name] for option in fields(Options)}), lazily=True
    )
    if found.frames.shape != shape:
        raise InputError(
            f"The movie has shape {found.frames.shape}, but the result {shape}. Give its own movie."
        )
    return found


def _table(folder: Path) -> pd.DataFrame:
    sheet = read_sheet(folder / "tracks.csv")
    uncut(folder / "tracks.csv")
    if lacking := [name for name in ("frame", "y", "x", "label", *PROBABILITIES) if name not in sheet]:
        raise InputError(f"{folder / 'tracks.csv'} has no column {lacking[0]}. Put the original file back.")
    return sheet.drop(columns="interpolated", errors="ignore").apply(numbers)


def _without_state(folder: Path, config: dict[str, Any]) -> State:
    """Of a result from before state/ was written, or whose state/ was deleted."""
    masks, lineage = read_result(folder)
    runs = Runs.joined([Runs.of(masks[stretch], HOST) for stretch in stretches(masks.shape)])
    objects, ndim = Pieces(runs.numbered()[0], HOST), masks.ndim - 1
    if len(objects) - 1 != len(lineage):
        raise InputError(f"The masks in {folder} do not agree with its res_track.txt. Copy the folder again.")
    nodes = pd.DataFrame({"frame": lineage.frame, "label": lineage.label}, dtype=float)
    rows = nodes.merge(_table(folder).drop_duplicates(["frame", "label"]), how="left")
    columns = {name: rows[name].to_numpy() for name in (*PROBABILITIES, "input_label") if name in rows}
    tracked = Tracked(masks, lineage, columns, {}, objects, np.arange(1, len(objects)))
    diameter = float(ball_diameter(np.median(objects.moments[1:, COUNT]) if len(lineage) else 1, ndim))
    ids = rows.reindex(columns=["track_id", "lineage_id"]).set_axis(["track", "family"], axis=1)
    known = {str(name): values.to_numpy(np.int64) for name, values in ids.dropna(axis=1).items()}
    state = State.of(
        tracked, lineage.predecessor, (1.0,) * ndim, diameter, config.get("border", 0), None, **known
    )
    return replace(state, pins=read_pins(folder / PINS, masks.shape)) if (folder / PINS).exists() else state
