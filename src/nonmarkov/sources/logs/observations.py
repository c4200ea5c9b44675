"""Reads what was seen at each step. A column that would tell the future is never among it."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError
from nonmarkov.processes.column_spaces import Range
from nonmarkov.processes.log_layout import space_of
from nonmarkov.processes.spaces import Space
from nonmarkov.sources.logs.cells import SAMPLED_ROWS, as_flags, is_text
from nonmarkov.sources.logs.dates import holds_dates
from nonmarkov.sources.logs.endings import EMPTY, Steps
from nonmarkov.sources.logs.fields import FEW_VALUES, Coded, observed, values_of
from nonmarkov.sources.logs.roles import Roles, root_of
from nonmarkov.sources.logs.sheet import Sheet, folded

ROOTS = ("obs", "observation", "observations")
_END_FLAG = re.compile(r"(is )?(done|terminal|termination|truncation|timeout|last|end)s?")
_FEWEST_OPENINGS = 3
_NEXT = re.compile(r"next ?(.+)|(.+?) ?next")
_FEWEST_REWARDS = 10
_WITH_UNIT = r"^-?(\p{Sc} ?-?[0-9][0-9.,]*|[0-9][0-9.,]*( ?[%°\p{Sc}]| \p{L})[^0-9]{0,8})$"


@dataclass(frozen=True)
class Sights:
    space: Space
    seen: Any
    last_seen: Any
    columns: dict[str, Coded]
    left_out: dict[str, str]
    """The reason for each column that no option spoke of."""


def sights_of(sheet: Sheet, roles: Roles, steps: Steps, paid: Floats, were_named: bool) -> Sights:
    following = {} if were_named else _following(roles)
    left_out = dict.fromkeys(following.values(), "of the next step")
    if not were_named:
        _refuse_end_flags(sheet, roles, steps)
        for name in roles.observe:
            if name not in left_out and (reason := _why_unseen(sheet, name, steps, paid)):
                left_out[name] = reason
    names = [name for name in roles.observe if name not in left_out]
    lasts, height = steps.lasts, sheet.frame.height
    closing_rows = steps.closing_rows
    has_next = closing_rows is None and all(
        name in following and not sheet.frame[following[name]].has_nulls() for name in names
    )
    columns = {}
    for name in names:
        values = _filled(sheet, values_of(sheet, sheet.frame[name]), steps)
        if has_next:
            later = values_of(sheet, sheet.frame[following[name]]).gather(steps.row(lasts))
            parts = [values.to_frame(), later.alias(name).to_frame()]
            values = pl.concat(parts, how="vertical_relaxed").to_series()
            closing_rows = height + np.arange(len(lasts))
        columns[name] = observed(sheet, values, root_of(name).casefold() in (*ROOTS, "state"))
    if not columns:
        nothing = np.zeros((len(steps.terminated), 1), dtype=np.int64)
        return Sights(Range(1), nothing, nothing[: len(lasts)], columns, left_out)
    rows = slice(height) if isinstance(steps.rows, slice) else steps.rows
    space, (seen, last_seen) = stacked(columns, ROOTS, rows, closing_rows)
    return Sights(space, seen, last_seen, columns, left_out)


def stacked(
    columns: dict[str, Coded], roots: tuple[str, ...], *selections: Any
) -> tuple[Space, Any]:
    """The columns' space, and an array [row, field] for each selection of rows."""
    coded = list(columns.values())
    space, order = space_of(list(columns), [each.field for each in coded], roots)
    kind = np.int64 if space.is_finite else np.float64
    return space, [
        None if rows is None else np.stack([coded[at].numbers[rows] for at in order], 1, dtype=kind)
        for rows in selections
    ]


def _following(roles: Roles) -> dict[str, str]:
    """For a column such as `state`, the one such as `next_state`."""
    known = {folded(name): name for name in roles.observe + roles.action + roles.reward}
    found = ((_NEXT.fullmatch(folded(name)), name) for name in roles.observe)
    bases = ((match[1] or match[2], name) for match, name in found if match)
    return {known[base]: name for base, name in bases if base in known}


def _refuse_end_flags(sheet: Sheet, roles: Roles, steps: Steps) -> None:
    """A `done` column may mean either kind of end, and is not known when acting."""
    for name in roles.observe:
        if not _END_FLAG.fullmatch(folded(name)):
            continue
        try:
            flags = as_flags(sheet, sheet.frame[name])
        except InputError:
            continue
        is_early = flags[steps.rows] & ~(steps.terminated | steps.truncated)
        if flags.any() and not (roles.episode and is_early.any()):
            raise InputError(
                f"{sheet.name}: the column {name!r} seems to mark where episodes end. Pass "
                f"terminated={name!r} (--terminated) if nothing more could be earned there, or "
                f"truncated={name!r} if they were cut short; or name it in ignore= or observe=."
            )


def _why_unseen(sheet: Sheet, name: str, steps: Steps, paid: Floats) -> str | None:
    column, rows = sheet.frame[name], sheet.frame.height
    if column.null_count() == rows:
        return "empty"
    if holds_dates(column):
        return "dates"
    if root_of(column.name).casefold() in ROOTS:
        return None
    sample = column.head(SAMPLED_ROWS).drop_nulls()
    if is_text(column) and len(sample):
        is_unique = sample.n_unique() > FEW_VALUES and 2 * column.n_unique() > rows
        if is_unique and sample.cast(pl.String).str.contains(_WITH_UNIT).all():
            advice = "write the numbers alone, or leave the column out with ignore="
            sheet.refuse(column, column.is_not_null(), f"{{}} has a unit; {advice}")
        is_numeric = sample.cast(pl.String).str.contains("^[-+]?[0-9][0-9.,]*$").mean()
        return "ids or free text" if is_unique and not is_numeric else None
    is_index = re.fullmatch(r"unnamed: \d+|index|row|id", folded(column.name))
    if column.dtype.is_integer() and (is_index or rows > FEW_VALUES) and not column.has_nulls():
        numbers = column.to_numpy()[steps.rows]
        counts_up = (numbers[1:] > numbers[:-1]).all() and (is_index or len(steps.lasts) > 1)
        if counts_up or (is_index and column.n_unique() == rows):
            return "row numbers"
    return "sums of rewards still to come" if _sums_rewards(column, steps, paid) else None


def _sums_rewards(column: pl.Series, steps: Steps, paid: Floats) -> bool:
    """Whether it is the return so far with the row's own reward, the rest of it, or all of it."""
    lasts = steps.lasts[: np.searchsorted(steps.lasts, SAMPLED_ROWS) + 1]
    paid = paid[: lasts[-1] + 1]
    if not column.dtype.is_numeric() or np.count_nonzero(paid) < _FEWEST_REWARDS:
        return False
    cells = column.gather(steps.row(np.arange(len(paid)))).cast(pl.Float64).to_numpy()
    sums, lengths = np.cumsum(paid), np.diff(lasts, prepend=-1)
    so_far = sums - np.repeat(np.append(0, sums[lasts[:-1]]), lengths)
    whole, rounding = np.repeat(so_far[lasts], lengths), 1e-3 * np.abs(paid).max()
    # Rewards that are always alike add up to a clock. Those of lone steps may copy what was seen.
    return bool(np.ptp(paid) and lengths.max() > 1 and np.ptp(cells)) and any(
        np.allclose(cells, each, atol=rounding) for each in (so_far, whole, whole - so_far + paid)
    )


def _filled(sheet: Sheet, values: pl.Series, steps: Steps) -> pl.Series:
    """Null stays only if every episode opens with it, as when nothing is seen before acting."""
    if not values.has_nulls():
        return values
    lasts, is_empty = steps.lasts, values.is_null().to_numpy(writable=True)
    if steps.closing_rows is not None:  # Nothing needs to be seen after the return has ended.
        ended = lasts[steps.terminated[lasts]]
        rows = steps.closing_rows[steps.terminated[lasts]]
        sources = np.arange(len(values))
        sources[rows] = np.where(is_empty[rows], steps.row(ended), rows)
        values, is_empty[rows] = values.gather(sources), False
    firsts = steps.row(np.append(0, lasts[:-1] + 1))
    is_listable = not values.dtype.is_float() or values.n_unique() <= FEW_VALUES
    is_no_accident = len(firsts) >= _FEWEST_OPENINGS or root_of(values.name) in ROOTS
    if is_empty[firsts].all() and is_listable and is_no_accident:
        is_empty[firsts] = False
    advice = "Fill it in, or leave the column out with ignore="
    sheet.refuse(values, is_empty, f"{EMPTY}, or not recorded. {advice}")
    return values
