"""`check` beside `plan` on an MDP of a million states."""

from dataclasses import replace

import numpy as np

import nonmarkov as nm
from benchmarks.measuring import cpu_seconds, print_table, require

STATES, CLASSES = 10**6, 1000


def _planted():
    """Random dynamics, and rewards that make Q* depend on the labels alone."""
    model, rng = nm.problems.random_mdp(STATES, 4, 5), np.random.default_rng(1)
    labels = rng.integers(CLASSES, size=STATES)
    q = rng.random((CLASSES, 4))[labels]
    rewards = q - model.gamma * (model.transitions @ q.max(axis=1)).reshape(q.shape)
    return replace(model, rewards=rewards, start=np.eye(1, STATES)[0]), labels


def _row(name, model, state, status):
    planning, _ = cpu_seconds(lambda: nm.plan(replace(model)))
    checking, verdict = cpu_seconds(lambda: nm.check(replace(model), state))
    require(verdict.status == status, f"{name} is {verdict.status}")
    reading, _ = cpu_seconds(lambda: verdict.loss, repeats=1)
    return name, status, planning, checking, f"{checking / planning:.2f}x", reading


def run():
    model, labels = _planted()
    nm.check("random-mdp", nm.states.Table(labels[:50] % 5))  # compiles
    cases = [
        ("Last observation", model, "obs", "uniform"),
        ("Planted map", model, nm.states.Table(labels), "uniform"),
        ("Shuffled map", model, nm.states.Table(np.roll(labels, 1)), "not_uniform"),
    ]
    print_table(
        "Checking an MDP of 10⁶ states, CPU seconds",
        ["Map", "Verdict", "plan", "check", "Ratio", "Then reading the limit and loss"],
        (_row(*case) for case in cases),
    )
