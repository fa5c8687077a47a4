"""The solver against motile with SCIP, on the same detections and the same energies.

motile has no detection of several cells, so both get the problem with at most one. Both get the pruned graph,
one thread, and may stop within 1% of the optimum.
"""

import resource
import time
from dataclasses import replace

import numpy as np

from jointtrack.conservation.highs import Highs
from jointtrack.conservation.problem import Flow, Problem
from jointtrack.conservation.solver import Solution, solve

GAP = 0.01


def cpu_seconds() -> float:
    """Of this process, and of those that it has started and stopped."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(problem: Problem) -> tuple[Solution, float]:
    start = cpu_seconds()
    with Highs() as highs:
        solution = solve(problem, highs, GAP)
    return solution, cpu_seconds() - start


def by_motile(problem: Problem, frame: np.ndarray, slack: float, cap: float) -> tuple[Flow, float, float]:
    """Its flow, its seconds in all, and those within SCIP."""
    import ilpy
    import motile
    from motile import constraints, costs, variables

    start, graph, inside = cpu_seconds(), motile.TrackGraph(), []
    columns = {
        "t": frame,
        "cost": problem.count[:, 1] - problem.count[:, 0],
        "split": problem.division[:, 1] - problem.division[:, 0],
        "appear": problem.appear,
        "vanish": problem.vanish,
    }
    for node, row in enumerate(zip(*(column.tolist() for column in columns.values()), strict=True)):
        graph.add_node(node, dict(zip(columns, row, strict=True)))
    edges = list(zip(problem.source.tolist(), problem.target.tolist(), strict=True))
    for edge, cost in zip(edges, (problem.move - problem.idle).tolist(), strict=True):
        graph.add_edge(edge, {"cost": cost})
    solver = motile.Solver(graph)
    solver.add_cost(costs.NodeSelectedCost(attribute="cost"))
    solver.add_cost(costs.EdgeSelectedCost(attribute="cost"))
    solver.add_cost(costs.NodeSplitCost(attribute="split"))
    solver.add_cost(costs.NodeAppearCost(attribute="appear"))
    solver.add_cost(costs.NodeDisappearCost(attribute="vanish"))
    solver.add_constraint(constraints.MaxParents(1))
    solver.add_constraint(constraints.MaxChildren(2))

    plain = ilpy.Solver.solve

    def within_slack(scip):  # motile has no option for the gap
        scip.set_optimality_gap(slack, absolute=True)
        begun = cpu_seconds()
        solution = plain(scip)
        inside.append(cpu_seconds() - begun)
        return solution

    ilpy.Solver.solve = within_slack
    try:
        solution = solver.solve(timeout=cap, backend=ilpy.Preference.Scip)
    finally:
        ilpy.Solver.solve = plain
    seconds, values = cpu_seconds() - start, np.rint(np.asarray(solution)).astype(int)
    kinds = variables.NodeSelected, variables.NodeSplit, variables.EdgeSelected
    keys = range(len(problem)), range(len(problem)), edges
    indices = map(solver.get_variables, kinds)
    flow = Flow(
        *(values[[int(index[key]) for key in part]] for index, part in zip(indices, keys, strict=True))
    )
    return flow, seconds, inside[0]


def race(problem: Problem, frame: np.ndarray, cap: float) -> dict[str, float]:
    single = replace(problem, count=problem.count[:, :2]).pruned()[0]
    single = replace(single, can_divide=np.ones(len(single), bool))
    (ours, seconds), (_, with_mergers) = timed(single), timed(problem)
    theirs, their_seconds, in_scip = by_motile(single, frame, GAP * ours.bound, cap)
    return {
        "detections": len(problem),
        "seconds": seconds,
        "gap": ours.gap,
        "motile seconds": their_seconds,
        "in SCIP": in_scip,
        "motile gap": 1 - ours.bound / single.energy(theirs),
        "ratio": seconds / their_seconds,
        "seconds with mergers": with_mergers,
    }
