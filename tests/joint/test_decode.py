from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from jointtrack.joint.decode import Dispute, marginals, risk
from jointtrack.joint.problem import MOTION_TERMS, NONE, Problem, State
from jointtrack.joint.sampler.chain import Chain, Sites
from jointtrack.joint.sampler.records import Rule

# Frame 0 has two shapes of one cell, and another cell. Frame 1 has two cells, or their merger.
SLIM, FAT, OTHER, LEFT, RIGHT, MERGED = range(6)
PIECES = [{0}, {0, 1}, {2}, {3}, {4}, {3, 4}]
CORE = np.array([0, 0, 2, 3, 4, 3])
LINKS = [(source, target, NONE) for source in (SLIM, FAT, OTHER) for target in (LEFT, RIGHT, MERGED)]
TRANSITIONS = [*LINKS, (SLIM, LEFT, RIGHT), (FAT, LEFT, RIGHT)]
PROBLEM = Problem(
    places=np.array([(piece > 2, 0, 0, 0) for piece in range(5)], float),
    members=sparse.csr_array([[piece in held for piece in range(5)] for held in PIECES]),
    frame=np.array([0, 0, 0, 1, 1, 1]),
    position=np.zeros((6, 3), np.float32),
    profile=np.ones((6, 1), np.float32),
    transitions=np.array(TRANSITIONS),
    cell_energy=np.zeros(6, np.float32),
    transition_energy=np.zeros(len(TRANSITIONS), np.float32),
    motion=np.zeros(MOTION_TERMS),
)


def sample(*parts):
    """Each part is a lone cell, a link or a division."""
    on = {(*part, NONE)[:3] for part in parts}
    return State(np.isin(range(6), np.concatenate(parts)), np.array([row in on for row in TRANSITIONS]))


@pytest.fixture
def decide(cpu):
    """The cells and transitions of least risk, searched for from the first sample."""

    def decide(samples):
        problem = risk(PROBLEM, marginals(PROBLEM, CORE, samples))
        chain = Chain(problem, samples[0], Sites(1000, 1000, 5), np.random.default_rng(0), cpu)
        for _ in range(2):
            chain.sweep(Rule.PRESELECTED, 0)
        state = chain.state
        return set(np.flatnonzero(state.cells)), {TRANSITIONS[i] for i in np.flatnonzero(state.transitions)}

    return decide


def test_shape_variants_add_up():
    samples = [sample((SLIM, LEFT))] * 2 + [sample((FAT, LEFT))] + [sample((LEFT,))]

    chances = marginals(PROBLEM, CORE, samples)

    assert chances.shape[[SLIM, FAT]].tolist() == [0.5, 0.25]
    assert chances.cell[[SLIM, FAT]].tolist() == [0.75, 0.75]
    assert chances.transition[TRANSITIONS.index((FAT, LEFT, NONE))] == 0.75


def test_a_link_is_judged_given_that_both_ends_are_cells():
    samples = [sample((SLIM, LEFT)), sample((SLIM,), (OTHER, LEFT)), sample((LEFT,)), sample((SLIM,))]

    assert marginals(PROBLEM, CORE, samples).descends[TRANSITIONS.index((SLIM, LEFT, NONE)), 0] == 0.5


def test_a_merger_is_wrong_where_the_sample_has_two_cells():
    samples = [sample((MERGED,))] + [sample((LEFT,), (RIGHT,))] * 3

    assert marginals(PROBLEM, CORE, samples).cell[MERGED] == 0.25


def test_a_division_is_no_link_though_the_daughter_descends():
    chances = marginals(PROBLEM, CORE, [sample((SLIM, LEFT, RIGHT))] * 3 + [sample((SLIM, LEFT))])

    link = TRANSITIONS.index((SLIM, LEFT, NONE))
    assert (chances.divides[SLIM], chances.transition[link], chances.descends[link, 0]) == (0.75, 0.25, 1)


def test_a_cell_is_kept_though_none_of_its_shapes_has_a_majority(decide):
    samples = [sample((LEFT,))] * 4 + [sample((FAT, LEFT))] * 4 + [sample((SLIM, LEFT))] * 2

    assert decide(samples) == ({FAT, LEFT}, {(FAT, LEFT, NONE)})


def test_the_majority_overrules_the_first_sample(decide):
    samples = [sample((SLIM, MERGED))] + [sample((SLIM, LEFT, RIGHT))] * 3

    assert decide(samples) == ({SLIM, LEFT, RIGHT}, {(SLIM, LEFT, RIGHT)})


def test_the_decision_is_a_lineage_where_thresholding_is_not(decide):
    samples = [sample((SLIM, LEFT)), sample((FAT, MERGED)), sample((FAT, LEFT))]
    assert (marginals(PROBLEM, CORE, samples).cell[[SLIM, FAT, LEFT, MERGED]] > 0.5).all()

    assert decide(samples) == ({FAT, LEFT}, {(FAT, LEFT, NONE)})


def test_what_the_samples_agree_on_needs_no_decoding():
    samples = [
        sample((SLIM, LEFT), (OTHER, RIGHT)),
        sample((FAT, LEFT), (OTHER, RIGHT)),
        sample((LEFT,), (OTHER, RIGHT)),
    ]
    dispute = Dispute.among(PROBLEM, samples)
    parts = [dispute.of_state(state) for state in samples]

    chances = marginals(dispute.of_problem(PROBLEM), CORE[dispute.cells], parts)
    state, whole = dispute.settled(PROBLEM, samples[0], parts[1], chances)

    assert dispute.cells.tolist() == [SLIM, FAT, LEFT]
    assert np.array_equal(state.transitions, samples[1].transitions) and np.array_equal(
        state.cells, samples[1].cells
    )
    for name in ("cell", "shape", "divides", "transition"):
        assert getattr(whole, name) == pytest.approx(getattr(marginals(PROBLEM, CORE, samples), name))


def test_half_a_cell_is_no_variant_of_the_whole():
    problem = replace(PROBLEM, profile=np.array([[1], [1], [1], [1], [1], [2]]))

    chances = marginals(problem, CORE, [sample((MERGED,))] * 3 + [sample((LEFT,), (RIGHT,))] * 2)

    assert chances.cell[[LEFT, RIGHT, MERGED]].tolist() == [0.4, 0.4, 0.6]
