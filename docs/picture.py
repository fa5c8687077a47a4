"""Draw the README's picture from a simulated movie and the bundled model: python docs/picture.py FILE.jpg"""

import sys
from itertools import count

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jointtrack
from jointtrack.simulate.cells import simulate


def colour(lineage: int) -> tuple[float, ...]:
    return colormaps["tab10"]((0, 1, 2, 3, 4, 6, 8, 9)[lineage % 8])  # without its grey and brown


def draw_cells(axes: Axes, table: pd.DataFrame, masks: np.ndarray) -> None:
    """The outlines in the last frame, and the way that each lineage came."""
    last = table[(table["frame"] == len(masks) - 1) & ~table["interpolated"]]
    for cell in last.itertuples():
        axes.contour(masks[-1] == cell.label, [0.5], colors=[colour(cell.lineage_id)], linewidths=1.2)
    for _, track in table[table["lineage_id"].isin(last["lineage_id"])].groupby("track_id"):
        trail = pd.concat([table[table["track_id"] == track["parent_id"].iloc[0]].tail(1), track])
        axes.plot(trail["x"], trail["y"], color=colour(track["lineage_id"].iloc[0]), linewidth=0.8)


def draw_lineages(axes: Axes, tracks: pd.DataFrame) -> None:
    rows = count()

    def draw(track: pd.Series, start: int) -> float:
        daughters = tracks[tracks["parent_id"] == track["track_id"]]
        heights = [draw(daughter, track["last_frame"]) for _, daughter in daughters.iterrows()] or [
            next(rows)
        ]
        height, end = np.mean(heights), track["last_frame"]
        x, y = [start, end, end, end], [height, height, min(heights), max(heights)]
        axes.plot(x, y, color=colour(track["lineage_id"]), linewidth=1.2)
        return height

    for _, founder in tracks[tracks["parent_id"] == 0].iterrows():
        draw(founder, founder["first_frame"])
    axes.set(yticks=[], xlabel="frame")
    axes.spines[["left", "top", "right"]].set_visible(False)


if __name__ == "__main__":
    movie, _ = simulate("cells", 0, shape=(192, 192), cells=11, frames=40, speed=1.5, division_rate=0.03)
    result = jointtrack.track(movie.frames, axes="TYX")
    figure = Figure(figsize=(8.4, 2.6), layout="constrained")
    *frames, trees = figure.subplots(1, 4)
    for axes, t, title in zip(
        frames, (0, -1, -1), ("First frame", "Last frame", "Cells and tracks"), strict=True
    ):
        axes.imshow(movie.frames[t], cmap="gray", clim=np.percentile(movie.frames, [5, 99.7]))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    draw_cells(frames[-1], result.table, result.masks)
    draw_lineages(trees, result.track_summary)
    trees.set_title("Lineages", fontsize=10)
    trees.set_box_aspect(1)
    figure.savefig(sys.argv[1], dpi=110, bbox_inches="tight", pil_kwargs={"quality": 90, "subsampling": 0})
