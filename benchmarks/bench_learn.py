"""Q-learning against JAX, and through each kind of process and state map."""

import time
from dataclasses import replace

import gymnasium
import numpy as np

import nonmarkov as nm
from benchmarks import jax_q_learning
from benchmarks.measuring import cpu_seconds, print_table, require
from nonmarkov.problems.keys import keys_values

STEPS = 10_000_000


def _share_of_gap(model, q):
    """How far the greedy policy has come, from the worst fixed action to the optimum."""
    state = nm.states.parse("obs").bind(model.interface)
    fixed = np.eye(model.n_actions)[:, None, :].repeat(model.n_states, axis=1)
    worst = min(nm.evaluate(model, nm.Agent(state, table)).value for table in fixed[:2])
    return (nm.evaluate(model, nm.Agent(state, q)).value - worst) / (nm.plan(model).lower - worst)


def _against_jax(name, model, runs):
    steps = STEPS if runs == 1 else STEPS // 2
    # A fresh copy has no sampling tables yet, so building them is timed too.
    ours, result = cpu_seconds(lambda: nm.learn(replace(model), steps=steps, runs=runs))
    theirs, tables = cpu_seconds(jax_q_learning.learner(model, steps, runs), repeats=2)
    shares = [_share_of_gap(model, q) for q in (result.agent.q, tables.mean(axis=0))]
    require(shares[0] > max(0.3, shares[1] - 0.1), f"{name}: shares of the gap are {shares}")
    millions = steps * runs / 1e6
    return name, runs, millions / ours, millions / theirs, f"{theirs / ours:.1f}x", *shares


def _speed(name, process, state, steps=STEPS):
    seconds, result = cpu_seconds(lambda: nm.learn(process, state, steps=steps))
    if name.startswith("Example 2"):
        require(np.abs(result.q - keys_values()).max() < 0.05, "example 2 missed Q*")
    require(result.visits.sum() == steps, f"{name} took another number of steps")
    return name, steps / seconds / 1e6


def _stepping_overhead(name, steps=200_000):
    env = gymnasium.make(name, disable_env_checker=True)
    inside, step, reset = [0.0], env.step, env.reset

    def timed(function):
        def call(*arguments, **settings):
            began = time.perf_counter()
            result = function(*arguments, **settings)
            inside[0] += time.perf_counter() - began
            return result

        return call

    env.step, env.reset = timed(step), timed(reset)
    process = nm.load(env, tables=False)
    nm.learn(process, steps=100)
    inside[0], began = 0.0, time.perf_counter()
    nm.learn(process, steps=steps)
    added = time.perf_counter() - began - inside[0]
    return name, inside[0] / steps * 1e6, added / steps * 1e6


def run():
    models = {
        "FrozenLake 8×8": nm.load("FrozenLake8x8-v1"),
        "Taxi-v4": nm.load("Taxi-v4"),
        "Random, 10⁵ states": nm.problems.random_mdp(100_000, 10, 5),
    }
    print_table(
        "Q-learning, million steps a CPU second",
        ["Model", "Runs", "nonmarkov", "JAX", "Ratio", "Our share of the gap", "JAX's share"],
        (_against_jax(name, model, runs) for runs in (1, 8) for name, model in models.items()),
    )
    others = [
        ("Example 2, a compiled simulator", "keys", None),
        ("Example 1, a table map", "non-markov-reward", None),
        ("Tiger, `window(3, obs, action)`", "tiger", "window(3, obs, action)"),
        ("Tiger, a Python function", "tiger", lambda history: history.observations[-1], 300_000),
    ]
    print_table(
        "Other processes and maps",
        ["Case", "Million steps a CPU second"],
        (_speed(*case) for case in others),
    )
    print_table(
        "Stepping an environment, µs a step",
        ["Environment", "Its own", "Added by learning"],
        map(_stepping_overhead, ["FrozenLake8x8-v1", "Taxi-v4", "Blackjack-v1"]),
    )
