"""Exact MDP solving to 1e-6, beside QuantEcon and stormpy.

Our time is the whole call. A peer's is its best method's, without building its model.
"""

import multiprocessing
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.measuring import cpu_seconds, print_table, require
from benchmarks.models import inventory, queue, slippery_grid
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.problems.random_mdp import random_mdp

TOLERANCE = 1e-6
PATIENCE = 4
"""Seconds after which a peer's method is given up, once it is also 10 times slower than we are."""

MODELS = {
    "Random, γ = 0.95": partial(random_mdp, 100_000, 10, 5, 0.95),
    "Random, γ = 0.999": partial(random_mdp, 100_000, 10, 5, 0.999),
    "Grid, γ = 0.95": partial(slippery_grid, 300, 0.95),
    "Grid, γ = 0.999": partial(slippery_grid, 300, 0.999),
    "Random, 4 actions, 3 successors, γ = 0.99": partial(random_mdp, 200_000, 4, 3, 0.99, seed=1),
    "Shuffled grid with walls and costs, γ = 0.99": partial(
        slippery_grid, 250, 0.99, walls=0.2, costs=True, shuffle=True
    ),
    "Queue, γ = 0.999": partial(queue, 20_000, 0.999),
    "Inventory, γ = 0.99": partial(inventory, 5000, 0.99),
}


def quantecon_methods(model):
    from quantecon.markov import DiscreteDP
    from scipy.sparse import csr_matrix

    def problem(model):
        pairs = np.divmod(np.arange(model.rewards.size), model.n_actions)
        moves = csr_matrix(model.transitions, copy=True)
        return DiscreteDP(model.rewards.ravel(), moves, model.gamma, *pairs)

    def solve(**options):
        # Its values are within half of `epsilon`.
        return built.solve(epsilon=2 * TOLERANCE, max_iter=10**6, **options).v

    problem(random_mdp()).solve("mpi")  # compiles
    built = problem(model)
    yield from (partial(solve, method="mpi", k=sweeps) for sweeps in (20, 10, 100))
    yield from (partial(solve, method=method) for method in ("vi", "pi"))


def stormpy_methods(model):
    import stormpy

    moves = model.transitions.tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        *moves.shape, moves.nnz, has_custom_row_grouping=True, row_groups=model.n_states
    )
    groups = list(range(0, model.rewards.size, model.n_actions))
    builder.add_next_values(moves.row.tolist(), moves.col.tolist(), moves.data.tolist(), groups)
    labels = stormpy.models.StateLabeling(model.n_states)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    rewards = stormpy.models.SparseRewardModel[float](None, model.rewards.ravel().tolist())
    parts = stormpy.models.SparseModelComponents[float](builder.build(), labels, {"": rewards})
    built = stormpy.models.SparseMdp[float](parts)
    query = stormpy.parse_properties(f"Rmax=? [Cdiscount={model.gamma}]")[0]
    environment = stormpy.Environment()
    environment.solver().min_max().precision = stormpy.Rational(TOLERANCE)
    environment.solver().min_max().relative_termination_criterion = False
    yield lambda: stormpy.model_checking(built, query, environment=environment).get_value_vector()


def within(seconds, method):
    """The CPU time and values of `method`, or None if it takes too long."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def measure():
        for _ in range(3):
            writer.send(cpu_seconds(method, repeats=1))

    child = context.Process(target=measure)
    child.start()
    writer.close()
    runs = []
    try:
        while sum(run[0] for run in runs) < 1 and len(runs) < 3 and reader.poll(seconds):
            runs.append(reader.recv())
    finally:
        child.kill()
        child.join()
    return min(runs, key=lambda run: run[0], default=None)


def compare(name, model):
    ours, plan = cpu_seconds(lambda: plan_mdp(replace(model), TOLERANCE))
    values = plan.q.max(axis=1)
    backed_up = model.rewards.ravel() + model.gamma * (model.transitions @ values)
    require(plan.converged, f"{name}: not converged")
    require(np.abs(backed_up - plan.q.ravel()).max() <= 2 * TOLERANCE, f"{name}: large residual")
    patience, times = max(PATIENCE, 10 * ours), []
    for methods in (quantecon_methods, stormpy_methods):
        best = np.inf
        for method in methods(model):
            if run := within(min(patience, 3 * best + 0.2), method):
                gap = np.abs(np.array(run[1]) - values).max()
                require(gap <= 2 * TOLERANCE, f"{name}: {methods.__name__} differs by {gap:.2g}")
                best = min(best, run[0])
        times.append(best)
    cells = [f"over {patience:.2g}" if time == np.inf else time for time in times]
    return name, ours, *cells, f"{min(times) / ours:.1f}x" if min(times) < np.inf else "-"


def run():
    print_table(
        "Exact MDP solving to 1e-6, CPU seconds",
        ["Model", "nonmarkov", "QuantEcon", "stormpy", "Speed-up over the best"],
        (compare(name, build()) for name, build in MODELS.items()),
    )
