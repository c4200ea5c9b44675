"""Puts a table's rows in the order of their episodes and steps.

Episodes are sorted by their ids, so where there is a step column the order of the rows makes no
difference. Without one, each episode's rows keep the order that they have.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.arrays import Bools, Ints
from nonmarkov.sources.logs.cells import as_numbers, holds_numbers, is_text, missing
from nonmarkov.sources.logs.dates import readings_of
from nonmarkov.sources.logs.labels import labels_of
from nonmarkov.sources.logs.options import LogOptions
from nonmarkov.sources.logs.roles import Roles
from nonmarkov.sources.logs.sheet import Sheet

_TOTAL = "(?i)^(grand |sub)?(totals?|sum|average|mean):?$"
_SUMS = "{} seems to sum up other rows, and to be no episode; remove the row"


@dataclass(frozen=True)
class Order:
    rows: Ints | None
    """The table's row at each place, or None if they are in order already."""
    is_last: Bools
    """Whether each place is the last of its episode's id, or the last before a gap that cuts."""

    def of(self, column: Any) -> Any:
        return column if self.rows is None else column[self.rows]

    def row(self, place: Any) -> Any:
        return place if self.rows is None else self.rows[place]


def order_of(sheet: Sheet, roles: Roles, options: LogOptions) -> Order:
    for name in roles.episode + roles.step:
        sheet.refuse(sheet.frame[name], missing(sheet.frame[name]), "the cell is empty")
    episodes = _episodes(sheet, roles.episode)
    readings = [times_of(sheet, sheet.frame[name], options) for name in roles.step]
    order = _sorted(episodes, [each[0] for each in readings])
    if any(len(each) > 1 for each in readings):
        _require_one_order(sheet, roles, order, _sorted(episodes, [each[-1] for each in readings]))
    if not roles.step:
        options.refuse(f"{sheet.name} has no step column", "gaps", "date_format")
        return order
    times = [order.of(each[0]) for each in readings]
    is_tied = ~order.is_last[:-1]
    for column in times[:-1]:
        is_tied &= column[1:] == column[:-1]
    later, earlier = times[-1][1:], times[-1][:-1]
    _refuse_repeats(sheet, roles, order, is_tied & (later == earlier))
    is_date = sheet.frame[roles.step[-1]].dtype.is_temporal() or later.dtype.kind == "M"
    if not is_date and options.gaps != "join":
        _cut_at_gaps(sheet, roles.step[-1], options, order, later - earlier, is_tied)
    return order


def _episodes(sheet: Sheet, names: list[str]) -> Any:
    """A number for each row, which rises with its episode's id."""
    if not names:
        return np.zeros(sheet.frame.height, dtype=np.int8)
    ids = pl.DataFrame([_ids(sheet, sheet.frame[name]) for name in names])
    if len(names) == 1 and ids.dtypes[0].is_integer():
        return ids.to_series().to_numpy()
    runs = ids.select(pl.struct(pl.all()).rle_id() if len(names) > 1 else pl.first().rle_id())
    run = runs.to_series().to_numpy()
    firsts = ids[np.append(0, np.flatnonzero(run[1:] != run[:-1]) + 1)]
    keys = []
    for column in firsts:
        if is_text(column):  # Ids that are numbers written as text sort as numbers do.
            column = column.cast(pl.String)
            keys.append(column.cast(pl.Float64, strict=False).fill_null(np.inf))
        keys.append(column)
    table = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
    return table.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()[run]


def _ids(sheet: Sheet, column: pl.Series) -> pl.Series:
    """Episode 2.0 is episode 2, but 1.1 and 1.10 differ."""
    if not is_text(column) or column.dtype == pl.Enum:
        return column
    ids = labels_of(sheet, column.cast(pl.String), are_ids=True)
    sheet.refuse(column, ids.is_null(), "{} stands for an empty cell")
    distinct = ids.unique()
    is_whole = distinct.str.contains(r"^(0|[1-9][0-9]{0,17})([.,]0{1,2})?$")
    if is_whole.all():
        return ids.str.replace("[.,].*", "").cast(pl.Int64)
    sheet.refuse(column, ids.is_in(distinct.filter(distinct.str.contains(_TOTAL)).implode()), _SUMS)
    return ids


def times_of(sheet: Sheet, column: pl.Series, options: LogOptions) -> list[Any]:
    """The column as an array that sorts in time; two, if day and month could be either way."""
    if column.dtype.is_temporal():
        return [column.to_physical().to_numpy()]
    if is_text(column):
        column = column.cast(pl.String)
        if options.date_format or not (
            holds_numbers(column) or column.str.contains(r"^\d+$").all()
        ):
            return [each.to_numpy() for each in readings_of(sheet, column, options.date_format)]
    numbers = as_numbers(sheet, column)
    sheet.refuse(column, numbers.is_null(), "{} is not a number")
    return [(numbers.cast(pl.Int64) if numbers.dtype.is_integer() else numbers).to_numpy()]


def _sorted(episodes: Any, times: list[Any]) -> Order:
    is_tied, falls = np.ones(len(episodes) - 1, dtype=np.bool_), False
    for key in (episodes, *times):
        falls = falls or bool((is_tied & (key[1:] < key[:-1])).any())
        is_tied &= key[1:] == key[:-1]
    rows = _sorting([episodes, *times]) if falls else None
    episodes = episodes if rows is None else episodes[rows]
    return Order(rows, np.append(episodes[1:] != episodes[:-1], True))


def _sorting(keys: list[Any]) -> Ints:
    """A stable sort. Where a row's keys and its number fit in one integer, that is far quicker."""
    count = len(keys[0])
    if all(key.dtype.kind == "i" or key.dtype == np.uint32 for key in keys):
        ranges = [range(int(key.min()), int(key.max()) + 1) for key in keys]
        if count * math.prod(each.stop - each.start for each in ranges) < 2**63:
            packed = np.zeros(count, dtype=np.int64)
            for key, values in zip(keys, ranges, strict=True):
                packed *= len(values)
                packed += key
                packed -= values.start
            packed *= count
            packed += np.arange(count, dtype=np.uint32)
            packed.sort()
            return np.remainder(packed, count, out=packed)
    table = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
    places = table.select(pl.arg_sort_by(table.columns, maintain_order=True)).to_series()
    return places.to_numpy().astype(np.int64)


def _require_one_order(sheet: Sheet, roles: Roles, one: Order, other: Order) -> None:
    places = np.arange(sheet.frame.height)
    if (differs := one.row(places) != other.row(places)).any():
        row = one.row(differs.argmax())
        name = next(each for each in roles.step if is_text(sheet.frame[each]))
        raise sheet.fault(
            row,
            name,
            f"{sheet.frame[name][int(row)]!r} could have the day or the month first, and the "
            "order of the steps depends on it. Say which with date_format= (--date-format), "
            "such as '%d/%m/%Y' or '%m/%d/%Y'.",
        )


def _refuse_repeats(sheet: Sheet, roles: Roles, order: Order, repeats: Bools) -> None:
    if repeats.any():
        earlier, later = order.row(repeats.argmax() + np.arange(2))
        name = roles.step[-1]
        advice = (
            "Remove one of the rows, or name more columns in episode= or step=."
            if roles.episode
            else "Name the column that tells episodes apart with episode= (--episode)."
        )
        cause = f"{sheet.row(earlier)} is step {sheet.frame[name][int(later)]} of the same episode"
        raise sheet.fault(later, name, f"{cause}. {advice}")


def _cut_at_gaps(
    sheet: Sheet, name: str, options: LogOptions, order: Order, strides: Any, is_tied: Bools
) -> None:
    """A column that mostly rises by 1 counts steps, and so shows lost rows. Others are times."""
    is_gap = is_tied & (strides > 1)
    if options.gaps == "cut":
        order.is_last[:-1] |= is_gap
    elif is_gap.any() and 2 * np.count_nonzero(is_tied & (strides == 1)) >= is_tied.sum():
        earlier, later = order.row(is_gap.argmax() + np.arange(2))
        before, after = sheet.frame[name][[earlier, later]]
        raise sheet.fault(
            later,
            name,
            f"step {after} follows step {before}, so rows seem to be missing (gaps in all: "
            f"{is_gap.sum():,}). Pass gaps='join' (--gaps join) to read on as if none were, or "
            "gaps='cut' to start a new episode at each gap.",
        )
