import numpy as np
import pytest

from jointtrack.core.lineage import Lineage


@pytest.fixture
def family():
    """frame  0    1    2    3
    0 ── 2 ┬─ 3 ── 5
           └────── 6
    1 ─────── 4
    """
    return Lineage(
        frame=np.array([0, 0, 1, 2, 2, 3, 3]),
        label=np.array([1, 2, 1, 3, 4, 3, 5]),
        predecessor=np.array([-1, -1, 0, 2, 1, 3, 2]),
    )


def test_track_lasts_across_a_gap_and_ends_at_a_division(family):
    assert family.track_ids().tolist() == [1, 2, 1, 3, 2, 3, 4]


def test_offspring_share_a_lineage_and_know_their_mother(family):
    assert family.lineage_ids().tolist() == [1, 2, 1, 1, 2, 1, 1]
    assert family.parent_ids().tolist() == [0, 0, 0, 1, 0, 1, 1]
    assert np.flatnonzero(family.is_division()).tolist() == [2]


def test_challenge_label_changes_after_a_gap(family):
    assert family.ctc_labels().tolist() == [1, 2, 1, 3, 4, 3, 5]
    assert family.ctc_rows().tolist() == [
        [1, 0, 1, 0],
        [2, 0, 0, 0],
        [3, 2, 3, 1],
        [4, 2, 2, 2],
        [5, 3, 3, 1],
    ]


def test_only_child_keeps_its_own_label_but_continues_the_track():
    rows = np.array([[2, 2, 3, 7], [7, 0, 1, 0]])

    lineage = Lineage.from_ctc_rows(rows)

    assert lineage.predecessor.tolist() == [-1, 0, 1, 2]
    assert lineage.track_ids().tolist() == [1, 1, 1, 1]
    assert lineage.ctc_rows().tolist() == rows.tolist()


def test_rows_refuse_a_label_that_spans_a_gap(family):
    with pytest.raises(ValueError, match="ctc_labels"):
        Lineage(family.frame, family.track_ids(), family.predecessor).ctc_rows()


@pytest.mark.parametrize("length", [0, 1, 1024, 1025])
def test_chain_of_any_length_is_one_track(length):
    chain = Lineage(np.arange(length), np.ones(length, int), np.arange(length) - 1)

    assert chain.track_ids().tolist() == [1] * length
    assert chain.ctc_rows().tolist() == ([[1, 0, length - 1, 0]] if length else [])
