"""Puts the page together: its text from a template, and all that its scripts draw as JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from jointtrack.analysis.measures import by_quantity, caption
from jointtrack.analysis.report.decisions import decision_cards
from jointtrack.analysis.report.packing import pack_rounded, pack_whole
from jointtrack.analysis.report.pictures import Footage
from jointtrack.analysis.summary import Summary, column_of_mean
from jointtrack.core.geometry import ball_diameter

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("data", "stage", "player", "charts", "lineages", "decisions", "main")  # each uses those before
_FRAMES, _OBJECTS = 600, 500_000  # the most that the page holds
_PIXELS, _FEWEST = 2**27, 100  # the most that is read again for it, if that leaves so many frames
_POSITION_BITS = 15


@dataclass(frozen=True)
class Report:
    """
    Attributes:
        name: Of the movie.
        noun: `cell` or `particle`.
        review: The doubtful decisions, worst first.
        facts: To show at the top, beside the counts and the calibration.
    """

    name: str
    noun: str
    summary: Summary
    footage: Footage
    review: pd.DataFrame
    facts: Mapping[str, str]
    warnings: Sequence[str] = ()

    def write(self, path: Path) -> None:
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
        )
        data = self._data()
        page = templates.get_template("page.html").render(
            report=self,
            facts=self._overview() | dict(self.facts),
            data=data,
            style=(_ASSETS / "page.css").read_text("utf-8"),
            script="\n".join((_ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS),
        )
        path.write_text(page, "utf-8", errors="replace")  # a file's name need not be valid text

    @cached_property
    def stride(self) -> int:
        """One frame in so many is shown."""
        summary = self.summary
        frames, pixels = len(summary.frame_numbers), math.prod(self.footage.shape)
        for_reading = min(pixels / _PIXELS, frames / _FEWEST)
        return math.ceil(max(frames / _FRAMES, len(summary.table) / _OBJECTS, for_reading, 1))

    def _overview(self) -> dict[str, str]:
        frames, tracks = self.summary.frames, self.summary.tracks
        counts = {
            "frames": f"{len(frames):,}",
            f"{self.noun}s, first to last frame": " → ".join(f"{n:,}" for n in frames["count"].iloc[[0, -1]]),
            "tracks": f"{len(tracks):,}",
        }
        if self.noun == "cell":
            counts["divisions"] = f"{tracks['divides'].sum():,}"
            counts["whole cycles"] = f"{tracks['whole_cycle'].sum():,}"
        if tracks["whole_cycle"].any():
            column = by_quantity(tracks.columns)["cycle_length"]
            length, unit = tracks[column].median(), caption(column)[1]
            in_hours = unit == "min" and length >= 180
            counts["median cycle"] = f"{length / 60:.1f} h" if in_hours else f"{length:.3g} {unit}"
        units = self.summary.units
        if units.name == "pixel":
            counts["pixel size"] = f"{units.size:.3g} µm" if units.size else "unknown"
        counts["frame interval"] = f"{units.interval:.4g} s" if units.interval else "unknown"
        return counts

    def _data(self) -> dict[str, Any]:
        table, units, frames = self.summary.table, self.summary.units, self.summary.frames[:: self.stride]
        numbers = frames["frame"].to_numpy()
        objects = table[table["frame"].isin(numbers)].sort_values("frame", kind="stable")
        tracks = self.summary.tracks[self.summary.tracks["lineage_id"].isin(objects["lineage_id"])]
        tracks = tracks.sort_values("first_frame", kind="stable")  # mothers before their daughters
        ids, field = pd.Index(tracks["track_id"]), self._field()
        measures = list(by_quantity(table.columns).values())
        diameter = self._diameter(field)
        return {
            "noun": self.noun,
            "frames": numbers.tolist(),
            "interval": units.interval,
            "micrometres": units.size,
            "field": field,
            "diameter": diameter,
            "pictures": self.footage.pictures(numbers),
            "starts": [*objects["frame"].searchsorted(numbers).tolist(), len(objects)],
            "objects": {
                "track": pack_whole(ids.get_indexer(pd.Index(objects["track_id"]))),
                "label": pack_whole(objects["label"]),
                **{axis: pack_rounded(objects[axis], _POSITION_BITS) for axis in "yx"},
                "certainty": pack_rounded(np.fmin(objects["p_object"], objects["p_link"]), 8),
                **{name: pack_rounded(objects[name].astype(float)) for name in measures},
            },
            "tracks": {
                "mother": pack_whole(ids.get_indexer(pd.Index(tracks["parent_id"]))),
                **{
                    name: pack_whole(tracks[name])
                    for name in (
                        "track_id",
                        "lineage_id",
                        "generation",
                        "first_frame",
                        "last_frame",
                        "divides",
                    )
                },
            },
            "charts": [_chart(frames, name) for name in ("count", *measures) if "displacement" not in name],
            "decisions": decision_cards(self.review, self.footage, diameter),
        }

    def _field(self) -> dict[str, float]:
        """What the player shows, with a pixel's centre at 0.5: the frame, or else all points."""
        if self.footage.shape:
            return {"top": 0, "left": 0, "height": self.footage.shape[-2], "width": self.footage.shape[-1]}
        points = self.summary.table[["y", "x"]].to_numpy()
        low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else np.zeros((2, 2))
        room = 0.04 * (high - low).max() or 1
        (top, left), (height, width) = (low + 0.5 - room).tolist(), (high - low + 2 * room).tolist()
        return {"top": top, "left": left, "height": height, "width": width}

    def _diameter(self, field: dict[str, float]) -> float:
        """Of a typical cell, or of the ring that marks a particle."""
        table, spacing = self.summary.table, self.summary.units.spacing
        sizes = table.filter(items=["area_px", "volume_px"]).dropna().to_numpy(float)
        if sizes.size:
            return float(ball_diameter(np.median(sizes) * math.prod(spacing), len(spacing)))
        return 8.0 if self.footage.shape else max(field["width"], field["height"]) / 60


def _chart(frames: pd.DataFrame, column: str) -> dict[str, Any]:
    (title, unit), mean = caption(column), column_of_mean(column)
    curves = frames.reindex(columns=[mean, f"{mean}_low", f"{mean}_high"]).to_numpy(float).T
    packed = {
        name: pack_rounded(curve, 20) for name, curve in zip(("mean", "low", "high"), curves, strict=True)
    }
    return {"column": column, "title": title, "unit": unit, "curves": packed}
