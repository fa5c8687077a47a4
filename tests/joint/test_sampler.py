import itertools
import math
import types
from collections import Counter
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from jointtrack.joint.problem import NONE, Problem, State
from jointtrack.joint.sampler import sweep
from jointtrack.joint.sampler.chain import Chain, Sites
from jointtrack.joint.sampler.records import Move, Rule
from jointtrack.sampling.kernel import Launcher, jitable

CPU = Launcher(torch.device("cpu"))
WHOLE = Sites(frames=1000, tile=20, longest_run=10)
ONE, TWO, TWO_OR_MERGED = [{0}], [{0}, {1}], [{0}, {1}, {0, 1}]
SCENES = {
    "merge": [TWO_OR_MERGED, TWO_OR_MERGED],
    "division": [ONE, TWO_OR_MERGED, ONE],
    "crossing": [TWO, TWO, ONE],
}


def random_problem(frames, seed, spread=0.8, sectors=1, reach=1):
    """All links, gaps and divisions among the cells of each frame, with random energies."""
    rng = np.random.default_rng(seed)
    cells = [(t, pieces) for t, options in enumerate(frames) for pieces in options]
    pieces = sorted({(t, piece) for t, held in cells for piece in held})
    members = np.array([[t == u and piece in held for u, piece in pieces] for t, held in cells])
    frame = np.array([t for t, _ in cells])
    ids = range(len(cells))
    links = [(a, b, NONE) for a in ids for b in ids if 0 < frame[b] - frame[a] <= 2]
    divisions = [
        (a, b, c)
        for a in ids
        for b, c in itertools.combinations(ids, 2)
        if frame[b] == frame[c] == frame[a] + 1 and not cells[b][1] & cells[c][1]
    ]
    return Problem(
        places=np.array([(t, 0, 0, piece) for t, piece in pieces], float),
        members=sparse.csr_array(members),
        frame=frame,
        position=(0.6 * rng.random((len(cells), 3))).astype(np.float32),
        profile=rng.uniform(1, 2, (len(cells), sectors)).astype(np.float32),
        transitions=np.array(links + divisions),
        cell_energy=rng.normal(0, spread, len(cells)).astype(np.float32),
        transition_energy=rng.normal(-0.5, spread, len(links + divisions)).astype(np.float32),
        motion=np.array([-1.0, 0.5, 1.0, 0.5, 1.0]),
        reach=reach,
    )


def is_feasible(problem, state):
    active = problem.transitions[state.transitions]
    sources, targets = active[:, 0].tolist(), [c for c in active[:, 1:].ravel() if c != NONE]
    return (
        problem.members.toarray()[state.cells].sum(axis=0).max() <= 1
        and state.cells[sources + targets].all()
        and len(set(sources)) == len(sources)
        and len(set(targets)) == len(targets)
    )


def exact_distribution(problem):
    weights = {}
    for cells in map(np.array, itertools.product([False, True], repeat=len(problem.frame))):
        choices = [[None, *np.flatnonzero(problem.transitions[:, 0] == c)] for c in np.flatnonzero(cells)]
        for chosen in itertools.product(*choices):
            state = State(
                cells, np.isin(np.arange(len(problem.transitions)), [e for e in chosen if e is not None])
            )
            if is_feasible(problem, state):
                weights[np.append(state.cells, state.transitions).tobytes()] = np.exp(-problem.energy(state))
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}


def side_by_side(problem, copies):
    """Far-apart copies, each of which is a chain of its own."""
    offset = len(problem.frame) * np.arange(copies)[:, None, None]
    shift = np.arange(copies)[:, None, None] * [0, 0, 0, 37.3]
    return Problem(
        (problem.places + shift).reshape(-1, 4),
        sparse.block_diag([problem.members] * copies, format="csr"),
        np.tile(problem.frame, copies),
        np.tile(problem.position, (copies, 1)),
        np.tile(problem.profile, (copies, 1)),
        np.where(problem.transitions == NONE, NONE, problem.transitions + offset).reshape(-1, 3),
        np.tile(problem.cell_energy, copies),
        np.tile(problem.transition_energy, copies),
        problem.motion,
        problem.reach,
    )


def start(problem, sites=WHOLE, seed=0, state=None, **options):
    return Chain(problem, state or problem.empty_state(), sites, np.random.default_rng(seed), CPU, **options)


def states_of(chain, copies):
    state = chain.state
    return list(
        map(bytes, np.hstack([state.cells.reshape(copies, -1), state.transitions.reshape(copies, -1)]))
    )


def distance_from_exact(problem, rule, sites=WHOLE, copies=1000, sweeps=300):
    """Total variation between sampled frequencies and the enumerated distribution, and the moves made."""
    chain, seen = start(side_by_side(problem, copies), sites), Counter()
    for done in range(-30, sweeps):
        chain.sweep(rule, 1.0)
        if done >= 0:
            seen.update(states_of(chain, copies))
    exact = exact_distribution(problem)
    assert set(seen) <= set(exact)
    return sum(abs(seen[key] / seen.total() - p) for key, p in exact.items()) / 2, chain.accepted


TOLERANCE = 0.015  # 300,000 independent draws from these scenes would be off by up to 0.009


def test_frequencies_match_enumeration_and_every_move_is_used():
    accepted = 0
    for name, frames in SCENES.items():
        distance, moves = distance_from_exact(random_problem(frames, seed=1), Rule.EXACT)
        assert distance < TOLERANCE, name
        accepted += moves
    assert [move.name for move in Move if accepted[move] < 100] == []


def test_frequencies_stay_exact_when_sites_cut_through_the_scene():
    sites = Sites(frames=3, tile=3, longest_run=10)
    distance, _ = distance_from_exact(
        random_problem(SCENES["division"], seed=2), Rule.EXACT, sites, sweeps=600
    )
    assert distance < TOLERANCE


def test_frequencies_are_exact_with_tracklets_of_five_frames():
    problem = random_problem([ONE] * 5, seed=1, sectors=3, reach=2)
    # So that whole tracks, which alone have such a tracklet, are common.
    problem = replace(problem, transition_energy=problem.transition_energy - 1.5, motion=problem.motion + 0.5)
    exact, without = exact_distribution(problem), exact_distribution(replace(problem, reach=0))

    assert sum(abs(exact[key] - without[key]) for key in exact) / 2 > 4 * TOLERANCE
    assert distance_from_exact(problem, Rule.EXACT, Sites(12, 20, 10))[0] < TOLERANCE


@pytest.mark.parametrize("scene", SCENES)
def test_a_wrong_acceptance_ratio_is_noticed(scene):
    # PROPORTIONAL draws the same proposals, and takes their acceptance ratio to be 1.
    distance, _ = distance_from_exact(random_problem(SCENES[scene], seed=1), Rule.PROPORTIONAL, sweeps=100)
    assert distance > 4 * TOLERANCE


def test_a_ratio_that_forgets_to_count_the_ways_back_is_noticed(monkeypatch):
    def copy_of(function, **replaced):
        names = function.__globals__ | replaced
        return types.FunctionType(function.__code__, names, closure=function.__closure__)

    no_log = types.ModuleType("no_log")  # log(n) = 0, whatever the number n of ways
    no_log.log, no_log.inf = jitable(lambda ways: 0.0), math.inf
    weight = jitable(copy_of(sweep._weight_per_match, math=no_log))
    acceptance = jitable(copy_of(sweep._try_choice, _weight_per_match=weight))
    visit = jitable(copy_of(sweep._visit, _try_choice=acceptance))
    body = jitable(copy_of(sweep.sweep.body, _visit=visit))

    @numba.njit(nogil=True)
    def run(start, stop, arguments):
        for index in range(start, stop):
            body(index, *arguments)

    monkeypatch.setattr(sweep.sweep, "for_cpu", run)
    distance, _ = distance_from_exact(random_problem(SCENES["merge"], seed=1), Rule.EXACT)
    assert distance > 2 * TOLERANCE


CLUMP = [{0}, {1}, {2}, {0, 1}, {1, 2}, {0, 1, 2}]
movies = st.lists(st.sampled_from([ONE, TWO, TWO_OR_MERGED, CLUMP]), min_size=2, max_size=7)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    movies,
    st.integers(0, 1000),
    st.sampled_from([Rule.PROPORTIONAL, Rule.PRESELECTED, Rule.EXACT]),
    st.integers(0, 2),
)
def test_random_moves_keep_the_state_feasible_and_the_energy_right(frames, seed, rule, reach):
    problem = random_problem(frames, seed, sectors=1 + seed % 3, reach=reach)
    chain = start(problem, Sites(frames=5, tile=6, longest_run=10), seed)
    for _ in range(12):
        chain.sweep(rule, 3.0)
        assert is_feasible(problem, chain.state)
        assert chain.energy == pytest.approx(problem.energy(chain.state), abs=1e-4)
    assert chain.accepted[1:].sum() > 0


@pytest.mark.parametrize("seed", range(5))
def test_slow_cooling_mostly_finds_the_most_probable_state(seed):
    problem, copies = random_problem(SCENES["division"], seed, spread=2), 50
    chain = start(side_by_side(problem, copies))
    for temperature in [*np.linspace(1, 0, 40), 0]:
        chain.sweep(Rule.PRESELECTED, temperature)
    exact = exact_distribution(problem)
    assert states_of(chain, copies).count(max(exact, key=exact.get)) > copies / 2


def test_only_a_run_undoes_a_merge_of_several_frames():
    problem = random_problem([TWO_OR_MERGED] * 6, seed=0)
    shape = np.arange(len(problem.frame)) % 3
    source, target, second = problem.transitions.T
    follows = (second == NONE) & (target == source + 3)
    problem = replace(
        problem,
        cell_energy=np.where(shape == 2, -1.0, 3.5),
        transition_energy=np.where(follows, -10.0, 20.0),
        motion=np.zeros(5),
    )
    merged = State(shape == 2, follows & (shape[source] == 2))
    for longest_run, expected in [(1, merged.cells), (10, ~merged.cells)]:
        chain = start(problem, replace(WHOLE, longest_run=longest_run), state=merged)
        chain.sweep(Rule.PRESELECTED, 0)
        assert np.array_equal(chain.state.cells, expected)


def test_a_piece_is_in_doubt_if_a_proposal_there_is_cheap():
    problem = random_problem([CLUMP] * 4, seed=0, spread=3)
    chain = start(problem, replace(WHOLE, tile=1e4))
    assert chain.in_doubt(0).all()
    for _ in range(4):
        chain.sweep(Rule.PROPORTIONAL, 0)
    doubtful, survey = chain.in_doubt(3), chain.survey()

    energy = survey.changes @ np.concatenate([problem.cell_energy, problem.transition_energy, problem.motion])
    assert np.flatnonzero(doubtful).tolist() == np.unique(survey.anchor[energy < 3]).tolist()
    assert 0 < doubtful.sum() < len(doubtful)


def test_clamped_variables_and_frames_outside_the_window_stay_put():
    problem = random_problem([CLUMP] * 6, seed=0)
    chain = start(problem)
    chain.sweep(Rule.PRESELECTED, 0)
    before, rng = chain.state, np.random.default_rng(0)
    clamped = State(rng.random(len(before.cells)) < 0.2, rng.random(len(before.transitions)) < 0.2)
    chain = start(problem, state=before, clamped=clamped, frames=range(1, 5))
    cells, transitions = np.zeros_like(before.cells), np.zeros_like(before.transitions)
    for _ in range(100):
        chain.sweep(Rule.PROPORTIONAL, 5.0)
        cells |= chain.state.cells != before.cells
        transitions |= chain.state.transitions != before.transitions
    outside = np.isin(problem.frame, [0, 5])
    touches_outside = np.append(outside, False)[problem.transitions].any(axis=1)
    assert cells.any() and transitions.any()
    assert not (cells & (clamped.cells | outside)).any()
    assert not (transitions & (clamped.transitions | touches_outside)).any()


def test_a_survey_lists_feasible_proposals_with_their_true_energies():
    problem = random_problem([CLUMP] * 4, seed=0)
    chain = start(problem)
    chain.sweep(Rule.PROPORTIONAL, 1.0)
    state, changes = chain.state, chain.survey().changes.toarray()
    weights = np.concatenate([problem.cell_energy, problem.transition_energy, problem.motion])
    assert len(changes) > 50
    for change in changes:
        values = np.append(state.cells, state.transitions) + change[:-5]
        proposed = State(*np.split(values == 1, [len(state.cells)]))
        assert set(values) <= {0, 1} and is_feasible(problem, proposed)
        assert change @ weights == pytest.approx(problem.energy(proposed) - problem.energy(state), abs=1e-4)
