"""Runs Q-learning: spreads the runs over threads, and gathers their tables.

Each run has its own random numbers, so the result does not depend on the number of threads.
"""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.learning.batch import Batch, require_room
from nonmarkov.learning.result import Curve, Learning
from nonmarkov.learning.rules import StepSize, rules_for
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import LEARNING, notes_on, runs_as_python, seeds_for
from nonmarkov.progress import bar
from nonmarkov.states.maps import BoundMap, OpenMap

GUARANTEE = "converges to Q* if Q* is uniform within each state (Theorem 7)"
MOST_RUNS = 100_000
_CHECKPOINTS = 100
_MOST_SNAPSHOT_CELLS = 2_000
_MOST_LANES = 8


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
    rules = rules_for(process, steps, step_size, exploration, restart, average)
    first_values = _initial_table(initial, state_map)
    threads = whole_number("threads", (os.cpu_count() or 1) if threads is None else threads)
    lanes = min(math.ceil(runs / threads), _MOST_LANES) if isinstance(process, Model) else 1
    if runs_as_python(process) or state_map.runs_as_python:
        threads = lanes = 1
    seeds = seeds_for(LEARNING, seed, runs)
    batches = [
        Batch(process, state_map, rules, seeds[first : first + lanes], first_values, runs)
        for first in range(0, runs, lanes)
    ]
    checkpoints = np.unique(np.arange(1, _CHECKPOINTS + 1) * steps // _CHECKPOINTS)
    checkpoints = checkpoints[checkpoints > 0]
    snapshots = 0 < state_map.size * process.actions.size <= _MOST_SNAPSHOT_CELLS
    try:
        _run_all(batches, checkpoints, snapshots, threads)
    except KeyboardInterrupt:
        begun = [batch for batch in batches if batch.steps] or batches
        raise Interrupted(_gather(process, state_map, begun, checkpoints, first_values)) from None
    return _gather(process, state_map, batches, checkpoints, first_values)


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


def _run_all(batches: list[Batch], checkpoints: Ints, snapshots: bool, threads: int) -> None:
    stop = threading.Event()
    with bar("Learning", len(batches) * int(checkpoints[-1])) as show:
        if threads == 1 or len(batches) == 1:
            # A user's Python code stays on the thread that it was made for.
            for place, batch in enumerate(batches):
                batch.run(checkpoints, snapshots, stop, _reporter(show, batch, place, checkpoints))
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                pending = {
                    pool.submit(batch.run, checkpoints, snapshots, stop, lambda: None)
                    for batch in batches
                }
                while pending:
                    finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for job in finished:
                        job.result()
                    show(sum(batch.steps for batch in batches))
            finally:
                stop.set()


def _reporter(
    show: Callable[[float], None], batch: Batch, place: int, checkpoints: Ints
) -> Callable[[], None]:
    before = place * int(checkpoints[-1])
    return lambda: show(before + batch.steps)


def _gather(
    process: Process, state_map: BoundMap, batches: list[Batch], checkpoints: Ints, initial: Floats
) -> Learning:
    rows: list[Any] = [slice(None)] * len(batches)
    if isinstance(state_map, OpenMap):
        # Each batch numbered the states as it met them. Sorting gives one order to all.
        met = [batch.keys for batch in batches]
        keys, merged = np.unique(np.vstack(met), axis=0, return_inverse=True)
        rows = np.split(merged.ravel(), np.cumsum([len(own) for own in met])[:-1])
        state_map = state_map.knowing(keys)
    runs = sum(len(batch.tables) for batch in batches)
    require_room(runs, state_map.size, process.actions.size)
    tables = np.full((runs, state_map.size, process.actions.size), initial)
    visits = np.zeros(tables.shape[1:], dtype=np.int64)
    first = 0
    for batch, own in zip(batches, rows, strict=True):
        known = slice(None) if isinstance(own, slice) else slice(len(own))
        tables[first : first + len(batch.tables), own] = batch.tables[:, known]
        visits[own] += batch.visits[:, known].sum(axis=0).astype(np.int64)
        first += len(batch.tables)
    q = tables.mean(axis=0)
    return Learning(
        agent=Agent(state_map, np.where(visits > 0, q, -np.inf)),
        q=q,
        tables=tables,
        visits=visits,
        curve=_curve(batches, checkpoints),
        steps=min(batch.steps for batch in batches),
        runs=runs,
        gamma=process.gamma,
        guarantee=GUARANTEE,
        notes=notes_on(process),
    )


def _curve(batches: list[Batch], checkpoints: Ints) -> Curve:
    reached = min(len(batch.totals) for batch in batches)
    steps = checkpoints[:reached]
    totals = np.concatenate(
        [np.reshape(batch.totals[:reached], (reached, 3, len(batch.tables))) for batch in batches],
        axis=2,
    )
    earned, promised, starts = np.diff(totals, axis=0, prepend=0).transpose(1, 2, 0)
    latest = np.maximum.accumulate(np.where(starts > 0, np.arange(reached), 0), axis=1)
    start_value = np.take_along_axis(promised / np.maximum(starts, 1), latest, axis=1)
    q = None
    if reached and all(len(batch.snapshots) >= reached for batch in batches):
        q = np.concatenate([np.stack(batch.snapshots[:reached], axis=1) for batch in batches])
    return Curve(steps, earned / np.diff(steps, prepend=0), start_value, q)
