"""Q-learning on a flat table: starts the runs, and gathers their tables."""

from typing import Any, cast

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.learning.flat import FlatKeeper, require_room
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import StepSize, default_exploration, learnable, rules_for
from nonmarkov.learning.run import (
    MOST_RUNS,
    Run,
    checkpoints_to,
    common_states,
    curve_of,
    run_all,
    threads_for,
)
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import LEARNING, notes_on, runs_as_python, sampler_for, seeds_for
from nonmarkov.states.maps import BoundMap, OpenMap

GUARANTEE = "converges to Q* if Q* is uniform within each state (Theorem 7)"
_UNDISCOUNTED = " and every endless loop loses"
_MOST_SNAPSHOT_CELLS = 10_000
_MOST_LANES = 16
_FEWEST_EPISODES_A_LANE = 100


def default_steps(process: Process, state_map: BoundMap) -> int:
    if runs_as_python(process) or state_map.runs_as_python:
        return 200_000
    fewest = round(10**5 / max(1 - process.gamma, 0.01))
    return min(max(1000 * state_map.size * process.actions.size, fewest, 10**6), 10**8)


def q_learn(
    process: Process,
    state_map: BoundMap,
    steps: int | None = None,
    runs: int = 1,
    seed: int = 0,
    *,
    step_size: StepSize | None = None,
    exploration: float | tuple[float, float] | None = None,
    restart: bool | float | None = None,
    average: bool = False,
    initial: Any = 0.0,
    threads: int | None = None,
) -> Learning:
    """See `nonmarkov.learn`."""
    if not process.actions.is_finite:
        raise InputError(f"{process.name} has continuous actions; a flat table needs finite ones")
    process, runs = learnable(process), whole_number("runs", runs, most=MOST_RUNS)
    require_room(runs, max(state_map.size, 1), process.actions.size)
    steps = default_steps(process, state_map) if steps is None else steps
    steps = whole_number("steps", steps, most=2**53)
    exploration = default_exploration(process, state_map) if exploration is None else exploration
    rules = rules_for(process, steps, step_size, exploration, restart, average)
    first_values = _initial_table(initial, state_map)
    threads, lanes = threads_for(process, state_map, threads), 1
    if isinstance(process, Model) and not state_map.runs_as_python:
        lanes = min(max(int(steps * rules.restart / _FEWEST_EPISODES_A_LANE), 1), _MOST_LANES)
    group = [
        Run(
            sampler_for(process, own_seed, lanes),
            state_map,
            FlatKeeper(process.actions.size, rules, first_values, runs),
            rules,
            own_seed,
            lanes,
        )
        for own_seed in seeds_for(LEARNING, seed, runs)
    ]
    checkpoints = checkpoints_to(steps)
    snapshots = 0 < state_map.size * process.actions.size * runs <= _MOST_SNAPSHOT_CELLS
    try:
        run_all(group, checkpoints, snapshots, threads)
    except KeyboardInterrupt:
        begun = [run for run in group if run.steps] or group
        raise Interrupted(_gather(process, state_map, begun, checkpoints, first_values)) from None
    return _gather(process, state_map, group, checkpoints, first_values)


def _initial_table(initial: Any, state_map: BoundMap) -> Floats:
    shape = (state_map.size, state_map.interface.actions.size)
    try:
        values = np.asarray(initial, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not np.isfinite(values).all() or values.shape not in ((), shape):
        table = "" if isinstance(state_map, OpenMap) else f", or a table of the shape {shape}"
        raise InputError(f"initial must be a finite number{table}")
    return values


def _gather(
    process: Process, state_map: BoundMap, group: list[Run], checkpoints: Ints, initial: Floats
) -> Learning:
    state_map, rows = common_states(state_map, group)
    require_room(len(group), state_map.size, process.actions.size)
    tables = np.full((len(group), state_map.size, process.actions.size), initial)
    visits = np.zeros(tables.shape[1:])
    for table, run, own in zip(tables, group, rows, strict=True):
        known = own if isinstance(own, slice) else slice(len(own))
        keeper = cast("FlatKeeper", run.keeper)
        table[own] = keeper.values[known]
        visits[own] += keeper.table.visits[known]
    q = tables.mean(axis=0)
    return Learning(
        agent=Agent(state_map, np.where(visits > 0, q, -np.inf)),
        q=q,
        tables=tables,
        visits=visits.astype(np.int64),
        curve=curve_of(group, checkpoints),
        steps=min(run.steps for run in group),
        runs=len(group),
        gamma=process.gamma,
        guarantee=GUARANTEE
        + _UNDISCOUNTED * (process.gamma == 1 and not isinstance(process, Model)),
        notes=notes_on(process),
    )
