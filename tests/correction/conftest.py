import numpy as np
import pytest
from scipy import ndimage

AXES = {2: ["frame", "y", "x"], 3: ["frame", "z", "y", "x"]}


def broken_pins(result, pins):
    """The pins that do not hold, judged by the masks and the table alone."""
    axes = AXES[result.masks.ndim - 1]
    cells = result.table[~result.table["interpolated"]].set_index(["frame", "label"])
    frames = cells.reset_index().groupby("track_id")["frame"]

    def cell(pin, suffix=""):
        point = tuple(int(pin[axis + suffix]) for axis in axes)
        return cells.loc[point[0], result.masks[point]] if result.masks[point] else None

    def is_linked(pin):
        one, other = cell(pin), cell(pin, "2")
        if one is None or other is None:
            return False
        start, stop, track = pin["frame"], pin["frame2"], one["track_id"]
        if track == other["track_id"]:
            return not frames.get_group(track).between(start, stop, "neither").any()
        ends = frames.get_group(track).max(), frames.get_group(other["track_id"]).min()
        return other["parent_id"] == track and ends == (start, stop)

    def count(pin):
        t, *place = (int(pin[axis]) for axis in axes)
        blobs = ndimage.label(result.masks[t], np.ones((3,) * len(place)))[0]
        return np.count_nonzero(np.unique(result.masks[t][blobs == blobs[*place]]))

    holds = {
        "link": is_linked,
        "no_link": lambda pin: not is_linked(pin),
        "cell": lambda pin: cell(pin) is not None,
        "no_cell": lambda pin: cell(pin) is None,
        "count": lambda pin: count(pin) == pin["count"],
    }
    return [pin for pin in pins if not holds[pin["kind"]](pin)]


def make_pin(kind, first, second=(), count=None):
    axes = AXES[len(first) - 1]
    points = [*zip(axes, first, strict=True), *zip([f"{axis}2" for axis in axes], second, strict=False)]
    return {"kind": kind, **{name: round(value) for name, value in points}, "count": count}


@pytest.fixture(scope="session")
def broken():
    return broken_pins


@pytest.fixture(scope="session")
def pin():
    return make_pin
