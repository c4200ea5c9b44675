"""Finds where a table's episodes end, and how. An end is terminal only where a flag says so."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nonmarkov.arrays import Bools, Ints
from nonmarkov.sources.logs.cells import as_flags
from nonmarkov.sources.logs.ordering import Order
from nonmarkov.sources.logs.roles import Roles
from nonmarkov.sources.logs.sheet import Sheet

EMPTY = "the cell is empty"
_FEWEST_CLOSES = 3
_UNPAID_ENDS = (
    ", as in the last row of every episode. The rewards may be a row early: each belongs beside "
    "the action that earned it. If these rows only hold what was seen last, empty their actions too"
)


@dataclass(frozen=True)
class Steps:
    rows: Ints | slice
    """The table's row for each step."""
    terminated: Bools
    truncated: Bools
    closing_rows: Ints | None = None
    """The row of each episode's last observation, where episodes close with a row for it."""

    @property
    def lasts(self) -> Ints:
        return np.flatnonzero(self.terminated | self.truncated)

    def row(self, steps: Ints) -> Ints:
        return steps if isinstance(self.rows, slice) else self.rows[steps]


def without_placeholders(
    order: Order, actions: list[pl.Series], rewards: pl.Series
) -> list[pl.Series]:
    """An unpaid action -1 that closes every episode, and is taken nowhere else, stands for none."""
    lasts = order.row(np.flatnonzero(order.is_last))
    for column in actions:
        if not column.dtype.is_numeric() or not (column < 0).sum() == len(lasts) >= _FEWEST_CLOSES:
            return actions
        if not column.gather(lasts).eq_missing(-1).all():
            return actions
    if (rewards.gather(lasts) != 0).any():
        return actions
    return [column.replace(-1, None) for column in actions]


def steps_of(
    sheet: Sheet, roles: Roles, order: Order, actions: list[pl.Series], rewards: pl.Series
) -> Steps:
    ends, cuts = (_flags(sheet, names, order) for names in (roles.terminated, roles.truncated))
    is_last = order.is_last.copy()
    closes = np.zeros_like(is_last)
    if all(column.has_nulls() for column in actions):
        closes = order.of(np.logical_and.reduce([each.is_null().to_numpy() for each in actions]))
    if not roles.episode:
        flagged = (ends | cuts) & ~np.append(closes[1:], False)
        is_last |= flagged | (closes & (np.roll(ends | cuts, 1) | ends | cuts))
    closes &= is_last & ~np.roll(is_last, 1)
    lasts = np.flatnonzero(is_last)
    closed = closes[lasts]
    # One last row without an action, among episodes that have none such, is a fault.
    if not (closed.all() or (closed == ~ends[lasts]).all()):
        closes[:] = closed[:] = False
    _require_cells(sheet, order, closes, actions, rewards)
    finals = lasts - closed
    for flags, names in ((ends, roles.terminated), (cuts, roles.truncated)):
        flags[finals] |= flags[lasts]
        if np.count_nonzero(flags) > flags[finals].sum() + flags[lasts[closed]].sum():
            flags[finals] = flags[lasts] = False
            raise sheet.fault(
                order.row(flags.argmax()),
                names[0],
                "the episode ends here, yet later rows have its id. If they start a new one, "
                "leave the episode column out with ignore=, and the flags will divide the rows.",
            )
    cuts[finals] |= ~ends[finals]
    if not closed.any():
        return Steps(slice(None) if order.rows is None else order.rows, ends, cuts)
    places = np.flatnonzero(~closes)
    return Steps(order.row(places), ends[places], cuts[places], order.row(lasts))


def _flags(sheet: Sheet, names: list[str], order: Order) -> Bools:
    if not names:
        return np.zeros(sheet.frame.height, dtype=np.bool_)
    flags: Bools = order.of(as_flags(sheet, sheet.frame[names[0]]))
    return flags


def _require_cells(
    sheet: Sheet, order: Order, closes: Bools, actions: list[pl.Series], rewards: pl.Series
) -> None:
    if not any(column.has_nulls() for column in (*actions, rewards)):
        return
    is_step = np.ones_like(closes)
    is_step[order.row(np.flatnonzero(closes))] = False
    shifted = ". The rewards seem to be a row late: each belongs beside the action that earned it"
    unpaid = rewards.is_null().to_numpy()
    firsts = order.row(np.flatnonzero(np.roll(order.is_last, 1)))
    is_late = (len(firsts) > 1 or closes.any()) and unpaid[firsts].all() and not unpaid.all()
    sheet.refuse(rewards, unpaid & is_step & is_late, EMPTY + shifted)
    lasts = order.row(np.flatnonzero(order.is_last))
    is_early = len(lasts) > 1 and unpaid[lasts].all() and unpaid.sum() == len(lasts) < len(unpaid)
    sheet.refuse(rewards, unpaid & is_step & is_early, EMPTY + _UNPAID_ENDS)
    for column in (*actions, rewards):
        sheet.refuse(column, column.is_null().to_numpy() & is_step, EMPTY + ", or not recorded")
    paid = (rewards.fill_null(0) != 0).to_numpy()
    sheet.refuse(rewards, paid & ~is_step, "{} is paid in a last row that has no action" + shifted)
