"""Two workers against one, and what a checkpoint costs. Both need an idle machine."""

import tempfile
import time
from functools import partial

import nonmarkov as nm
from benchmarks.measuring import print_table, require

CELLS = 16
SERIAL_SECONDS = 22
CHECKPOINT_SECONDS = 3


def _timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def _steps_for(seconds, process, state, trial):
    nm.learn(process, state, steps=100)  # compiles
    return int(trial * seconds / _timed(lambda: nm.learn(process, state, steps=trial))[0])


def _locally(sweep, workers):
    return _timed(lambda: sweep(workers=workers))


def _on_dask(sweep, workers):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:  # fmt: skip
        return _timed(lambda: sweep(scheduler=cluster.scheduler_address))


def _workers(name, place):
    """Wall time. Each worker has yet to import the package."""
    steps = _steps_for(SERIAL_SECONDS / CELLS, "tiger", "window(2)", 10**7)
    nm.sweep("tiger", "window(2)", steps=100)
    sweep = partial(nm.sweep, "tiger", "window(2)", CELLS, steps=steps)
    (one, first), (two, second) = (place(sweep, workers) for workers in (1, 2))
    require(first.equals(second), "two workers gave other rows than one")
    require(first["result_steps"].to_list() == [steps] * CELLS, "a cell failed")
    return name, f"{CELLS} cells of {steps:,} steps", one, two, f"{one / two:.2f}x"


def _checkpoint(process, state, trial):
    steps = _steps_for(CHECKPOINT_SECONDS, process, state, trial)
    plain, expected = _timed(lambda: nm.learn(process, state, steps=steps))
    with tempfile.TemporaryDirectory() as folder:
        kept, result = _timed(lambda: nm.learn(process, state, steps=steps, checkpoint=folder))
    require((result.q == expected.q).all(), f"a checkpoint changed the table of {process}")
    return process, plain, kept, f"{kept / plain - 1:+.1%}"


def run():
    print_table(
        "A sweep",
        ("Workers", "Grid", "One worker, s", "Two, s", "Gain"),
        [_workers("Local", _locally), _workers("Dask", _on_dask)],
    )
    print_table(
        "Learning with a checkpoint",
        ("Process", "Without, s", "With, s", "Cost"),
        [_checkpoint("tiger", "window(2)", 10**7), _checkpoint("CartPole-v1", "action", 20_000)],
    )
