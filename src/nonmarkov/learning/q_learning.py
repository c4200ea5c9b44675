"""Q-learning on a flat table: starts the runs, and gathers their tables."""

from functools import partial
from typing import Any, cast

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError
from nonmarkov.learning.flat import FlatKeeper, require_room
from nonmarkov.learning.result import Learning
from nonmarkov.learning.resuming import run_all
from nonmarkov.learning.rules import Rules, Settings, learnable, rules_for
from nonmarkov.learning.run import Run, Team, common_states, curve_of, keeping_tables
from nonmarkov.learning.settling import SETTLED, error_left, first_value, unsettled_note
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


def _steps_to_settle(process: Process, state_map: BoundMap) -> int:
    """After n visits, 1 / (1 + (1 − γ) n) of the first error is left."""
    steps = default_steps(process, state_map)
    if process.gamma == 1 or runs_as_python(process) or state_map.runs_as_python:
        return steps
    pairs = max(state_map.size * process.actions.size, 100)
    return max(steps, min(round(pairs / SETTLED / (1 - process.gamma)), 10**8))


def q_learn(process: Process, state_map: BoundMap, settings: Settings) -> Learning:
    """See `nonmarkov.learn`."""
    if not process.actions.is_finite:
        raise InputError(f"{process.name} has continuous actions; a flat table needs finite ones")
    process, runs = learnable(process), settings.runs
    require_room(runs, max(state_map.size, 1), process.actions.size)
    steps = settings.steps or _steps_to_settle(process, state_map)
    rules = rules_for(process, state_map, steps, settings)
    initial = settings.initial if settings.changed("initial") else first_value(process)
    first_values, lanes = _initial_table(initial, state_map), 1
    if isinstance(process, Model) and not state_map.runs_as_python:
        lanes = min(max(int(steps * rules.restart / _FEWEST_EPISODES_A_LANE), 1), _MOST_LANES)
    group = [
        Run(
            process.name,
            sampler_for(process, own_seed, lanes),
            state_map,
            FlatKeeper(process.actions.size, rules, first_values, runs),
            rules,
            own_seed,
            lanes,
        )
        for own_seed in seeds_for(LEARNING, settings.seed, runs)
    ]
    is_small = state_map.size * process.actions.size * runs <= _MOST_SNAPSHOT_CELLS
    snapshots = is_small and not isinstance(state_map, OpenMap)
    team = Team(process, state_map, group, steps, settings.threads, snapshots)
    gather = partial(_gather, process, state_map, steps, first_values, rules)
    with keeping_tables(group, gather):
        run_all(team, settings.checkpoint)
    return gather(group)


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
    process: Process,
    state_map: BoundMap,
    steps: int,
    initial: Floats,
    rules: Rules,
    group: list[Run],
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
    left = error_left(q, visits, rules, group)
    return Learning(
        agent=Agent(state_map, np.where(visits > 0, q, -np.inf)),
        q=q,
        tables=tables,
        visits=visits.astype(np.int64),
        curve=curve_of(group, steps),
        steps=min(run.steps for run in group),
        runs=len(group),
        gamma=process.gamma,
        guarantee=GUARANTEE
        + _UNDISCOUNTED * (process.gamma == 1 and not isinstance(process, Model)),
        notes=notes_on(process) + unsettled_note(left),
        converged=left <= SETTLED,
    )
