"""The cells of a sweep. A cell's key is a digest of all that decides its result."""

import inspect
import itertools
import math
import numbers
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import gymnasium

import nonmarkov as nm
from nonmarkov.errors import InputError, suggestion, whole_number
from nonmarkov.saving.fingerprints import fingerprint, release
from nonmarkov.sources.gym_process import make
from nonmarkov.sources.load import load, made_by_file
from nonmarkov.sources.python_file import names_python_object, python_object
from nonmarkov.states.maps import BoundMap
from nonmarkov.sweeping.parcels import Parcel, packed

TASKS = ("learn", "check", "solve", "discover", "plan")
MOST_CELLS = 100_000
_NOT_SETTINGS = ("process", "model", "state", "seed", "checkpoint")


@dataclass(frozen=True)
class Cell:
    key: str
    labels: dict[str, Any]
    """Its place in the grid, as columns."""
    source: Parcel
    state: Parcel
    settings: dict[str, Any]
    """With the seed."""


def parameters_of(task: str) -> list[str]:
    if not isinstance(task, str) or task not in TASKS:
        raise InputError(f"the task {task!r} is unknown. {suggestion(task, TASKS)}")
    return list(inspect.signature(getattr(nm, task)).parameters)


def cells_of(
    task: str, processes: Any, states: Any, seeds: Any, settings: dict[str, Any]
) -> list[Cell]:
    """In grid order: processes vary slowest, then states, then settings, and seeds fastest."""
    parameters = parameters_of(task)
    check_settings(task, settings)
    if states is not None and "state" not in parameters:
        raise InputError(f"{task} takes no states")
    if isinstance(seeds, numbers.Real):
        seeds = range(whole_number("seeds", seeds, most=MOST_CELLS))
    axes = {name: _axis(name, values) for name, values in (settings | {"seed": seeds}).items()}
    axes["seed"] = [whole_number("a seed", seed, least=0, most=2**63 - 1) for seed in axes["seed"]]
    if "seed" not in parameters and axes.pop("seed") != [0]:
        raise InputError(f"{task} takes no seeds")
    sources, maps = _labelled("processes", processes, _name), _labelled("states", states, _text)
    if (size := len(sources) * len(maps) * math.prod(map(len, axes.values()))) > MOST_CELLS:
        raise InputError(f"the grid has {size:,} cells; a sweep may have {MOST_CELLS:,}")
    columns = [list(zip(own, _column(own), _digests(own), strict=True)) for own in axes.values()]
    packed_maps = [(label, packed(_state(state))) for label, state in maps]
    cells = []
    for name, source in sources:
        by_gamma = _packed_source(source, axes.get("gamma", [None]))
        for (label, state), *chosen in itertools.product(packed_maps, *columns):
            own, shown, digests = (
                {axis: each[part] for axis, each in zip(axes, chosen, strict=True)}
                for part in range(3)
            )
            parcel = by_gamma[repr(own.get("gamma"))]
            key = fingerprint((release(), task, parcel.key, state.key, sorted(digests.items())))
            labels = {"process": name} | ({"state": label} if "state" in parameters else {})
            cells.append(Cell(key, labels | shown, parcel, state, own))
    return cells


def check_settings(task: str, given: dict[str, Any]) -> None:
    known = [name for name in parameters_of(task) if name not in _NOT_SETTINGS]
    for name in given:
        if name not in known:
            if name in ("state", "seed"):
                raise InputError(f"a sweep's {name}s are an axis of their own, not a setting")
            raise InputError(f"{task} has no setting {name!r}. {suggestion(name, known)}")


def _axis(name: str, values: Any) -> list[Any]:
    if not isinstance(values, list | range) and getattr(values, "ndim", 0) != 1:
        return [values]
    if not 0 < len(values) <= MOST_CELLS:
        raise InputError(f"{name} must list from 1 to {MOST_CELLS:,} values")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _labelled(what: str, given: Any, label: Callable[[Any], Any]) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), each) for name, each in _axis(what, list(given.items()))]
    listed = list(given) if isinstance(given, tuple) else given
    return [(label(each), each) for each in _axis(what, listed)]


def _name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return str(source)
    named = getattr(source, "name", None) or getattr(getattr(source, "spec", None), "id", None)
    return str(named or type(source).__name__)


def _text(state: Any) -> str | None:
    return None if state is None else str(getattr(state, "__name__", state))


def _column(values: list[Any]) -> list[Any]:
    """The values themselves if they fit one column, and otherwise their text."""
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({bool}, {str}) or kinds <= {int}:
        return values
    if bool not in kinds and all(issubclass(kind, numbers.Real) for kind in kinds):
        return [None if value is None else float(value) for value in values]
    return [None if value is None else str(value) for value in values]


def _digests(values: list[Any]) -> list[str]:
    """1e6 and 1_000_000 are one setting."""
    return [fingerprint(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]


def _state(state: Any) -> Any:
    if isinstance(state, str) and names_python_object(state):
        return python_object(state)
    return state.source if isinstance(state, BoundMap) else state


def _packed_source(source: Any, gammas: list[Any]) -> dict[str, Parcel]:
    """Files are read here, so that workers need not see them. Names are left to the workers."""
    if isinstance(source, str) and names_python_object(source):
        source = made_by_file(source)
    elif isinstance(source, os.PathLike) or (
        isinstance(source, str) and os.path.exists(os.path.expanduser(source))
    ):
        return {repr(gamma): packed(load(source, gamma)) for gamma in gammas}
    parcel = packed(source)
    if isinstance(source, str):
        parcel = replace(parcel, key=fingerprint((source, _environment_code(source))))
    return dict.fromkeys(map(repr, gammas), parcel)


def _environment_code(name: str) -> Any:
    """The class and settings behind a Gymnasium id, which may be the user's own to edit."""
    module, _, own = name.rpartition(":")
    if not (own in gymnasium.registry or (module and re.search(r"-v\d+$", own))):
        return None
    try:
        with make(name, ()) as env:
            return type(env.unwrapped), env.spec
    except Exception:  # Its cells will say what is wrong, unless their workers can make it.
        return None
