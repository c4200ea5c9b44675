"""Stops at a column that no option names, if it shows that the rows would be strung up wrongly."""

import re

import numpy as np
import polars as pl

from nonmarkov.errors import InputError
from nonmarkov.sources.logs.dates import holds_dates
from nonmarkov.sources.logs.options import NO_OPTIONS
from nonmarkov.sources.logs.ordering import Order, times_of
from nonmarkov.sources.logs.roles import Roles
from nonmarkov.sources.logs.sheet import Sheet, folded

_NUMBERED = "( ?(id|idx|index|no|nr|num|number))?"
_EPISODE = re.compile(
    "(ep|eps|episode|traj|trajectory|rollout|run|session|subject|participant|patient|student|user"
    f"|customer){_NUMBERED}"
)
_STEP = re.compile(f"(t|time|time ?step|time ?stamp|step|trial|round|turn|day|visit){_NUMBERED}")
_FEWEST_STRIDES = 10


def refuse_unnamed_keys(sheet: Sheet, roles: Roles, order: Order) -> None:
    columns = [sheet.frame[name] for name in roles.observe if not sheet.frame[name].has_nulls()]
    for column in () if roles.episode else columns:
        if _EPISODE.fullmatch(folded(column.name)) and _comes_in_runs(column, order):
            raise _unnamed(sheet, column.name, "episode", "seems to tell episodes apart")
    if not roles.step:
        rising = {each.name: _rises(sheet, each, order) for each in columns}
        if False in rising.values() and True not in rising.values():
            name = next(name for name, rises in rising.items() if rises is False)
            raise _unnamed(
                sheet, name, "step", "seems to give the steps another order than the rows have"
            )


def _unnamed(sheet: Sheet, name: str, role: str, sign: str) -> InputError:
    return InputError(
        f"{sheet.name}: the column {name!r} {sign}. Pass {role}={name!r} (--{role}) if it does; "
        "or name it in ignore= or observe=."
    )


def _comes_in_runs(column: pl.Series, order: Order) -> bool:
    runs = order.of(column).rle_id().max() + 1
    return bool(1 < runs == column.n_unique() <= len(column) / 2)


def _rises(sheet: Sheet, column: pl.Series, order: Order) -> bool | None:
    """Whether the rows are in its order. None if it could not order the steps."""
    is_count = column.dtype.is_integer() and _STEP.fullmatch(folded(column.name))
    goes_on = ~order.is_last[:-1]
    if not (is_count or holds_dates(column)) or goes_on.sum() < _FEWEST_STRIDES:
        return None
    try:
        readings = [order.of(each) for each in times_of(sheet, column, NO_OPTIONS)]
    except InputError:
        return None
    if any((times[1:] >= times[:-1])[goes_on].all() for times in readings):
        return True if (readings[0][1:] > readings[0][:-1])[goes_on].any() else None
    keys = pl.DataFrame({"episode": np.cumsum(np.append(0, ~goes_on)), "time": readings[0]})
    # Whole numbers that lie far apart may be durations, which seldom repeat either.
    is_dense = not is_count or "stamp" in column.name.casefold() or _is_dense(keys)
    return False if is_dense and keys.n_unique() == len(keys) else None


def _is_dense(keys: pl.DataFrame) -> bool:
    spans = keys.group_by("episode").agg(pl.col("time").max() - pl.col("time").min() + 1)
    return bool(spans["time"].sum() <= 2 * len(keys))
