import itertools
import os
import signal
import threading
import time
from collections import Counter

import numpy as np
import pytest

from jointtrack.conservation import highs as highs_module
from jointtrack.conservation.cells import predecessors
from jointtrack.conservation.energies import border_share, convex, transition_energies
from jointtrack.conservation.highs import Highs
from jointtrack.conservation.problem import Flow, Problem, separate
from jointtrack.conservation.solver import solve


def random_problem(seed, widths=(2, 2, 1), most=2, density=0.8):
    """Energies with no structure at all, so that the relaxation is often fractional."""
    rng = np.random.default_rng(seed)
    frame = np.repeat(np.arange(len(widths)), widths)
    n = len(frame)
    source, target = np.nonzero((frame[:, None] + 1 == frame) & (rng.random((n, n)) < density))
    idle, move = rng.uniform(0, 2, (2, len(source)))
    count, division, ends = (
        rng.uniform(0, 6, (n, most + 1)),
        rng.uniform(0, 5, (n, 2)),
        rng.uniform(0, 4, (2, n)),
    )
    return Problem(
        source, target, count, idle, move, division, *ends, rng.random(n) < 0.7, int(seed % 5 == 0)
    )


def energy_by_hand(problem, count, divides, moved):
    """Infinite unless cells are conserved."""
    total = sum(f * problem.move[e] if f else problem.idle[e] for e, f in enumerate(moved))
    for i, (x, d) in enumerate(zip(count, divides, strict=True)):
        appearing = x - sum(f for f, j in zip(moved, problem.target, strict=True) if j == i)
        vanishing = x + d - sum(f for f, j in zip(moved, problem.source, strict=True) if j == i)
        if min(appearing, vanishing, x - problem.least) < 0:
            return np.inf
        if d and (x != 1 or vanishing or not problem.can_divide[i]):
            return np.inf
        total += problem.count[i, x] + problem.division[i, d]
        total += appearing * problem.appear[i] + vanishing * problem.vanish[i]
    return total


def brute_force(problem):
    """Given the transitions, each detection's best state does not depend on any other's."""
    best, most = np.inf, problem.most
    for moved in itertools.product(range(max(most, 2) + 1), repeat=len(problem.source)):
        total = sum(f * problem.move[e] if f else problem.idle[e] for e, f in enumerate(moved))
        arriving, leaving = (
            np.bincount(end, moved, len(problem)) for end in (problem.target, problem.source)
        )
        for i in range(len(problem)):
            states = [(x, 0) for x in range(problem.least, most + 1) if x >= max(arriving[i], leaving[i])]
            states += [(1, 1)] * bool(problem.can_divide[i] and arriving[i] <= 1 and leaving[i] == 2)
            total += min(
                (
                    problem.count[i, x]
                    + problem.division[i, d]
                    + (x - arriving[i]) * problem.appear[i]
                    + (x + d - leaving[i]) * problem.vanish[i]
                    for x, d in states
                ),
                default=np.inf,
            )
        best = min(best, total)
    return best


def checked_energy(problem, flow):
    return energy_by_hand(problem, flow.count, flow.divides, flow.moved)


@pytest.mark.parametrize("seed", range(60))
def test_energy_equals_brute_force_and_flow_is_conserved(seed, highs):
    problem = random_problem(seed, *[((2, 2, 1), 2), ((1, 2, 1), 3), ((1, 3, 1), 1)][seed % 3])

    solution = solve(problem, highs)

    assert solution.status == "solved" and solution.gap < 1e-4
    assert checked_energy(problem, solution.flow) == pytest.approx(solution.energy)
    assert solution.energy == pytest.approx(brute_force(problem))


@pytest.mark.parametrize("seed", range(10))
def test_a_loose_gap_still_brackets_the_optimum(seed, highs):
    problem = random_problem(seed)

    solution = solve(problem, highs, gap=1)

    assert solution.bound - 1e-6 <= brute_force(problem) <= solution.energy + 1e-6


def test_parts_are_solved_apart_and_add_up(highs, monkeypatch):
    problem = random_problem(1, widths=(12,) * 4, density=0.07)
    whole = solve(problem, highs)
    monkeypatch.setattr("jointtrack.conservation.solver._PART", 4)

    assert len(separate(problem.neighbours(), 4)) > 3
    assert solve(problem, highs).energy == pytest.approx(whole.energy)


@pytest.mark.parametrize("seed", range(20))
def test_any_wish_is_made_valid_and_becomes_a_lineage(seed):
    problem, rng = random_problem(seed, widths=(4,) * 4, most=3), np.random.default_rng(seed)
    wish = Flow(
        rng.choice([0, 1, 1, 2, 3], 16), rng.integers(2, size=16), rng.integers(3, size=len(problem.source))
    )

    flow = problem.conserved(wish)
    cells = flow.count.sum()
    before = predecessors(problem, flow, rng.random((cells, 2)), rng.uniform(1, 2, cells))

    assert np.isfinite(checked_energy(problem, flow))
    detection, children = np.repeat(np.arange(16), flow.count), Counter(before[before >= 0].tolist())
    used = set(zip(problem.source[flow.moved > 0], problem.target[flow.moved > 0], strict=True))
    assert set(zip(detection[before[before >= 0]], detection[before >= 0], strict=True)) <= used
    assert children.total() == flow.moved.sum()
    assert [detection[c] for c in sorted(children) if children[c] > 1] == np.flatnonzero(
        flow.divides
    ).tolist()


@pytest.fixture(scope="module")
def hard():
    """HiGHS needs minutes to prove its optimum."""
    return random_problem(1, widths=(25,) * 20, most=4, density=0.2)


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    def run_instead(code):
        (tmp_path / "worker.py").write_text(code)
        monkeypatch.setattr(highs_module, "_WORKER", tmp_path / "worker.py")

    return run_instead


@pytest.mark.parametrize("seconds", [0, 0.7])
def test_a_deadline_keeps_a_valid_flow(hard, seconds):
    with Highs() as highs:
        solution = solve(hard, highs, deadline=time.monotonic() + seconds)

    assert solution.status == "deadline" and solution.gap > 0
    assert checked_energy(hard, solution.flow) == pytest.approx(solution.energy)


def test_the_deadline_holds_if_highs_ignores_it(hard, stand_in):
    stand_in("import time; time.sleep(600)")

    with Highs() as highs:
        solution = solve(hard, highs, deadline=time.monotonic() + 0.3)

    assert solution.status == "deadline" and np.isfinite(checked_energy(hard, solution.flow))


def test_a_crash_of_highs_keeps_a_valid_flow(hard, stand_in):
    stand_in("raise SystemExit(1)")

    with Highs() as highs:
        solution = solve(hard, highs)

    assert solution.status == "failed" and np.isfinite(checked_energy(hard, solution.flow))


def test_ctrl_c_keeps_the_best_flow_so_far(hard, monkeypatch):
    answers, relaxed = Highs.answers, solve(hard, highs := Highs(), gap=np.inf)

    def interrupted(self, program, deadline, start=None, slack=0):
        if start is not None:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            monkeypatch.undo()
        return answers(self, program, deadline, start, slack)

    monkeypatch.setattr(Highs, "answers", interrupted)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with highs:
        solution = solve(hard, highs)
    signal.signal(signal.SIGINT, earlier)

    assert solution.status == "interrupted"
    assert (
        checked_energy(hard, solution.flow) <= relaxed.energy + 1e-6
        and solution.bound >= relaxed.bound - 1e-6
    )


def test_transition_energies_are_equation_1():
    idle, active = transition_energies(np.array([5 * np.log(4)]), alpha=5)  # p = 1/4

    assert (idle[0], active[0]) == pytest.approx((-np.log(3 / 4), -np.log(1 / 4)))


def test_appearing_gets_cheaper_linearly_towards_the_border():
    assert border_share(np.array([50, 20, 10, 5]), d_border=20).tolist() == [1, 1, 0.5, 0.25]
    assert border_share(np.array([0.0]), d_border=0).tolist() == [1]


def test_count_energies_are_raised_until_convex():
    assert convex(np.array([[7, 1, 5, 7, 7], [3, 3, 1, 2, 6.0]])).tolist() == [
        [7, 1, 5, 9, 13],
        [5, 3, 1, 2, 6],
    ]


def test_ctrl_c_before_any_solving_still_gives_a_valid_flow(highs, monkeypatch):
    monkeypatch.setattr(Problem, "pruned", lambda _: signal.default_int_handler(signal.SIGINT, None))

    solution = solve(problem := random_problem(0), highs)

    assert solution.status == "interrupted" and solution.bound <= checked_energy(problem, solution.flow)
