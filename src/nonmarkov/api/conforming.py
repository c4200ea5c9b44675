"""`conform`: tries a user's own process and state map against their contracts."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from nonmarkov.agents.logged_play import Plan, played
from nonmarkov.api.arguments import map_for
from nonmarkov.errors import InputError, playing, whole_number
from nonmarkov.processes.environment import sole_use
from nonmarkov.processes.log import Log
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import runs_as_python
from nonmarkov.processes.simulator import Simulator, as_python
from nonmarkov.sources.load import load
from nonmarkov.states.functions import Machine, comparable

_FEWEST_EPISODES = 5
_MOST_STEPS = 1_000_000


def conform(process: Any, state: Any = None, steps: int = 2_000, seed: int = 0) -> None:
    """Plays at random, and raises `InputError` at the first breach of a contract.

    A process must keep to its spaces, pay finite rewards, repeat itself given the same seed, and
    do the same compiled as in Python. A map written in Python must give hashable states that
    depend on the history alone, and leave the history or the old memory as it was.

    Args:
        process: A simulator or an environment, or any source of one that `load` takes.
        state: A map to try on the episodes that were played.
        steps: For each of a few passes.
    """
    steps, process = whole_number("steps", steps, most=_MOST_STEPS), load(process, tables=False)
    if isinstance(process, Log):
        raise InputError(f"{process.name} is a log, which was checked when it was read")
    plan = Plan(steps, steps, process.time_limit or max(steps // _FEWEST_EPISODES, 1), 0.0)
    with sole_use(process), playing(process.name):
        log, again = (played(process, None, None, plan, seed) for _ in range(2))
    _require_equal(
        log,
        again,
        f"{process.name} played differently with the same seed",
        "Draw only from the random numbers that it is given, and reset all that an episode changes",
    )
    if isinstance(process, Simulator) and not runs_as_python(process):
        # Numba compiles only plain functions.
        interpreted = replace(process, step=partial(as_python(process.step)))
        with playing(f"{process.name} as Python"):
            again = played(interpreted, None, None, plan, seed)
        _require_equal(
            log,
            again,
            f"{process.name} played differently compiled and as Python",
            "Compiled code reads globals once, and its numbers have 64 bits",
        )
    if state is not None and isinstance(source := map_for(process, state).source, Machine):
        with playing(f"the state map {source}"):
            _try_machine(source, process, log)


def _require_equal(one: Log, other: Log, breach: str, advice: str) -> None:
    ours, theirs = (
        np.column_stack([log.seen, log.taken, log.rewards, log.terminated, log.truncated])
        for log in (one, other)
    )
    # Compiled mathematical functions may round their last digit differently.
    differs = ~np.isclose(ours, theirs, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
    if differs.any():
        raise InputError(f"{breach}, {_place(one, int(differs.argmax()))}. {advice}.")


def _place(log: Log, row: int) -> str:
    episode = int(np.searchsorted(log.offsets, row, "right"))
    return f"at step {row - log.offsets[episode - 1] + 1} of episode {episode}"


def _try_machine(machine: Machine, process: Process, log: Log) -> None:
    episodes = [range(*ends) for ends in pairwise(log.offsets.tolist())]
    states = {
        row: state for rows in episodes for row, state in _follow(machine, process, log, rows)
    }
    for rows in reversed(episodes):
        for row, state in _follow(machine, process, log, rows):
            if comparable(state) != comparable(states[row]):
                raise InputError(
                    f"{machine} gave {states[row]!r} and then {state!r} for one history, "
                    f"{_place(log, row)}. A state must depend on the history alone."
                )


def _follow(machine: Machine, process: Process, log: Log, rows: range) -> Iterator[tuple[int, Any]]:
    def seen(row: int) -> Any:
        return process.observations.assemble(iter(log.seen[row].tolist()))

    def require(is_kept: bool, breach: str, row: int) -> None:
        if not is_kept:
            raise InputError(f"{machine} {breach}, {_place(log, row)}")

    memory = machine.start(seen(rows[0]) if process.observes_start else None)
    for row in rows:
        if row > rows[0]:
            action = process.actions.assemble(iter(log.taken[row - 1].tolist()))
            reward = None if process.hides_rewards else float(log.rewards[row - 1])
            old, before = memory, _snapshot(machine, memory)
            memory = machine.update(old, action, seen(row), reward)
            is_whole = machine.keeps_history or _snapshot(machine, old) == before
            require(is_whole, "changed the old memory in its update", row)
        require(machine.keeps_history or _is_hashable(memory), "has an unhashable memory", row)
        before, state = _snapshot(machine, memory), machine.readout(memory)
        require(_snapshot(machine, memory) == before, "changed what it was given to read", row)
        require(_is_hashable(state), f"gave {state!r}, which is not hashable", row)
        yield row, state


def _snapshot(machine: Machine, memory: Any) -> Any:
    if machine.keeps_history:
        return [list(map(id, column)) for column in vars(memory).values()]
    return copy.deepcopy(getattr(memory, "__dict__", memory))


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True
