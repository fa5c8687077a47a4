"""The XML format of the 2012 particle tracking challenge."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from jointtrack.core.errors import InputError

ISBI = "isbi.xml"


def write_isbi(path: Path, tracks: pd.DataFrame) -> None:
    """From a table that is sorted by `track_id` and `frame`."""
    rows = tracks.reindex(columns=["frame", "x", "y", "z"], fill_value=0.0).itertuples(index=False, name=None)
    track = tracks["track_id"].to_numpy()
    opens = np.where(np.diff(track, prepend=track[:1] - 1) != 0, "<particle>\n", "")
    closes = np.where(np.diff(track, append=track[-1:] + 1) != 0, "</particle>\n", "")
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<root>\n<TrackContestISBI2012>\n')
        file.writelines(
            f'{before}<detection t="{t}" x="{x:.9g}" y="{y:.9g}" z="{z:.9g}"/>\n{after}'
            for before, (t, x, y, z), after in zip(opens, rows, closes, strict=True)
        )
        file.write("</TrackContestISBI2012>\n</root>\n")


def read_isbi(path: Path) -> pd.DataFrame:
    """A table of `track_id`, `frame`, `z`, `y` and `x`."""
    try:
        contest = next(ElementTree.parse(path).iter("TrackContestISBI2012"))
        rows = [
            (track, int(point.attrib["t"]), point.get("z", 0), point.attrib["y"], point.attrib["x"])
            for track, particle in enumerate(contest.iter("particle"), 1)
            for point in particle.iter("detection")
        ]
        types = {"track_id": int, "frame": int, "z": float, "y": float, "x": float}
        if not all(0 <= row[1] < 2**31 for row in rows):
            raise ValueError("t is no frame number")
        return pd.DataFrame(rows, columns=list(types)).astype(types)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a file of tracks.") from error
    except (ElementTree.ParseError, StopIteration, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole file of the 2012 particle challenge. "
            "Give XML with TrackContestISBI2012/particle/detection, and t from 0, x and y for each."
        ) from error
