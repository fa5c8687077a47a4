"""The figure of a comparison, after Figure 5.6: curves over time, and a dot for each movie."""

import io
import textwrap
import warnings
from itertools import cycle

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jointtrack.analysis.effects import margin
from jointtrack.analysis.measures import caption

# Grey for the control, and then Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#555555", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#999933")
_STYLE = {
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "jointtrack",  # the same file each time
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


def comparison_svg(column: str, movies: pd.DataFrame, curves: pd.DataFrame, series: pd.DataFrame) -> str:
    """The tables are those of a `Comparison`, with the rows of this column alone."""
    clock = curves.columns[2]
    unit, scale = _time_unit(clock, series[clock].max())
    groups = movies["group"].unique()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the text
        side = 0.7 + 0.7 * len(groups)
        figure = Figure((5.5 + side, 3.6), layout="constrained")
        over_time, dots = figure.subplots(1, 2, sharey=True, width_ratios=(5, side))
        for place, (group, colour) in enumerate(zip(groups, cycle(_COLOURS))):
            for _, movie in series[series["group"] == group].groupby("movie"):
                over_time.plot(movie[clock] / scale, movie["value"], color=colour, lw=0.6, alpha=0.45)
            curve = curves[curves["group"] == group]
            time = curve[clock] / scale
            over_time.fill_between(time, curve["low"], curve["high"], color=colour, alpha=0.13, lw=0)
            over_time.plot(time, curve["mean"], color=colour, lw=2, marker="o" if len(curve) == 1 else "")
            values = movies.loc[movies["group"] == group, column].dropna()
            dots.plot(
                place + np.linspace(-0.25, 0, len(values)), values, "o", color=colour, ms=4.5, alpha=0.7
            )
            half = float(margin(values.std(), len(values)))
            dots.errorbar(place + 0.18, values.mean(), half, fmt="_", color=colour, ms=11, mew=2, lw=1.2)
        end = movies[f"until{clock.removeprefix('time')}"].max()
        if series[clock].max() > end:
            over_time.axvline(end / scale, color="0.5", lw=0.8, ls=":")
            dots.set_xlabel("up to the dotted line", color="0.4", size=8)
        quantity, measured_in = caption(column)
        over_time.set(
            xlabel=f"Time ({unit})", ylabel=f"{quantity} ({measured_in})" if measured_in else quantity
        )
        over_time.set_title("Each movie, and the group's mean with its 95% interval", loc="left", size=9)
        dots.set_title("A dot per movie", loc="left", size=9)
        dots.set_xticks(range(len(groups)), [textwrap.fill(group, 11, max_lines=4) for group in groups])
        dots.set_xlim(-0.6, len(groups) - 0.4)
        for label, colour in zip(dots.get_xticklabels(), cycle(_COLOURS)):
            label.set(color=colour, weight="bold", size=8)
        # A band from two or three movies can be far wider than the values that matter.
        low, high = series["value"].min(), series["value"].max()
        if low < high:
            bottom, top = over_time.get_ylim()
            floor = max(low - (high - low), 0 if low >= 0 else -np.inf)
            over_time.set_ylim(max(bottom, floor), min(top, high + (high - low)))
        figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    return text.getvalue()


def _time_unit(clock: str, longest: float) -> tuple[str, float]:
    if clock != "time_s":
        return "frames", 1
    return ("h", 3600) if longest >= 3 * 3600 else ("min", 60) if longest >= 3 * 60 else ("s", 1)
