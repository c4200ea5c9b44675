"""What a worker does with one cell. No cell can affect another: what could change is copied."""

import dataclasses
import pickle
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nonmarkov as nm
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.processes.log import Log
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import runs_as_python
from nonmarkov.processes.simulator import Simulator
from nonmarkov.progress import quiet
from nonmarkov.sources.load import load_within
from nonmarkov.sweeping.grid import parameters_of

_MOST_KEPT = 4
_MOST_LISTED = 10_000
_EVALUATED = ("value", "interval", "exact", "episode_return")

received: dict[str, bytes] = {}
"""The latest sources that reached this process, by key."""
loaded: dict[tuple[Any, ...], Process] = {}


class Job(NamedTuple):
    task: str
    source_key: str
    state: bytes
    settings: dict[str, Any]
    keeps_agent: bool


class Outcome(NamedTuple):
    row: dict[str, Any]
    """The result's columns, or only `error`."""
    agent: bytes | None = None


def failure(error: BaseException) -> Outcome:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return Outcome({"error": f"{kind}{error}"})


def work(job: Job, source: bytes | Path) -> Outcome | None:
    """None if the source is in a file that this machine lacks, and has not been sent before."""
    if (data := received.get(job.source_key)) is None:
        if isinstance(source, Path) and not source.exists():
            return None
        data = source.read_bytes() if isinstance(source, Path) else source
        _keep(received, job.source_key, data)
    try:
        with quiet():
            return _outcome(job, data)
    except Interrupted:  # A cell's unfinished result is no result of the sweep.
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:  # A user's code may raise anything.
        return failure(error)


def _keep(kept: dict[Any, Any], key: Any, value: Any) -> None:
    kept[key] = value
    for old in list(kept)[:-_MOST_KEPT]:
        kept.pop(old, None)


def _outcome(job: Job, data: bytes) -> Outcome:
    settings = dict(job.settings)
    steps, gamma = settings.get("steps"), settings.pop("gamma", None)
    if (process := loaded.get(key := (job.source_key, gamma, steps))) is None:
        process = load_within(steps, pickle.loads(data), gamma)
        if not (isinstance(process, Simulator) and runs_as_python(process)):
            _keep(loaded, key, process)
    if (state := pickle.loads(job.state)) is not None:
        settings["state"] = state
    result = getattr(nm, job.task)(process, **settings)
    row = _columns(result, parameters_of(job.task))
    if job.task == "learn" and not isinstance(process, Log):
        row = _evaluated(process, result.agent, settings["seed"]) | row
    agent = getattr(result, "agent", None) if job.keeps_agent else None
    return Outcome(row, None if agent is None else _file_of(agent))


def _evaluated(process: Process, agent: Any, seed: int) -> dict[str, Any]:
    earned = _columns(nm.evaluate(process, agent, seed=seed), [])
    own = {name: value for name, value in earned.items() if name.startswith(_EVALUATED)}
    return own | {"states": agent.states}


def _columns(result: Any, parameters: list[str]) -> dict[str, Any]:
    """The plain fields. Time is left out, so that equal runs have equal rows."""
    names = [each.name for each in dataclasses.fields(result) if each.metadata.get("json", True)]
    row: dict[str, Any] = {}
    for name in (*names, *getattr(result, "json_properties", ())):
        value = getattr(result, name)
        value = value.item() if isinstance(value, np.generic) else value
        column = f"result_{name}" if name in (*parameters, "error") else name
        if name == "notes":
            row[column] = " ".join(value)
        elif name == "state":
            row[column] = str(value)
        elif name == "verdict" and value is not None:
            row["status"] = value.status
        elif name == "q" and value is not None and value.size <= _MOST_LISTED:
            row[column] = value.tolist()
        elif isinstance(value, tuple) and [isinstance(end, float) for end in value] == [True] * 2:
            row[f"{name}_low"], row[f"{name}_high"] = map(float, value)
        elif isinstance(value, int | float | str) and name != "seconds":
            row[column] = value
    return row


def _file_of(agent: Any) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            agent.save(file := Path(folder, "agent.npz"))
        except InputError:  # Its states have no form in a file. The row is still good.
            return None
        return file.read_bytes()
