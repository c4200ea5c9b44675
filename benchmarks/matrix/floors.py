"""Peers and floors. Each function prepares, and returns the work to be timed."""

import ctypes
import io
import subprocess
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab

from benchmarks.bench_plan import quantecon_methods
from benchmarks.matrix.inputs import Kitchen


def quantecon(model):
    return next(quantecon_methods(model))


def c_loop(model, steps, folder):
    library = folder / "q_learning.so"
    source = Path(__file__).with_name("q_learning.c")
    subprocess.run(
        ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-o", library, source], check=True
    )

    def learn():
        q, visits = np.zeros((2, *model.rewards.shape))
        tables = (model.offsets, model.successors, model.probabilities, model.rewards, q, visits)
        ctypes.CDLL(str(library)).learn(
            *map(ctypes.c_int64, (steps, *q.shape)),
            *map(ctypes.c_double, (model.gamma, 1 - model.gamma**0.5)),
            *(ctypes.c_void_p(table.ctypes.data) for table in tables),
        )
        return q

    return learn


def sparse_solve(model, policy):
    def solve():
        rows = np.arange(model.n_states) * model.n_actions + policy[: model.n_states]
        system = sparse.eye_array(model.n_states) - model.gamma * model.transitions[rows]
        return model.start @ bicgstab(system, model.rewards.ravel()[rows], rtol=1e-10)[0]

    return solve


def stepping(steps, env=None):
    env = env or Kitchen()
    actions = np.random.default_rng(0).integers(0, env.action_space.n, steps).tolist()

    def play():
        env.reset(seed=0)
        for action in actions:
            if env.step(action)[2]:
                env.reset()

    return play


def polars_reading(path):
    import polars as pl

    return lambda: pl.read_csv(path)


def looking_up(q, states):
    def look():
        for state in states:
            q[state].argmax()

    return look


def one_figure():
    from matplotlib.figure import Figure

    def draw():
        figure = Figure(layout="constrained")
        figure.subplots().plot(np.arange(100))
        figure.savefig(io.StringIO(), format="svg")

    return draw


def in_turn(*works):
    return lambda: [work() for work in works]
