"""SysAdmin: keep a network running, where a failed machine drags its neighbour down."""

from functools import reduce

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel
from nonmarkov.errors import InputError, whole_number
from nonmarkov.problems.gap import Gap, discount_below_one
from nonmarkov.processes.simulator import Simulator

_WORKS, _WORKED, _SOURCE, _INCOME, _COST, _ROWS = range(6)
_FAILS_ALONE, _FAILS_BESIDE_ANOTHER = 0.05, 0.4
_LARGEST_SOLVED_RING = 8


@kernel
def _open(memory: Floats, rng: np.random.Generator) -> Floats:
    return memory[: len(memory) // _ROWS]


@kernel
def _restart(
    memory: Floats, restarts: Ints, rng: np.random.Generator
) -> tuple[Floats, float, bool]:
    table, reward = memory.reshape(_ROWS, len(restarts)), 0.0
    for machine in range(len(restarts)):
        table[_WORKED, machine] = table[_WORKS, machine]
    for machine in range(len(restarts)):
        if restarts[machine]:
            reward -= table[_COST, machine]
            table[_WORKS, machine] = 1.0
        elif table[_WORKED, machine]:
            reward += table[_INCOME, machine]
            is_alone = table[_WORKED, int(table[_SOURCE, machine])]
            risk = _FAILS_ALONE if is_alone else _FAILS_BESIDE_ANOTHER
            table[_WORKS, machine] = rng.random() >= risk
    return memory[: len(restarts)], reward, False


def sysadmin(machines: int = 16, ring: int = 8, gamma: float = 0.95, seed: int = 0) -> Simulator:
    """Each step, see which machines work and restart any of them. All work at first.

    They are wired in rings of `ring`. A working machine earns its own income, and fails with
    chance 0.05, or 0.4 if the one before it has failed. A restart has its own cost, takes the
    step, and leaves the machine working.
    """
    machines = whole_number("machines", machines, most=1000)
    ring, every = whole_number("ring", ring, most=10**9), np.arange(machines)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    table = np.ones((_ROWS, machines))
    table[_SOURCE] = np.where(every % ring, every, np.minimum(every + ring, machines)) - 1
    table[_INCOME], table[_COST] = rng.uniform(0.2, 1.8, machines), rng.uniform(0.5, 6, machines)
    return Simulator(
        _restart,
        reset=_open,
        observations=Simulator.factors(*[2] * machines),
        actions=Simulator.factors(*[2] * machines),
        gamma=discount_below_one("sysadmin", gamma),
        memory=table.ravel(),
        name="sysadmin",
    )


def sysadmin_gap(process: Simulator) -> Gap:
    """Rings do not affect each other, so each is solved alone, by policy iteration."""
    table = process.memory.reshape(_ROWS, -1)
    firsts = np.flatnonzero(table[_SOURCE] >= np.arange(table.shape[1]))
    rings = np.split(table, firsts[1:], axis=1)
    if rings[0].shape[1] > _LARGEST_SOLVED_RING:
        raise InputError(f"the optimum is computed for rings of up to {_LARGEST_SOLVED_RING}")
    return Gap(*np.sum([_ring_values(ring, process.gamma) for ring in rings], axis=0).tolist())


def _ring_values(table: Floats, gamma: float) -> tuple[float, float]:
    size = table.shape[1]
    bits = np.indices([2] * size).reshape(size, -1).T
    works, restarts = bits[:, None], bits[None]  # [state, action, machine]
    rewards = np.where(restarts, -table[_COST], works * table[_INCOME]).sum(axis=2)
    risks = np.where(np.roll(works, 1, axis=2), _FAILS_ALONE, _FAILS_BESIDE_ANOTHER)
    up = np.where(restarts, 1, works * (1 - risks))
    moves = reduce(
        lambda joint, own: (joint[..., None] * own[..., None, :]).reshape(*rewards.shape, -1),
        np.moveaxis(np.stack([1 - up, up], axis=3), 2, 0),
    )
    states, identity = np.arange(len(bits)), np.eye(len(bits))
    random = values = np.linalg.solve(identity - gamma * moves.mean(axis=1), rewards.mean(axis=1))
    while (
        (q := rewards + gamma * (moves @ values)).max(axis=1) > values + 1e-10 * np.abs(q).max()
    ).any():
        best = states, q.argmax(axis=1)
        values = np.linalg.solve(identity - gamma * moves[best], rewards[best])
    return float(random[-1]), float(values[-1])
