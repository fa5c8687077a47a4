"""The measures of the Cell Tracking Challenge, computed in memory.

The formulas are those of py-ctcmetrics. Objects are matched and graph edits counted here, because its own
routines for that read files, and hold a dense table of unmatched objects × true objects.
"""

from dataclasses import dataclass

import numpy as np

from jointtrack.core.errors import InputError
from jointtrack.core.lineage import Lineage
from jointtrack.core.progress import progress
from jointtrack.core.truth import UNLABELLED, Truth

EDITS = ("NS", "FN", "FP", "ED", "EA", "EC")


@dataclass(frozen=True)
class Match:
    """One frame: all true labels, and the pairs in which a found object covers over half of a true one."""

    labels: np.ndarray
    true: np.ndarray
    found: np.ndarray
    iou: np.ndarray


def score(masks: np.ndarray, lineage: Lineage, truth: Truth) -> dict[str, float]:
    """Compare a result with the truth. `masks[t]` holds the values of `lineage.label` in frame t.

    Returns:
        TRA, SEG, DET, LNK, OP (the mean of TRA and SEG), AOGM, its counts of edits AOGM_NS to AOGM_EC, its
        value for an empty result AOGM_0, CT and BC(1). A score that the truth leaves undefined is left out.
    """
    from ctc_metrics import metrics

    check_length(masks, truth)
    matches = []
    for frame, mask in enumerate(progress(masks, "score")):
        matches.append(_match(truth.markers[frame], mask, frame))
        _check_labels(np.unique(mask[mask > 0]), lineage, frame, "result")
    scores = score_matches(lineage, truth.lineage, matches)
    outlines = [match for frame, gold in truth.gold.items() for match in _match_gold(gold, masks, frame)]
    if any(len(match.labels) for match in outlines):
        scores["SEG"] = metrics.seg([match.labels for match in outlines], [match.iou for match in outlines])
        if "TRA" in scores:
            scores["OP"] = metrics.op_ctb(scores["SEG"], scores["TRA"])
    return _in_order(scores)


def check_length(masks: np.ndarray, truth: Truth) -> None:
    if len(masks) != len(truth.markers):
        raise InputError(
            f"The result has {len(masks)} frames, but the truth has {len(truth.markers)}. "
            "Give the truth of the same movie."
        )


def score_matches(found: Lineage, true: Lineage, matches: list[Match]) -> dict[str, float]:
    """The scores that need no outlines, from a match per frame."""
    from ctc_metrics import metrics

    for frame, match in enumerate(matches):
        _check_labels(match.labels, true, frame, "truth")
    edits, scores = _count_edits(found, true, matches), {}
    if len(true):
        scores["TRA"], scores["AOGM"], scores["AOGM_0"] = metrics.tra(**edits)
        scores |= {f"AOGM_{kind}": edits[kind] for kind in EDITS}
        scores["DET"] = metrics.det(**edits)
        scores |= _score_tracks(found, true, matches)
    if edits["num_edges"]:
        scores["LNK"] = metrics.lnk(**edits)
    return _in_order(scores)


def _in_order(scores: dict[str, float]) -> dict[str, float]:
    order = ("TRA", "SEG", "DET", "LNK", "OP", "AOGM", "AOGM_0", *(f"AOGM_{k}" for k in EDITS), "CT", "BC(1)")
    return {name: float(scores[name]) for name in order if name in scores}


def _match(true: np.ndarray, found: np.ndarray, frame: int) -> Match:
    if true.shape != found.shape:
        raise InputError(
            f"Frame {frame} has shape {found.shape} in the result, but {true.shape} in the truth. "
            "Give the truth of the same movie."
        )
    inside = true > 0
    labels, true_area = np.unique(true[inside], return_counts=True)
    found_labels, found_area = np.unique(found[(found > 0) & (true != UNLABELLED)], return_counts=True)
    both = inside & (found > 0)
    pairs, overlap = np.unique(_pack(true[both], found[both]), return_counts=True)
    true_label, found_label = np.divmod(pairs, 2**32)
    true_area = true_area[np.searchsorted(labels, true_label)]
    union = true_area + found_area[np.searchsorted(found_labels, found_label)] - overlap
    covered = 2 * overlap > true_area
    return Match(labels, true_label[covered], found_label[covered], (overlap / union)[covered])


def _match_gold(gold: np.ndarray, masks: np.ndarray, frame: int) -> list[Match]:
    """py-ctcmetrics counts a frame once per file, so once per slice where only some are outlined."""
    files = sum(plane.min() != UNLABELLED for plane in gold) if gold.min() == UNLABELLED else 1
    return [_match(gold, masks[frame], frame)] * files


def _pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) * 2**32 + low.astype(np.int64)


def _check_labels(labels: np.ndarray, lineage: Lineage, frame: int, side: str) -> None:
    odd = np.setxor1d(labels, lineage.label[lineage.frame == frame])
    if len(odd):
        raise InputError(
            f"In frame {frame} of the {side}, label {int(odd[0])} is in only one of the mask and the list of "
            "tracks. A track's label must be in every frame from its first to its last, and in no other."
        )


def _nodes(lineage: Lineage, labels: list[np.ndarray]) -> np.ndarray:
    """The nodes that have these labels, given frame by frame."""
    frames = np.repeat(np.arange(len(labels)), [len(part) for part in labels])
    keys = _pack(lineage.frame, lineage.label)
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], _pack(frames, np.concatenate(labels)))]


def _partners(found: Lineage, true: Lineage, matches: list[Match]) -> tuple[np.ndarray, np.ndarray]:
    """For each found node: how many true ones it covers, and which if only one, or -1. Entry -1 is -1."""
    found_node = _nodes(found, [match.found for match in matches])
    true_node = _nodes(true, [match.true for match in matches])
    covers = np.bincount(found_node, minlength=len(found))
    partner = np.full(len(found) + 1, -1)
    partner[found_node] = np.where(covers[found_node] == 1, true_node, -1)
    return covers, partner


def verdicts(masks: np.ndarray, lineage: Lineage, truth: Truth) -> dict[str, np.ndarray]:
    """For each node, whether what each probability speaks of is so: 1, 0, or NaN where it does not apply."""
    true, matches = truth.lineage, [_match(truth.markers[t], mask, t) for t, mask in enumerate(masks)]
    partner = _partners(lineage, true, matches)[1]
    own, source = partner[:-1], partner[lineage.predecessor]
    predecessor, frame, ancestor = np.append(true.predecessor, -1), np.append(true.frame, -1), own
    while (later := (frame[ancestor] > frame[source]) & (source >= 0)).any():
        ancestor = np.where(later, predecessor[ancestor], ancestor)
    return {
        "p_object": (own >= 0).astype(float),
        "p_link": np.where((own >= 0) & (source >= 0), ancestor == source, np.nan),
        "p_division": np.append(true.is_division(), False)[own].astype(float),
    }


def _count_edits(found: Lineage, true: Lineage, matches: list[Match]) -> dict[str, int]:
    """The edits that turn the found graph into the true one, as py-ctcmetrics counts them."""
    covers, partner = _partners(found, true, matches)
    # Only links between objects that each cover one true object are compared.
    head = np.flatnonzero((partner[:-1] >= 0) & (partner[found.predecessor] >= 0))
    right = head[true.predecessor[partner[head]] == partner[found.predecessor[head]]]
    true_links = int((true.predecessor >= 0).sum())
    return {
        "NS": int(covers.sum()) - int(np.count_nonzero(covers)),
        "FN": len(true) - int(covers.sum()),
        "FP": int((covers == 0).sum()),
        "ED": len(head) - len(right),
        "EA": true_links - len(right),
        "EC": int((_is_parent_link(found, right) != _is_parent_link(true, partner[right])).sum()),
        "num_vertices": len(true),
        "num_edges": true_links,
    }


def _is_parent_link(lineage: Lineage, heads: np.ndarray) -> np.ndarray:
    """The official measure goes by the change of label, even where there is only one child."""
    return lineage.label[heads] != lineage.label[lineage.predecessor[heads]]


def _score_tracks(found: Lineage, true: Lineage, matches: list[Match]) -> dict[str, float]:
    from ctc_metrics import metrics

    rows = found.ctc_rows(), true.ctc_rows()
    true_labels, found_labels = [match.true for match in matches], [match.found for match in matches]
    scores = {"CT": metrics.ct(*rows, [match.labels for match in matches], true_labels, found_labels)}
    if true.is_division().any():
        as_lists = ([labels.tolist() for labels in side] for side in (true_labels, found_labels))
        scores["BC(1)"] = metrics.bc(*metrics.raw_division_metrics(*rows, *as_lists, i=1))
    return scores
