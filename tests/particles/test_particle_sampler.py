"""The model, the sampler and the decoder, on cases small enough to enumerate or to work out on paper."""

import math
from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from jointtrack.particles.decode import Elements, decode
from jointtrack.particles.graph import entry
from jointtrack.particles.links import STRAY, Limits
from jointtrack.particles.model import Motion, Parameters, Weights
from jointtrack.particles.points import Points
from jointtrack.particles.potentials import Problem
from jointtrack.particles.sampler import sample

LIMITS = Limits(max_gap=1, max_step=6.0, links=6)
# Frame, y and x. The rates below make many sets of trajectories likely.
SCENE = np.array([[0, 0, 0], [0, 2, 1], [1, 1, 0], [1, 1, 2], [2, 0, 1], [2, 2, 2], [3, 1, 1]], float)
DOUBTFUL = Parameters(Motion.guess("auto", 1.5, 1.5, 2), 0.01, 0.02, 0.008, ending=0.3, miss=0.3)


def points_of(rows, variance=0.0):
    rows = np.asarray(rows, float)
    frame = rows[:, 0].astype(int)
    return Points(np.arange(frame.max() + 1), np.ones(2), frame, rows[:, 1:], np.full(len(rows), variance))


def log_weight(problem, links):
    """From the tables, for the links with these numbers."""
    nodes, ports, table = problem.graph
    used = nodes["first"][:, :2].copy()
    for port in [*problem.outlets[links], *ports["twin"][problem.outlets[links]]]:
        used[ports["node"][port], ports["side"][port]] = port
    return sum(table[entry(node, *pair)] for node, pair in zip(nodes.view(np.recarray), used, strict=True))


def weight_of_path(rows, parameters, cpu, variance=0.0):
    problem = Problem(points_of(rows, variance), parameters, LIMITS, cpu)
    problem.weigh(Weights())
    ends = list(zip(problem.links.source, problem.links.target, strict=True))
    return math.exp(log_weight(problem, [ends.index(pair) for pair in pairwise(range(len(rows)))]))


def normal(error, variance):
    return multivariate_normal([0, 0], variance).pdf(error)


def stray(lag):
    return STRAY / (math.pi * (6 * lag) ** 2)


def test_brownian_trajectory_with_a_gap_has_the_weight_of_the_formula(cpu):
    parameters = replace(DOUBTFUL, motion=replace(Motion.guess("brownian", 1, 1, 2), slow=2.0))

    found = weight_of_path([[0, 0, 0], [1, 1, 2], [3, 2, 1]], parameters, cpu)

    steps = (normal([1, 2], 2) + stray(1)) * (normal([1, -1], 4) + stray(2))
    assert found == pytest.approx(0.02 * steps * 0.7**3 * 0.3 * 0.7**2 / 0.008**3, rel=1e-4)


def test_localisation_noise_couples_two_brownian_steps(cpu):
    parameters = replace(DOUBTFUL, motion=replace(Motion.guess("brownian", 1, 1, 2), slow=1.0))

    found = weight_of_path([[0, 0, 0], [1, 1, 1], [2, 0, 1]], parameters, cpu, variance=0.5)

    steps = multivariate_normal([0, 0], [[2, -0.5], [-0.5, 2]]).pdf([[1, -1], [1, 0]]).prod()
    assert found == pytest.approx(0.02 * steps * 0.7**4 / 0.008**3, rel=2e-3)


def test_directed_step_is_predicted_from_the_one_before(cpu):
    parameters = replace(
        DOUBTFUL, motion=replace(Motion.guess("constant_velocity", 3, 3, 2), acceleration=0.5)
    )

    straight, bent = (weight_of_path([[0, 0, 0], [1, 0, 3], [2, y, 6]], parameters, cpu) for y in (0, 1))

    assert bent / straight == pytest.approx(math.exp(-1), rel=1e-3)


@pytest.mark.parametrize("repulsion", [0.0, 1.5])
def test_sampled_frequencies_match_the_enumerated_distribution(cpu, repulsion):
    one = Problem(points_of(SCENE), DOUBTFUL, LIMITS, cpu)
    one.weigh(Weights())
    source, target, count = one.links.source, one.links.target, len(one.links)
    exact = np.zeros(2**count)
    for choice in product(*([None, *np.flatnonzero(source == point)] for point in range(len(SCENE)))):
        links = [link for link in choice if link is not None]
        if len(set(target[links])) == len(links):
            pairs = combinations(SCENE[list({*source[links], *target[links]})], 2)
            apart = np.array([math.dist(a, b) / one.scale for a, b in pairs if a[0] == b[0]])
            crowding = repulsion * (1 / apart[apart < 2]).sum()
            exact[sum(1 << link for link in links)] = math.exp(log_weight(one, links) - crowding)
    exact /= exact.sum()

    # Many copies of the scene side by side, so that the edges of sites cut through some.
    copies = 900
    offsets = 40.0 * np.column_stack([np.zeros(copies), *np.divmod(np.arange(copies), 30)])
    many = Problem(points_of((SCENE[:, None] + offsets).reshape(-1, 3)), DOUBTFUL, LIMITS, cpu)
    many.weigh(Weights())
    many.believe(2)
    samples = sample(many, 100, 15, repulsion, np.random.default_rng(0))
    number = np.zeros((len(SCENE),) * 2, int)
    number[source, target] = np.arange(count)
    (ours, copy), theirs = np.divmod(many.links.source, copies), many.links.target // copies
    states = np.zeros((copies, 100), int)
    np.add.at(states, copy, samples * (1 << number[ours, theirs])[:, None])
    found = np.bincount(states.ravel(), minlength=len(exact)) / states.size

    assert exact.max() < 0.2 and np.count_nonzero(exact) > 300
    assert not found[exact == 0].any()
    assert np.abs(found - exact).sum() / 2 < 0.04
    bits = np.arange(len(exact))[:, None] >> np.arange(count) & 1
    np.testing.assert_allclose(found @ bits, exact @ bits, atol=0.008)


def test_beliefs_are_exact_on_a_chain(cpu):
    problem = Problem(points_of([[0, 0, 0], [1, 1, 2], [2, 2, 4]]), DOUBTFUL, replace(LIMITS, max_gap=0), cpu)
    problem.weigh(Weights())

    problem.believe(2)

    none, first, second, both = (math.exp(log_weight(problem, links)) for links in ([], [0], [1], [0, 1]))
    expected = np.array([first + both, second + both]) / (none + first + second + both)
    np.testing.assert_allclose(problem.graph.ports["chance"][problem.outlets], expected, rtol=1e-5)


def test_baddeleys_loss_matches_a_case_worked_by_hand(cpu):
    """Particles a → c and b → d. In the L1 norm, a and b are half a truncation apart; c and d are far."""
    position, ends = np.array([[0, 0], [0.25, 0.25], [0, 0], [9, 0]]), np.array([[0, 1, 0, 1], [2, 3, 3, 2]])
    samples = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0]], bool).T.copy()

    elements = Elements.of(np.array([0, 0, 1, 1]), position, ends, samples, cpu)

    straight, swapped, half = elements.used.T
    # The places agree. Each tracklet is 0.5 from the nearest one of the other set.
    assert elements.loss(straight, swapped) == pytest.approx(4 * 0.5**2)
    # b is 0.5 from a, and d 1 from c. b → d is 1.5 from a → c; a → d is 1 from that, and 0.5 from b → d.
    assert elements.loss(straight, half) == pytest.approx(0.5**2 + 1 + 1.5**2 + (1 - 0.5) ** 2)


@pytest.mark.parametrize("seed", range(8))
def test_decoding_finds_the_least_risk_of_all_sets_of_trajectories(cpu, seed):
    rng = np.random.default_rng(seed)
    frame, ends = np.array([0, 0, 1, 1, 2]), np.array([[0, 1, 0, 1, 2, 3], [2, 3, 3, 2, 4, 4]])
    position = np.array([[0, 0], [0, 0.8], [3, 0], [3, 0.7], [6, 0]]) + rng.normal(0, 0.05, (5, 2))
    subsets = np.array(list(product([False, True], repeat=6)))
    valid = np.array([s for s in subsets if all(len(set(end[s])) == s.sum() for end in ends)])
    likely = valid[rng.permutation(np.flatnonzero(valid[:, :4].sum(axis=1) == 2))[:3]]
    samples = likely.repeat([7, 2, 1], axis=0).T.copy()

    chosen = decode(frame, position, ends, samples, cpu)

    elements = Elements.of(frame, position, ends, np.hstack([samples, valid.T]), cpu)
    drawn, offered = np.split(elements.used.T, [10])
    risks = [sum(elements.loss(one, choice) for one in drawn) for choice in offered]
    assert chosen.tolist() == np.flatnonzero(valid[np.argmin(risks)]).tolist()


def test_decoding_keeps_a_track_whose_middle_no_single_point_wins(cpu):
    position = np.array([[0, 0], [0, 0], [0, 0.2], [0, 0.4], [0, 0]])
    ends = np.array([[0, 0, 0, 1, 2, 3], [1, 2, 3, 4, 4, 4]])
    samples = np.tile(np.eye(3, dtype=bool), (2, 1))

    assert decode(np.array([0, 1, 1, 1, 2]), position, ends, samples, cpu).tolist() == [1, 4]
