"""Reads a table as a log, and says back how. What could be read in two ways is refused."""

import keyword
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.counting import counted, first_of
from nonmarkov.errors import InputError
from nonmarkov.processes.column_spaces import Columns
from nonmarkov.processes.log import OPEN_ENDS_NOTE, Log
from nonmarkov.processes.process import DEFAULT_GAMMA, DEFAULT_GAMMA_NOTE
from nonmarkov.processes.spaces import Finite
from nonmarkov.sources.logs import SUFFIXES, is_from
from nonmarkov.sources.logs.cells import as_numbers
from nonmarkov.sources.logs.endings import steps_of, without_placeholders
from nonmarkov.sources.logs.fields import Coded, acted, values_of
from nonmarkov.sources.logs.formats import Rereading, flattened, read_file, read_frame, stamp_of
from nonmarkov.sources.logs.observations import Sights, sights_of, stacked
from nonmarkov.sources.logs.options import LogOptions
from nonmarkov.sources.logs.ordering import order_of
from nonmarkov.sources.logs.roles import Roles, roles_of
from nonmarkov.sources.logs.sheet import Sheet
from nonmarkov.sources.logs.unnamed import refuse_unnamed_keys
from nonmarkov.states.spec_compiler import SOURCES

_MOST_KEPT_BYTES = 64 * 2**20
_MOST_NAMES_SAID = 8


def read_log(source: Any, gamma: float | None, finite_horizon: bool, options: LogOptions) -> Log:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.casefold() in SUFFIXES:
        log = _from_file(Path(os.path.expanduser(source)), options)
    elif is_path or is_from(source, "minari", "MinariDataset"):
        from nonmarkov.sources.logs.minari_datasets import read_minari

        log = read_minari(source, options)
    else:
        sheet = read_frame(source, options)
        log = log_of(sheet, options, "log", sheet.frame.clone)
    log = log.ending_at_cuts() if finite_horizon else log
    if gamma is None:
        return replace(log, notes=(*log.notes, DEFAULT_GAMMA_NOTE))
    return log.with_gamma(gamma)


def _from_file(path: Path, options: LogOptions) -> Log:
    again = Rereading(path.absolute(), options, stamp_of(path))
    sheet = read_file(path, options)
    is_small = sheet.frame.estimated_size() <= _MOST_KEPT_BYTES
    return log_of(sheet, options, path.name, sheet.frame.clone if is_small else again)


def log_of(
    sheet: Sheet, options: LogOptions, name: str, read_table: Callable[[], pl.DataFrame]
) -> Log:
    if not sheet.frame.width:
        raise InputError(f"{sheet.name} is empty")
    roles = roles_of(sheet.name, sheet.frame.columns, options)
    if sheet.frame.is_empty():
        raise InputError(f"{sheet.name} has a header and no rows")
    if (flat := flattened(sheet, roles.observe + roles.action)) is not sheet:
        sheet, roles = flat, roles_of(sheet.name, flat.frame.columns, options)
    order = order_of(sheet, roles, options)
    if options.observe is None:
        refuse_unnamed_keys(sheet, roles, order)
    actions = [values_of(sheet, sheet.frame[column]) for column in roles.action]
    rewards = as_numbers(sheet, sheet.frame[roles.reward[0]])
    actions = without_placeholders(order, actions, rewards)
    steps = steps_of(sheet, roles, order, actions, rewards)
    paid = np.require(rewards.fill_null(0).to_numpy()[steps.rows], np.float64, ["C", "W"])
    sights = sights_of(sheet, roles, steps, paid, were_named=options.observe is not None)
    moves = {column.name: acted(sheet, column) for column in actions}
    space, (taken,) = stacked(moves, ("action", "actions"), steps.rows)
    if isinstance(space, Columns) and len(space.parts) == 1:
        space = space.parts[0]
    summary = _summary(roles, sights, moves, len(taken), len(steps.lasts))
    remarks = sheet.remarks + ("last observations",) * (steps.closing_rows is not None)
    notes = [summary + (f"; with {', '.join(remarks)}." if remarks else "."), *_spec_advice(sights)]
    return Log(
        observations=sights.space,
        actions=space,
        gamma=DEFAULT_GAMMA,
        name=name,
        notes=(*notes, *[OPEN_ENDS_NOTE] * (not roles.terminated)),
        seen=sights.seen,
        taken=taken,
        rewards=paid,
        terminated=steps.terminated,
        truncated=steps.truncated,
        last_seen=sights.last_seen,
        rows=np.arange(len(taken)) if isinstance(steps.rows, slice) else steps.rows,
        read_table=read_table,
    )


def _summary(
    roles: Roles, sights: Sights, moves: dict[str, Coded], steps: int, episodes: int
) -> str:
    left_out = [repr(name) for name in roles.ignore]
    left_out += [f"{name!r} ({reason})" for name, reason in sights.left_out.items()]
    parts = [
        f"Read {counted(steps, 'step')} in {counted(episodes, 'episode')}"
        + (f" by {_some(map(repr, roles.episode))}" if roles.episode else "")
        + f", in the order of {_some(map(repr, roles.step)) or 'the rows'}",
        f"seen: {_described(sights.columns) or 'nothing'}",
        f"action: {_described(moves)}",
        f"reward: {roles.reward[0]!r}",
    ]
    if flags := roles.terminated + roles.truncated:
        parts.append(f"ends: {_some(map(repr, flags))}")
    return "; ".join(parts + [f"left out: {_some(left_out)}"] * bool(left_out))


def _described(columns: dict[str, Coded]) -> str:
    return _some(
        f"{name!r} ({counted(coded.field.count, 'value')})"
        if isinstance(coded.field, Finite)
        else f"{name!r} (continuous)"
        for name, coded in columns.items()
    )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return first_of(listed, len(listed), _MOST_NAMES_SAID)


def _spec_advice(sights: Sights) -> list[str]:
    keys = sights.space.keys or () if isinstance(sights.space, Columns) else ()
    awkward = [
        key for key in keys if key in SOURCES or keyword.iskeyword(key) or not key.isidentifier()
    ]
    if not awkward:
        return []
    return [f"In a state spec, write {_some(f'obs[{key!r}]' for key in awkward)}."]
