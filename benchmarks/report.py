"""The tables and the reliability plot of docs/benchmarks.md, from what the cases hold."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from cases import ROOT, Case
from contest import PEERS
from matplotlib.figure import Figure
from scipy import stats

PAGE = ROOT / "docs" / "benchmarks.md"
PARTS = [f"AOGM_{part}" for part in ("NS", "FN", "FP", "ED", "EA", "EC")]
SHARES = ["TRA", "SEG", "OP", "CT", "BC(1)"]
WRONG = {"p_object": "objects", "p_link": "links", "p_division": "divisions"}
BINS = [0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1.01]


def _markdown(table: pd.DataFrame) -> str:
    def text(column: str, value: object) -> str:
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else "–"
        if column in SHARES or column in ("AUC", "Ratio"):
            return f"{value:.3f}"
        return f"{value:.2f}" if re.search("ratio|seconds|share", column, re.I) else f"{value:,.0f}"

    head = [column.removeprefix("AOGM_") for column in table.columns]
    rows = [[text(*cell) for cell in row.items()] for _, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _scores(cases: list[Case]) -> pd.DataFrame:
    rows = []
    for case in cases:
        speed = case.result("speed") or {"linking": {}, "plain": {}}
        timed = speed["linking"] | {
            "jointtrack": speed.get("pixels"),
            "plain": sum(speed["plain"].values()) or None,
        }
        for tracker in ["jointtrack", *PEERS, "plain"]:
            found = case.result(tracker) or {}
            seconds = timed.get(tracker, found.get("seconds"))
            rows.append(
                {"Set": case.name, "Sequence": case.tracked, "Tracker": tracker, **found, "Seconds": seconds}
            )
    return pd.DataFrame(rows).reindex(
        columns=["Set", "Sequence", "Tracker", *SHARES, "AOGM", *PARTS, "Seconds", "MB"]
    )


def _means(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Over both directions; missing where either is."""
    numbers = table.drop(columns="Sequence").set_index(list(keys)).astype(float)
    return numbers.groupby(list(keys), sort=False).agg(lambda values: values.mean(skipna=False)).reset_index()


def _headline(scores: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, table in _means(scores, "Set", "Tracker").groupby("Set", sort=False):
        table = table.set_index("Tracker")
        ours, peers = table.loc["jointtrack"], table.loc[list(PEERS)]
        best = peers["AOGM"].fillna(np.inf).idxmin()
        row = {"Set": name, "Best peer": best, "AOGM": ours["AOGM"], "Peer's": peers["AOGM"][best]}
        row["Ratio"] = row["AOGM"] / row["Peer's"]
        rows.append(
            row
            | {f"{m}, ours / peer's": f"{ours[m]:.3f} / {peers[m][best]:.3f}" for m in ("SEG", "CT", "BC(1)")}
        )
    return pd.DataFrame(
        [*rows, {"Set": "Geometric mean", "Ratio": stats.gmean([row["Ratio"] for row in rows])}]
    )


def _speed(cases: list[Case]) -> pd.DataFrame:
    rows = []
    for case in cases:
        if speed := case.result("speed"):
            linking = speed["linking"]
            rows.append(
                {
                    "Set": case.name,
                    "Sequence": case.tracked,
                    **{f"{name}, seconds": value for name, value in linking.items()},
                    "Pixels to result, seconds": speed["pixels"],
                    "Its network, seconds": speed["stages"]["network"],
                    "Plain pipeline, seconds": sum(speed["plain"].values()),
                }
            )
    table = _means(pd.DataFrame(rows), "Set")
    fastest = table[["byotrack, seconds", "laptrack, seconds"]].min(axis=1)
    table.insert(4, "Linking ratio", table["jointtrack, seconds"] / fastest)
    return table.assign(Ratio=table["Pixels to result, seconds"] / table["Plain pipeline, seconds"])


def _arms(cases: list[Case], name: str, measures: str, *default: str) -> pd.DataFrame:
    rows = [
        {"Arm": arm, "Set": case.name, "Sequence": case.tracked, **scores}
        for case in cases
        if case.result(name)
        for arm, scores in (case.result(name) | {arm: case.result("jointtrack") for arm in default}).items()
    ]
    means = _means(pd.DataFrame(rows).drop(columns="MB", errors="ignore"), "Arm", "Set")
    means["text"] = [measures.format_map(row) for _, row in means.iterrows()]
    return means.pivot_table("text", "Arm", "Set", "first", sort=False).reset_index()


def _doubts(cases: list[Case], name: str) -> np.ndarray:
    """For each reported object, link or division: the chance given that it is wrong, and whether it is."""
    parts = []
    for case in cases:
        with np.load(case.folder / "probabilities.npz") as stored:
            judged = stored[name][:, stored["is_mother"]] if name == "p_division" else stored[name]
            parts.append(1 - judged[:, ~np.isnan(judged).any(axis=0)])
    return np.hstack(parts)


def _calibration(cases: list[Case]) -> pd.DataFrame:
    rows = []
    for name, kind in WRONG.items():
        chance, is_wrong = _doubts(cases, name)
        wrong, right = chance[is_wrong == 1], chance[is_wrong == 0]
        rows.append(
            {
                "Reported": kind,
                "Number": len(chance),
                "Expected wrong": chance.sum(),
                "Wrong": len(wrong),
                "Ratio": chance.sum() / len(wrong),
                "AUC": stats.mannwhitneyu(wrong, right).statistic / len(wrong) / len(right),
                "Share of the wrong in the least sure 5%": np.mean(wrong >= np.quantile(chance, 0.95)),
            }
        )
    return pd.DataFrame(rows)


def _plot(cases: list[Case], path: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (name, kind) in zip(figure.subplots(1, 3), WRONG.items(), strict=True):
        for label in [*dict.fromkeys(case.name for case in cases), "all"]:
            chance, is_wrong = _doubts([case for case in cases if label in (case.name, "all")], name)
            bins = pd.DataFrame({"chance": chance, "wrong": is_wrong}).groupby(np.digitize(chance, BINS))
            points = bins.mean()[bins.sum()["wrong"] >= 3]
            style = {"color": "black", "linewidth": 2} if label == "all" else {"linewidth": 1, "alpha": 0.8}
            axes.loglog(points["chance"], points["wrong"], "o-", label=label, markersize=3, **style)
        axes.loglog([3e-4, 1], [3e-4, 1], ":", color="grey")
        axes.set(title=f"{kind.capitalize()}", xlabel=f"1 − {name}", ylabel="share that is wrong")
    figure.axes[0].legend(fontsize="x-small")
    figure.savefig(path, dpi=110)


def write(cases: list[Case]) -> None:
    """Print the tables that can be made. The page gets them once every case has been run."""
    scores, done = _scores(cases), [case for case in cases if case.result("jointtrack")]
    tables = {"headline": _headline(scores), "scores": scores}
    if any(case.result("speed") for case in cases):
        tables["speed"] = _speed(cases)
    if any(case.result("feedback") for case in cases):
        tables["feedback"] = _arms(cases, "feedback", "{AOGM:,.0f} / {BC(1):.3f}", "feedback")
    if any(case.result("ablation") for case in cases):
        tables["ablation"] = _arms(
            cases, "ablation", "{AOGM:,.0f} / {TRA:.3f} / {SEG:.3f} / {BC(1):.2f} / {kept:.0f}"
        )
    if done:
        tables["calibration"] = _calibration(done)
    page = PAGE.read_text()
    for name, table in tables.items():
        print(text := _markdown(table), end="\n\n")
        page = re.sub(f"(?s)(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n{text}\n\2", page)
    if done == cases:
        PAGE.write_text(page)
        _plot(cases, PAGE.with_name("reliability.png"))
