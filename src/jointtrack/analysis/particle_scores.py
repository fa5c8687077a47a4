"""The measures of the 2012 particle tracking challenge (Chenouard et al., 2014)."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

GATE = 5.0  # px


def near_pairs(first: pd.DataFrame, second: pd.DataFrame, gate: float) -> tuple[np.ndarray, ...]:
    """The rows of two tables that lie within the gate in one frame, and their distances."""
    axes = [axis for axis in "zyx" if axis in first or axis in second]

    def tree(table: pd.DataFrame) -> KDTree:
        space = table.reindex(columns=axes, fill_value=0).to_numpy(float)
        return KDTree(
            np.column_stack([2 * gate * table["frame"].to_numpy(float), space]), balanced_tree=False
        )

    pairs = tree(first).sparse_distance_matrix(tree(second), gate, output_type="ndarray")
    pairs = pairs[pairs["v"] < gate]
    return pairs["i"], pairs["j"], pairs["v"]


def best_pairing(gain: sparse.csr_array) -> np.ndarray:
    """The column of each row, or −1, in the one-to-one pairing with the largest sum of positive gains."""
    rows, columns = gain.shape
    useful = gain.multiply(gain > 0).tocsr()
    useful.eliminate_zeros()
    useful.data += 1  # so that a row's dummy can be worth 1: zeros count as absent
    if not useful.nnz:
        return np.full(rows, -1)
    offered = sparse.hstack([useful, sparse.eye_array(rows)], format="csr")
    column = min_weight_full_bipartite_matching(offered, maximize=True)[1]
    return np.where(column < columns, column, -1)


def particle_scores(found: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """Compare two tables of `track_id`, `frame`, [`z`], `y` and `x`.

    Two tracks cost their distance in each frame, cut at the gate, and the gate where only one exists. With d
    the cost of the best pairing, d₀ that of finding nothing, and s the gate for each point of an unpaired
    found track, alpha = 1 − d/d₀ and beta = (d₀ − d)/(d₀ + s).

    JSC is the Jaccard index of points, which match if they are paired and within the gate, and JSC_theta that
    of tracks. RMSE is over matching points, in px.
    """
    true_track, found_track = (pd.factorize(table["track_id"])[0] for table in (truth, found))
    true_length, found_length = np.bincount(true_track, minlength=1), np.bincount(found_track, minlength=1)
    at_true, at_found, distance = near_pairs(truth, found, GATE)
    pair = true_track[at_true], found_track[at_found]
    gain = sparse.csr_array((GATE - distance, pair), (len(true_length), len(found_length)))

    frames, frame = np.unique(np.r_[truth["frame"], found["frame"]], return_inverse=True)
    true_frames, found_frames = (
        sparse.csr_array((np.ones(len(track)), (track, at)), (count, len(frames)))
        for track, at, count in zip(
            (true_track, found_track), np.split(frame, [len(truth)]), gain.shape, strict=True
        )
    )
    rows, columns = gain.tocoo().coords
    gain.data -= GATE * (found_length[columns] - (true_frames[rows] * found_frames[columns]).sum(axis=1))

    partner = best_pairing(gain)
    gained, paired = gain.data[partner[rows] == columns].sum(), partner[partner >= 0]
    errors = distance[partner[pair[0]] == pair[1]]
    tracks = np.count_nonzero(true_length) + np.count_nonzero(found_length)
    with np.errstate(invalid="ignore"):
        scores = {
            "alpha": gained / (GATE * len(truth)),
            "beta": gained / (GATE * (len(truth) + len(found) - found_length[paired].sum())),
            "JSC": np.divide(len(errors), len(truth) + len(found) - len(errors)),
            "JSC_theta": np.divide(len(paired), tracks - len(paired)),
            "RMSE": np.sqrt(np.square(errors).sum() / len(errors)),
        }
    return {name: float(value) for name, value in scores.items()}
