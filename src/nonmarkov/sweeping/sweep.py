"""`sweep`. Each cell is the plain call with its own seed, so where it runs changes nothing."""

import os
from concurrent.futures import Executor
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.progress import bar
from nonmarkov.sweeping import executing, working
from nonmarkov.sweeping.grid import Cell, cells_of
from nonmarkov.sweeping.store import Store

_MOST_WORKERS = 1024


def sweep(
    processes: Any,
    states: Any = None,
    seeds: Any = 1,
    task: str = "learn",
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """Runs `task` for every process, state, setting and seed. Returns a row each, in that order.

    Args:
        processes: A source, a list of them, or a dictionary from labels to them; `states` likewise.
        seeds: How many, counting from 0, or a list of them.
        task: "learn", "check", "solve", "discover" or "plan".
        out: A folder that gets each result as it finishes. Cells found there are not run again.
        workers: How many local processes to run. By default cells run here, in turn.
        executor: Any `concurrent.futures.Executor`, in place of `workers`.
        scheduler: The address of a Dask scheduler, in place of `workers`.
        settings: The task's own, such as `steps`. A list is an axis of the grid.

    A cell that fails has its message in the column `error`, and the others go on. Ctrl-C raises
    `Interrupted`, whose `result` has the rows that were finished.
    """
    if sum(place is not None for place in (workers, executor, scheduler)) > 1:
        raise InputError("give only one of workers, executor and scheduler")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    workers = None if workers is None else whole_number("workers", workers, most=_MOST_WORKERS)
    cells = cells_of(task, processes, states, seeds, settings)
    store = None if out is None else Store(Path(out))
    distinct = {cell.key: cell for cell in cells}
    rows = {key: row for key in distinct if store and (row := store.row(key))}
    # The cells share the cores, so a cell's runs need not.
    is_shared = task == "learn" and (workers or executor or scheduler)
    usual = {"threads": 1} if is_shared else {}
    jobs = [
        (c, working.Job(task, c.source.key, c.state.data, usual | c.settings, store is not None))
        for c in distinct.values()
        if c.key not in rows
    ]
    outcomes: Any = executing.in_turn(jobs)
    if executor is not None:
        outcomes = executing.on_executor(jobs, executor)
    elif workers is not None:
        outcomes = executing.on_processes(jobs, workers)
    elif scheduler is not None and jobs:
        outcomes = executing.on_dask(jobs, scheduler)
    try:
        with bar("Sweeping", len(jobs)) as show, closing(outcomes):
            for done, (cell, outcome) in enumerate(outcomes, 1):
                if store and "error" not in outcome.row:
                    store.add(cell.key, cell.labels, outcome)
                rows[cell.key] = outcome.row
                show(done)
    except KeyboardInterrupt:
        raise Interrupted(_table(cells, rows)) from None
    finally:
        working.received.clear()
        working.loaded.clear()
    table = _table(cells, rows)
    if store:
        store.finish(table)
    return table


def _table(cells: list[Cell], rows: dict[str, dict[str, Any]]) -> pl.DataFrame:
    found = [
        cell.labels | {"error": None, "key": cell.key} | rows[cell.key]
        for cell in cells
        if cell.key in rows
    ]
    types = {"error": pl.String} | ({"state": pl.String} if "state" in cells[0].labels else {})
    if not found:
        return pl.DataFrame(schema=[*cells[0].labels, "error", "key"]).cast(types)  # type: ignore[arg-type]
    table = pl.DataFrame(found, schema_overrides=types, infer_schema_length=None)
    return table.select(pl.exclude("error", "key"), "error", "key")
