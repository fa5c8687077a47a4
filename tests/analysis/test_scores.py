from dataclasses import replace

import numpy as np
import pytest
from ctc_metrics import evaluate_sequence

from jointtrack.analysis.scores import score, verdicts
from jointtrack.core.errors import InputError
from jointtrack.core.lineage import Lineage
from jointtrack.core.truth import UNLABELLED, Truth
from jointtrack.io.ctc import read_result, read_truth, write_result, write_truth
from jointtrack.simulate.cells import simulate


def masks_of(truth):
    return np.stack(list(truth.markers.values()))


def spoil(truth, rng):
    """A result with missed, merged, shifted and false objects, and with wrong and missing links."""
    masks, true = masks_of(truth), truth.lineage
    predecessor = np.where(rng.random(len(true)) < 0.03, -1, true.predecessor)
    keep = rng.random(len(true)) > 0.06
    for node in np.flatnonzero(~keep):
        neighbours = true.label[keep & (true.frame == true.frame[node])]
        mask = masks[true.frame[node]]
        mask[mask == true.label[node]] = rng.choice([0, rng.choice(neighbours)])
        predecessor[predecessor == node] = predecessor[node]
    for node in rng.choice(np.flatnonzero(true.frame > 0), 5):
        predecessor[node] = rng.choice(np.flatnonzero(true.frame == true.frame[node] - 1))
    lineage = replace(true, predecessor=predecessor).select(keep)
    labels = lineage.ctc_labels()
    for frame, mask in enumerate(masks):
        lookup = np.zeros(mask.max() + 1, np.uint16)
        lookup[lineage.label[lineage.frame == frame]] = labels[lineage.frame == frame]
        masks[frame] = np.roll(lookup[mask], rng.choice([0, 1, 2, 7], p=[0.3, 0.3, 0.3, 0.1]), axis=-1)
    return masks, replace(lineage, label=labels)


def official(folder, masks, lineage, truth):
    write_result(folder / "01_RES", masks, lineage)
    write_truth(folder / "01_GT", truth)
    names = ["TRA", "SEG", "DET", "LNK", "CT", "BC"]
    scores = evaluate_sequence(str(folder / "01_RES"), str(folder / "01_GT"), names, threads=1)
    return scores | {"OP": scores["OP_CTB"]}


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_those_of_py_ctcmetrics(tmp_path, seed):
    _, truth = simulate(seed=seed, shape=(112, 112), frames=20, cells=10, division_rate=0.05)
    masks, lineage = spoil(truth, np.random.default_rng(seed))

    scores = score(masks, lineage, truth)

    expected = official(tmp_path, masks, lineage, truth)
    assert scores == pytest.approx({name: expected[name] for name in scores})
    assert len(scores) == 15
    assert all(scores[f"AOGM_{edit}"] > 0 for edit in ("NS", "FN", "FP", "ED", "EA", "EC"))
    assert score(*read_result(tmp_path / "01_RES"), read_truth(tmp_path / "01_GT")) == scores


def test_single_slices_score_as_in_py_ctcmetrics(tmp_path):
    _, truth = simulate("cells3d", frames=4)
    masks, lineage = spoil(truth, np.random.default_rng(0))
    gold = {frame: np.full(masks.shape[1:], UNLABELLED) for frame in (1, 2)}
    gold[1][[5, 9]], gold[2][7] = truth.gold[1][[5, 9]], truth.gold[2][7]
    truth = replace(truth, gold=gold)

    scores = score(masks, lineage, truth)

    expected = official(tmp_path, masks, lineage, truth)
    assert scores == pytest.approx({name: expected[name] for name in scores})
    assert 0 < scores["SEG"] < 1


def test_link_to_an_only_child_is_a_parent_link(tmp_path):
    _, truth = simulate("faint_cell")
    masks, renamed = masks_of(truth), masks_of(truth)
    renamed[5:][masks[5:] == 1] = 4
    rows = np.array([[1, 0, 4, 0], [2, 0, 13, 0], [3, 0, 13, 0], [4, 5, 13, 1]])
    other = replace(truth, lineage=Lineage.from_ctc_rows(rows), markers=dict(enumerate(renamed)))

    scores = score(masks, truth.lineage, other)

    assert scores["AOGM"] == scores["AOGM_EC"] == official(tmp_path, masks, truth.lineage, other)["AOGM"] == 1


def test_empty_result_scores_zero():
    _, truth = simulate("dividing_cell")

    scores = score(0 * masks_of(truth), truth.lineage.select(truth.lineage.frame < 0), truth)

    assert [scores[name] for name in ("TRA", "SEG", "DET", "LNK", "CT", "BC(1)")] == [0] * 6


def test_undefined_scores_are_left_out():
    truth = replace(simulate("faint_cell")[1], gold={}).window(range(1))

    scores = score(masks_of(truth), truth.lineage, truth)

    assert scores["TRA"] == 1
    assert not {"SEG", "OP", "LNK", "BC(1)"} & set(scores)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda masks: masks[1:], "13 frames"),
        (lambda masks: masks[:, 1:], "95, 96"),
        (np.zeros_like, "label 1"),
    ],
)
def test_result_that_does_not_fit_is_refused(change, message):
    _, truth = simulate("faint_cell")

    with pytest.raises(InputError, match=message):
        score(change(masks_of(truth)), truth.lineage, truth)


def test_verdicts_are_those_worked_by_hand():
    # A mother and a bystander, then two daughters and the bystander.
    markers = np.array([[[1, 0, 0, 2, 0]], [[3, 4, 0, 2, 0]], [[3, 4, 0, 2, 0]]])
    true = Lineage.from_ctc_rows(np.array([[1, 0, 0, 0], [2, 0, 2, 0], [3, 1, 2, 1], [4, 1, 2, 1]]))
    # Found: a false cell, a daughter taken for the bystander's, the bystander lost for a frame, and a merger.
    masks = np.array([[[1, 0, 0, 2, 3]], [[1, 2, 0, 0, 0]], [[1, 1, 0, 2, 0]]])
    frame, label = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([1, 2, 3, 1, 2, 1, 2])
    found = Lineage(frame, label, np.array([-1, -1, -1, 0, 1, 3, 1]))

    judged = verdicts(masks, found, Truth(true, dict(enumerate(markers)), {}, {}))

    assert judged["p_object"].tolist() == [1, 1, 0, 1, 1, 0, 1]
    assert np.array_equal(judged["p_link"], [np.nan] * 3 + [1, 0, np.nan, 1], equal_nan=True)
    assert judged["p_division"].tolist() == [1, 0, 0, 0, 0, 0, 0]
