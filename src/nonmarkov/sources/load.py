"""Finds out what kind of source the user gave, and loads it."""

import inspect
import os
from pathlib import Path
from typing import Any

from nonmarkov.errors import InputError, fraction, suggestion
from nonmarkov.problems import BUILT_IN
from nonmarkov.processes.process import Process
from nonmarkov.sources.built_in import built_in
from nonmarkov.sources.pomdp import read_pomdp
from nonmarkov.sources.python_file import names_python_object, python_object

_MODEL_SUFFIXES = (".pomdp", ".mdp")


def load(
    source: Any, gamma: float | None = None, tables: bool = True, *, finite_horizon: bool = False
) -> Process:
    """A process from a source.

    Args:
        source: The path of a `.pomdp` file, a built-in name such as `"tiger"` or `"t-maze:50"`,
            a Gymnasium id or `Env`, `"file.py:name"`, or a process.
        gamma: Replaces the source's discount. A source that has none gets 0.99.
        tables: If false, an environment is only stepped, even if it has tables.
        finite_horizon: If true, an environment's return ends where it says `truncated`, and it is
            only stepped. By default values look past such a cut.
    """
    if finite_horizon:
        from nonmarkov.sources.gym_process import ending_at_cuts

        return ending_at_cuts(load_within(None, source, gamma, tables=False))
    return load_within(None, source, gamma, tables)


def load_within(
    steps: int | None, source: Any, gamma: float | None = None, tables: bool = True
) -> Process:
    """`load`, taking at most `steps` steps of an environment."""
    gamma = None if gamma is None else fraction("the discount gamma", gamma)
    if isinstance(source, str) and names_python_object(source):
        source = _made(source, python_object(source))
    if isinstance(source, Process):
        return source if gamma is None else source.with_gamma(gamma)
    if isinstance(source, str) and (problem := built_in(source, gamma)):
        return problem
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        return _from_file(Path(source), gamma)
    from nonmarkov.sources.gym_process import from_environment, make

    env = make(source, BUILT_IN) if isinstance(source, str) else source
    return from_environment(env, gamma, tables, steps)


def _made(source: str, found: Any) -> Any:
    """A file may define the process itself, or a function or class that makes it."""
    if not (inspect.isfunction(found) or inspect.isclass(found)):
        return found
    try:
        inspect.signature(found).bind()
    except TypeError:
        raise InputError(f"{source} must be a process, or make one with no arguments") from None
    return found()


def _is_path(source: str) -> bool:
    return os.path.exists(source) or source.casefold().endswith((*_MODEL_SUFFIXES, ".py"))


def _from_file(path: Path, gamma: float | None) -> Process:
    if path.suffix == ".py":
        raise InputError(f"{path}: name the process in it, as {path}:name")
    if not os.path.exists(path := path.expanduser()):
        beside = [
            file.name for file in path.parent.glob("*") if file.suffix.casefold() in _MODEL_SUFFIXES
        ]
        hint = f" {suggestion(path.name, sorted(beside))}" if beside else ""
        raise InputError(f"{path}: no such file.{hint}")
    return read_pomdp(path, gamma)
