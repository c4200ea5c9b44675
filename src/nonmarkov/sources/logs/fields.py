"""Decides what values a column takes, and turns its cells into the numbers that kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.arrays import MOST_EXACT
from nonmarkov.errors import InputError
from nonmarkov.processes.column_spaces import MISSING_NAME, Listed, Range
from nonmarkov.processes.spaces import Finite, Interval
from nonmarkov.sources.logs.cells import as_numbers, holds_numbers, is_text
from nonmarkov.sources.logs.labels import labels_of
from nonmarkov.sources.logs.sheet import Sheet

MOST_LABELS = 1_000_000
FEW_VALUES = 100
"""Up to so many values, a column of whole numbers is never taken for a measurement."""

_ROWS_FOR_EACH_VALUE = 10
_WIDEST_RANGE = 1_000_000


@dataclass(frozen=True)
class Coded:
    field: Finite | Interval
    numbers: Any
    """For each row of the table: an index from 0 if the field is finite, or else the value."""


def values_of(sheet: Sheet, column: pl.Series) -> pl.Series:
    """The column as numbers or as labels, with null for what is missing."""
    if is_text(column) and not holds_numbers(text := column.cast(pl.String)):
        return column if column.dtype == pl.Enum else labels_of(sheet, text)
    numbers = as_numbers(sheet, column)
    if numbers.dtype.is_integer() and _size(numbers) >= MOST_EXACT:
        return numbers.cast(pl.String)
    return numbers


def _size(numbers: pl.Series) -> float:
    return max(abs(float(end or 0)) for end in (numbers.min(), numbers.max()))  # type: ignore[arg-type]


def observed(sheet: Sheet, values: pl.Series, is_index: bool) -> Coded:
    """With `is_index`, whole numbers are a process's own, counted from 0, however many."""
    if is_text(values) or values.has_nulls():
        return _listed(sheet, _whole_if_possible(values), takes_nearest=True)
    numbers = _whole_if_possible(values).to_numpy()
    low, high = numbers.min().item(), numbers.max().item()
    if numbers.dtype.kind == "f":
        return Coded(Interval(low, high), numbers)
    span = high - low + 1
    if is_index and high - min(low, 0) < _WIDEST_RANGE:
        low = min(low, 0)
    elif span > FEW_VALUES:
        distinct = values.n_unique()
        is_sparse = span > _ROWS_FOR_EACH_VALUE * distinct
        if is_sparse and distinct <= min(FEW_VALUES, len(numbers) // 2):
            return _listed(sheet, pl.Series(values.name, numbers), takes_nearest=True)
        if is_sparse or span > _WIDEST_RANGE or distinct * _ROWS_FOR_EACH_VALUE > len(numbers):
            return Coded(Interval(float(low), float(high)), numbers)
    return Coded(Range(high - low + 1, low), _from(low, numbers))


def acted(sheet: Sheet, values: pl.Series) -> Coded:
    """Rows that are no steps have no action. They get one that another row has."""
    if values.has_nulls():
        values = values.fill_null(strategy="forward").fill_null(strategy="backward")
    if is_text(values):
        return _listed(sheet, values)
    values = _whole_if_possible(values)
    numbers = values.to_numpy()
    low, high = numbers.min().item(), numbers.max().item()
    if numbers.dtype.kind == "f":
        is_dose = values.n_unique() <= min(FEW_VALUES, max(len(numbers) // 2, 2))
        return _listed(sheet, values) if is_dose else Coded(Interval(low, high), numbers)
    span = high - low + 1
    if span > 2 and (distinct := values.n_unique()) <= FEW_VALUES and span >= 2 * distinct:
        return _listed(sheet, values)
    return Coded(Finite(span, low), _from(low, numbers))


def _from(low: int, numbers: Any) -> Any:
    return numbers.astype(np.int64, copy=False) - low if low else numbers


def _whole_if_possible(values: pl.Series) -> pl.Series:
    if not values.dtype.is_float():
        return values
    is_whole = all((part == part.floor()).all() for part in (values.head(FEW_VALUES), values))
    return values.cast(pl.Int64) if is_whole and _size(values) < MOST_EXACT else values


def _listed(sheet: Sheet, values: pl.Series, takes_nearest: bool = False) -> Coded:
    is_declared = isinstance(values.dtype, pl.Enum)
    distinct = values.dtype.categories if is_declared else values.unique().drop_nulls()  # type: ignore[attr-defined]
    if len(distinct) > MOST_LABELS:
        raise InputError(
            f"{sheet.name}, column {values.name!r}: {len(distinct):,} labels; "
            f"the limit is {MOST_LABELS:,}"
        )
    distinct = distinct if is_declared else distinct.sort()
    if is_text(values):
        places = values.cast(pl.Enum(distinct)).to_physical()
    else:
        places = pl.Series(np.searchsorted(distinct.to_numpy(), values.fill_null(0).to_numpy()))
        places = places.set(values.is_null(), None)
    labels = distinct.to_list()
    if values.has_nulls():
        labels += [None] * (MISSING_NAME not in labels)
        places = places.cast(pl.UInt32).fill_null(
            len(labels) - 1 if None in labels else labels.index(MISSING_NAME)
        )
    return Coded(Listed.of_values(labels, takes_nearest), places.to_numpy())
