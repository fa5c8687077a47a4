"""The least certain decisions, each with crops of the frames around it."""

from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.report.pictures import Footage

_SHOWN = 24
_TOLD = ("kind", "track_id", "choice", "p_choice", "runner_up", "p_runner_up")
_CERTAIN = 0.99
_CROP_SIDE = 200  # px, at most
_CROP_DIAMETERS = 4


def least_certain(table: pd.DataFrame) -> pd.DataFrame:
    """For a tracker that lists no doubts: each track's least likely object or link, worst first."""
    place = [name for name in ("frame", "z", "y", "x") if name in table]
    seen = table.loc[~table["interpolated"], ["track_id", *place, "p_object", "p_link"]]
    before = seen.groupby("track_id")[place].shift()
    is_link = (seen["p_link"] < seen["p_object"]) & before["frame"].notna()
    doubts = seen.join(before[is_link].add_suffix("2")).assign(
        kind=np.where(is_link, "link", "object"), p_choice=seen["p_link"].where(is_link, seen["p_object"])
    )
    worst = doubts[doubts["p_choice"] < _CERTAIN].sort_values("p_choice", kind="stable")
    worst = worst.drop_duplicates("track_id")
    choices = {"link": "these are one and the same", "object": "this is exactly one real object"}
    return worst.assign(choice=worst["kind"].map(choices), runner_up=None, p_runner_up=np.nan)


def decision_cards(review: pd.DataFrame, footage: Footage, diameter: float) -> list[dict[str, Any]]:
    """`review` is as in review.csv, and `diameter` that of a typical object."""
    return [_card(row, footage, diameter) for row in review.head(_SHOWN).to_dict("records")]


def _card(row: dict[Any, Any], footage: Footage, diameter: float) -> dict[str, Any]:
    place = [name for name in ("frame", "z", "y", "x") if name in row]
    ends = pd.DataFrame([[row[name + end] for name in place] for end in ("", "2")], columns=place)
    ends = ends.dropna().astype(float)
    low, high = ends.min(), ends.max()
    first, last = int(low["frame"]), int(high["frame"])
    around = np.unique([first - 1, first, last, last + 1])
    frames = around[(around >= 0) & (around < (footage.shape or [np.inf])[0])][:3]
    side = _CROP_DIAMETERS * diameter + max(high["y"] - low["y"], high["x"] - low["x"])
    top, left = ((low[axis] + high[axis] - side) / 2 + 0.5 for axis in "yx")
    corner = [0, 0]
    if footage.shape:
        corner = [max(int(top), 0), max(int(left), 0)]
        slab = [slice(max(round(low["z"]) - 1, 0), round(high["z"]) + 2)] if "z" in row else []
        footage = footage.cropped((*slab, *(slice(at, at + int(side) + 2) for at in corner)))
    pictures = footage.pictures(frames, _CROP_SIDE)
    return {
        **{name: None if pd.isna(row[name]) else row[name] for name in _TOLD},
        "ends": ends.to_dict("records"),
        "view": {"top": top, "left": left, "width": side, "height": side},
        "crops": [
            {"frame": int(frame), "top": corner[0], "left": corner[1], **picture}
            for frame, picture in zip(frames, pictures, strict=True)
        ],
    }
