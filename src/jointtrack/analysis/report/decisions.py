"""The least certain decisions, each with crops of the frames around it."""

from typing import Any

import numpy as np
import pandas as pd

from jointtrack.analysis.report.pictures import Footage

_SHOWN = 24
_TOLD = ("kind", "track_id", "choice", "p_choice", "runner_up", "p_runner_up")
_ROLES = {"": "own", "2": "own", "3": "other"}  # the third is a runner-up, or a second daughter
_CERTAIN = 0.99
_CROP_SIDE = 200  # px, at most
_CROP_DIAMETERS = 4


def least_certain(table: pd.DataFrame) -> pd.DataFrame:
    """The review.csv of particles: each doubtful track's weakest point or link, worst first."""
    place = [name for name in ("frame", "z", "y", "x") if name in table]
    seen = table[~table["interpolated"]]
    here, before = seen[place], seen.groupby("track_id")[place].shift()
    is_link = (seen["p_link"] < seen["p_object"]) & before["frame"].notna()
    p_choice = seen["p_link"].where(is_link, seen["p_object"])
    doubts = pd.DataFrame(
        {
            "kind": np.where(is_link, "link", "object"),
            **{name: before[name].where(is_link, here[name]) for name in place},
            **{f"{name}2": here[name].where(is_link) for name in place},
            "track_id": seen["track_id"],
            "choice": np.where(is_link, "the same particle", "a real particle"),
            "p_choice": p_choice,
            "runner_up": np.where(is_link, "another, or none", "none"),
            "p_runner_up": 1 - p_choice,
        }
    ).astype({"frame": int, "frame2": "Int64"})
    worst = doubts[p_choice < _CERTAIN].sort_values("p_choice", kind="stable")
    return worst.drop_duplicates("track_id", ignore_index=True)


def decision_cards(review: pd.DataFrame, footage: Footage, diameter: float) -> list[dict[str, Any]]:
    """`review` is as in review.csv, and `diameter` that of a typical object."""
    return [_card(row, footage, diameter) for row in review.head(_SHOWN).to_dict("records")]


def _card(row: dict[Any, Any], footage: Footage, diameter: float) -> dict[str, Any]:
    axes = [axis for axis in "zyx" if axis in row]
    ends: list[dict[str, Any]] = [
        {"role": role, **{name: float(row[name + suffix]) for name in ("frame", *axes)}}
        for suffix, role in _ROLES.items()
        if pd.notna(row.get(f"frame{suffix}"))
    ]
    own = [end for end in ends if end["role"] == "own"]
    low, high = ({axis: pick(end[axis] for end in own) for axis in axes} for pick in (min, max))
    frames = _frames_around([int(end["frame"]) for end in own], footage)
    side = _CROP_DIAMETERS * diameter + max(high[axis] - low[axis] for axis in "yx")
    top, left = ((low[axis] + high[axis] - side) / 2 + 0.5 for axis in "yx")
    corner = [max(int(top), 0), max(int(left), 0)]
    slab = [slice(max(round(low["z"]) - 1, 0), round(high["z"]) + 2)] if "z" in axes else []
    box = (*slab, *(slice(at, at + int(side) + 2) for at in corner))
    pictures = footage.cropped(box).pictures(np.array(frames), _CROP_SIDE)
    return {
        **{name: None if pd.isna(row[name]) else row[name] for name in _TOLD},
        "ends": ends,
        "view": {"top": top, "left": left, "width": side, "height": side},
        "crops": [
            {"frame": frame, "top": corner[0], "left": corner[1], **picture}
            for frame, picture in zip(frames, pictures, strict=True)
        ],
    }


def _frames_around(own: list[int], footage: Footage) -> list[int]:
    """The decision's own frames, and then one between, before or after them, to make three."""
    first, last = min(own), max(own)
    wanted = dict.fromkeys([first, last, (first + last) // 2, first - 1, last + 1])
    return sorted([frame for frame in wanted if 0 <= frame < (footage.shape or [np.inf])[0]][:3])
