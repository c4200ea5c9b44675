"""Runs Q-learning: spreads the runs over threads, and gathers their tables.

Each run has its own random numbers, so the result does not depend on the number of threads.
"""

import os
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.learning.kernel import TALLY
from nonmarkov.learning.result import Curve, Learning
from nonmarkov.learning.rules import StepSize, default_exploration, rules_for
from nonmarkov.learning.run import Run, require_room
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import LEARNING, notes_on, runs_as_python, seeds_for
from nonmarkov.progress import bar
from nonmarkov.states.maps import BoundMap, OpenMap

GUARANTEE = "converges to Q* if Q* is uniform within each state (Theorem 7)"
MOST_RUNS = 100_000
_CHECKPOINTS = 100
_MOST_SNAPSHOT_CELLS = 10_000
_MOST_LANES = 16
_FEWEST_EPISODES_A_LANE = 100


def default_steps(process: Process, state_map: BoundMap) -> int:
    if runs_as_python(process) or state_map.runs_as_python:
        return 200_000
    return min(max(1000 * state_map.size * process.actions.size, 10**6), 10**8)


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
        raise InputError(f"{process.name} has continuous actions; Q-learning needs finite ones")
    runs = whole_number("runs", runs, most=MOST_RUNS)
    require_room(runs, max(state_map.size, 1), process.actions.size)
    steps = default_steps(process, state_map) if steps is None else steps
    steps = whole_number("steps", steps, most=2**53)
    exploration = default_exploration(process, state_map) if exploration is None else exploration
    rules = rules_for(process, steps, step_size, exploration, restart, average)
    first_values = _initial_table(initial, state_map)
    threads = whole_number("threads", (os.cpu_count() or 1) if threads is None else threads)
    lanes = 1
    if runs_as_python(process) or state_map.runs_as_python:
        threads = 1
    elif isinstance(process, Model):
        lanes = min(max(int(steps * rules.restart / _FEWEST_EPISODES_A_LANE), 1), _MOST_LANES)
    group = [
        Run(process, state_map, rules, own_seed, lanes, first_values, runs)
        for own_seed in seeds_for(LEARNING, seed, runs)
    ]
    checkpoints = np.unique(np.arange(1, _CHECKPOINTS + 1) * steps // _CHECKPOINTS)
    checkpoints = checkpoints[checkpoints > 0]
    snapshots = 0 < state_map.size * process.actions.size * runs <= _MOST_SNAPSHOT_CELLS
    try:
        _run_all(group, checkpoints, snapshots, threads)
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


def _run_all(group: list[Run], checkpoints: Ints, snapshots: bool, threads: int) -> None:
    steps, stop = int(checkpoints[-1]), threading.Event()
    with bar("Learning", len(group) * steps) as show:
        if threads == 1 or len(group) == 1:
            # A user's Python code stays on the thread that it was made for.
            for place, run in enumerate(group):

                def goes_on(done: int, before: int = place * steps) -> bool:
                    show(before + done)
                    return True

                run.learn(checkpoints, snapshots, goes_on)
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                pending = {
                    pool.submit(run.learn, checkpoints, snapshots, lambda done: not stop.is_set())
                    for run in group
                }
                while pending:
                    finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for job in finished:
                        job.result()
                    show(sum(run.steps for run in group))
            finally:
                stop.set()


def _gather(
    process: Process, state_map: BoundMap, group: list[Run], checkpoints: Ints, initial: Floats
) -> Learning:
    rows: list[Any] = [slice(None)] * len(group)
    if isinstance(state_map, OpenMap):
        # Each run numbered the states as it met them. Sorting gives one order to all.
        met = [run.keys for run in group]
        keys, merged = np.unique(np.vstack(met), axis=0, return_inverse=True)
        rows = np.split(merged.ravel(), np.cumsum([len(own) for own in met])[:-1])
        state_map = state_map.knowing(keys)
    require_room(len(group), state_map.size, process.actions.size)
    tables = np.full((len(group), state_map.size, process.actions.size), initial)
    visits = np.zeros(tables.shape[1:])
    for table, run, own in zip(tables, group, rows, strict=True):
        known = own if isinstance(own, slice) else slice(len(own))
        table[own] = run.table[known]
        visits[own] += run.visits[known]
    q = tables.mean(axis=0)
    return Learning(
        agent=Agent(state_map, np.where(visits > 0, q, -np.inf)),
        q=q,
        tables=tables,
        visits=visits.astype(np.int64),
        curve=_curve(group, checkpoints),
        steps=min(run.steps for run in group),
        runs=len(group),
        gamma=process.gamma,
        guarantee=GUARANTEE,
        notes=notes_on(process),
    )


def _curve(group: list[Run], checkpoints: Ints) -> Curve:
    reached = min(len(run.tallies) for run in group)
    steps = checkpoints[:reached]
    tallies = np.array([run.tallies[:reached] for run in group], dtype=TALLY)
    earned, promised, starts = (
        np.diff(tallies[name], prepend=0) for name in ("earned", "promised", "episodes")
    )
    latest = np.maximum.accumulate(np.where(starts > 0, np.arange(reached), 0), axis=1)
    start_value = np.take_along_axis(promised / np.maximum(starts, 1), latest, axis=1)
    q = None
    if reached and all(len(run.snapshots) >= reached for run in group):
        q = np.array([run.snapshots[:reached] for run in group])
    return Curve(steps, earned / np.diff(steps, prepend=0), start_value, q)
