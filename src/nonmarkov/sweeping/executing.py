"""Hands cells to an executor, and yields their outcomes as they finish.

A job names its source by key. The source itself reaches each worker once: through a file on this
machine, or as a task of its own on Dask.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from nonmarkov.errors import InputError
from nonmarkov.sweeping.grid import Cell
from nonmarkov.sweeping.parcels import Parcel
from nonmarkov.sweeping.working import Job, Outcome, failure, work

Jobs = list[tuple[Cell, Job]]
Outcomes = Iterator[tuple[Cell, Outcome]]
_CONNECTING_SECONDS = 15


def in_turn(jobs: Jobs) -> Outcomes:
    for cell, job in jobs:
        outcome = work(job, cell.source.data)
        assert outcome is not None
        yield cell, outcome


def on_executor(jobs: Jobs, executor: Executor, broken: Jobs | None = None) -> Outcomes:
    """Jobs lost with the executor itself are added to `broken`, if that is given."""
    with tempfile.TemporaryDirectory(prefix="nonmarkov-") as folder:

        def send(source: Parcel) -> Path:
            (file := Path(folder, source.key)).write_bytes(source.data)
            return file

        yield from _gathered(jobs, executor, send, broken)


def on_processes(jobs: Jobs, workers: int) -> Outcomes:
    """A crash breaks the whole pool. Then the first lost job runs alone, to see if it was that."""
    while jobs:
        lost: Jobs = []
        with _pool(min(workers, len(jobs))) as pool:
            yield from on_executor(jobs, pool, lost)
        keys = {cell.key for cell, _ in lost}
        jobs = [each for each in jobs if each[0].key in keys]
        if jobs:
            with _pool(1) as pool:
                yield from on_executor([jobs.pop(0)], pool)


def on_dask(jobs: Jobs, address: str) -> Outcomes:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'nonmarkov[cluster]'") from None
    connect: Any = Client
    try:
        client = connect(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def send(source: Parcel) -> Any:
        # Scattered data would be lost with its worker. The scheduler can run a task again.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return client.submit(bytes, source.data, pure=False)

    with client:
        yield from _gathered(jobs, client.get_executor(pure=False), send)


def _gathered(
    jobs: Jobs, executor: Executor, send: Callable[[Parcel], Any], broken: Jobs | None = None
) -> Outcomes:
    sent: dict[str, Any] = {}
    pending: dict[Future[Outcome | None], tuple[Cell, Job]] = {}
    finished: SimpleQueue[Future[Outcome | None]] = SimpleQueue()

    def submit(cell: Cell, job: Job, source: Any) -> None:
        try:
            future = executor.submit(work, job, source)
        except BrokenExecutor as error:
            (future := Future()).set_exception(error)
        pending[future] = cell, job
        future.add_done_callback(finished.put)

    try:
        for cell, job in jobs:
            if cell.source.key not in sent:
                sent[cell.source.key] = send(cell.source)
            submit(cell, job, sent[cell.source.key])
        while pending:
            try:  # Once Polars is loaded, Ctrl-C no longer breaks an endless wait.
                cell, job = pending.pop(future := finished.get(timeout=0.1))
            except Empty:
                continue
            try:
                outcome = future.result()
            except Exception as error:  # The worker was lost, or the job could not be sent.
                if broken is not None and isinstance(error, BrokenExecutor):
                    broken.append((cell, job))
                    continue
                outcome = failure(error)
            if outcome is None:
                submit(cell, job, cell.source.data)
            else:
                yield cell, outcome
    finally:
        # Our own pool ends by losing its workers, and Python 3.11 then trips on cancelled jobs.
        for future in pending if broken is None else ():
            future.cancel()


@contextmanager
def _pool(workers: int) -> Iterator[Executor]:
    context = multiprocessing.get_context("spawn")  # A fork would copy locks that threads hold.
    lifeline, held = context.Pipe(duplex=False)
    with ProcessPoolExecutor(workers, context, _start_worker, (lifeline,)) as pool, lifeline:
        try:
            starting = [pool.submit(int) for _ in range(workers)]
            if starting[0].exception() is not None:
                raise InputError(
                    "the workers could not start; in a script, call sweep under "
                    'if __name__ == "__main__":'
                )
            yield pool
            pool.shutdown()
        finally:
            held.close()


def _start_worker(lifeline: Any) -> None:
    """The worker ends when the sweep lets go of the line, even by being killed."""

    def watch() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # A user's own code may print.
    threading.Thread(target=watch, daemon=True).start()
