"""Finds out what kind of source the user gave, and loads it."""

import inspect
import os
from pathlib import Path
from typing import Any

from nonmarkov.errors import InputError, fraction, suggestion
from nonmarkov.problems import BUILT_IN
from nonmarkov.processes.process import Process
from nonmarkov.sources.built_in import built_in
from nonmarkov.sources.logs import SUFFIXES, is_log
from nonmarkov.sources.logs.options import NO_OPTIONS, LogOptions, Names
from nonmarkov.sources.pomdp import read_pomdp
from nonmarkov.sources.python_file import names_python_object, python_object

_KNOWN_SUFFIXES = (".pomdp", ".mdp", *SUFFIXES)


def load(
    source: Any,
    gamma: float | None = None,
    tables: bool = True,
    *,
    finite_horizon: bool = False,
    episode: Names = None,
    step: Names = None,
    action: Names = None,
    reward: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    observe: Names = None,
    ignore: Names = None,
    gaps: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    sheet: str | None = None,
) -> Process:
    """A process from a source. The options from `episode` on are for a log's table.

    Args:
        source: The path of a `.pomdp` file, a built-in name such as `"tiger"` or `"t-maze:50"`,
            a Gymnasium id or `Env`, `"file.py:name"`, or a process. Or a log: a CSV, TSV,
            Parquet, Excel or JSON Lines file, a pandas or Polars frame, or a Minari dataset.
        gamma: Replaces the source's discount. A source that has none gets 0.99.
        tables: If false, an environment is only stepped, even if it has tables.
        finite_horizon: If true, the return ends wherever an episode does, and an environment is
            only stepped. By default values look past an end that is not `terminated`.
        episode: The column, or columns, that tell episodes apart. This option and the next five
            default to the column of their own name.
        step: The column, or columns, of numbers or dates that order an episode's rows.
        action: The column, or columns, of what was done.
        reward: The column of what that paid.
        terminated: The column that is true where the return ends.
        truncated: The column that is true where an episode was cut short.
        observe: The columns that were seen before acting. By default, all the others.
        ignore: Columns to leave out.
        gaps: Where `step` skips a number, "join" reads on and "cut" starts a new episode.
        decimal: "." or ",", for a file that leaves open what 1.234 or 1,234 means.
        date_format: How `step` is written, such as "%d/%m/%Y".
        sheet: The name of the sheet, in an Excel file.
    """
    options = LogOptions.among(locals())
    return load_within(None, source, gamma, tables, finite_horizon, options)


def load_within(
    steps: int | None,
    source: Any,
    gamma: float | None = None,
    tables: bool = True,
    finite_horizon: bool = False,
    options: LogOptions = NO_OPTIONS,
) -> Process:
    """`load`, taking at most `steps` steps of an environment."""
    gamma = None if gamma is None else fraction("the discount gamma", gamma)
    if isinstance(source, str) and names_python_object(source):
        source = made_by_file(source)
    if is_log(source):
        from nonmarkov.sources.logs.reading import read_log

        return read_log(source, gamma, finite_horizon, options)
    process = _other(steps, source, gamma, tables and not finite_horizon)
    options.refuse(f"{process.name} is not a table of logged steps")
    return process.ending_at_cuts() if finite_horizon else process


def _other(steps: int | None, source: Any, gamma: float | None, tables: bool) -> Process:
    if isinstance(source, Process):
        return source if gamma is None else source.with_gamma(gamma)
    if isinstance(source, str) and (problem := built_in(source, gamma)):
        return problem
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        return _from_file(Path(source), gamma)
    from nonmarkov.sources.gym_process import from_environment, make

    env = make(source, BUILT_IN) if isinstance(source, str) else source
    return from_environment(env, gamma, tables, steps)


def made_by_file(source: str) -> Any:
    """A file may define the process itself, or a function or class that makes it."""
    found = python_object(source)
    if not (inspect.isfunction(found) or inspect.isclass(found)):
        return found
    try:
        inspect.signature(found).bind()
    except TypeError:
        raise InputError(f"{source} must be a process, or make one with no arguments") from None
    return found()


def _is_path(source: str) -> bool:
    return os.path.exists(source) or source.casefold().endswith((*_KNOWN_SUFFIXES, ".py"))


def _from_file(path: Path, gamma: float | None) -> Process:
    if path.suffix == ".py":
        raise InputError(f"{path}: name the process in it, as {path}:name")
    if not os.path.exists(path := path.expanduser()):
        beside = [
            file.name for file in path.parent.glob("*") if file.suffix.casefold() in _KNOWN_SUFFIXES
        ]
        hint = f" {suggestion(path.name, sorted(beside))}" if beside else ""
        raise InputError(f"{path}: no such file.{hint}")
    return read_pomdp(path, gamma)
