"""Recorded episodes, as flat columns. A row holds what was seen, then done, then paid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.arrays import MOST_EXACT, Bools, Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.processes.process import DEFAULT_GAMMA, DEFAULT_GAMMA_NOTE, Process
from nonmarkov.processes.spaces import Array, Finite, Interval, Space

if TYPE_CHECKING:
    import polars as pl

OPEN_ENDS_NOTE = (
    "Nothing says that the episodes ended for good, so values look past their last rows. "
    "If they did end there, pass finite_horizon=True (--finite-horizon)."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log(Process):
    """Build one with `nonmarkov.load` or `from_arrays`; the constructor trusts its columns.

    `seen`, `taken` and `last_seen` hold what `Space.flatten` gives: for a finite field, an index
    from 0. An episode ends at each row that is terminated or truncated, and the last row is.
    """

    seen: Any
    """[step, field of the observation]"""
    taken: Any
    """[step, field of the action]"""
    rewards: Floats
    terminated: Bools
    truncated: Bools
    last_seen: Any = None
    """The observation after each episode's last step, [episode, field], if it was recorded."""
    rows: Ints | None = None
    """For each step, its row in `table()`. None means that step i is row i."""
    read_table: "Callable[[], pl.DataFrame] | None" = None

    @staticmethod
    def from_arrays(
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        *,
        gamma: float | None = None,
        last_observations: ArrayLike | None = None,
        observation_space: Space | int | None = None,
        action_space: Space | int | None = None,
        name: str = "log",
    ) -> "Log":
        """Checks the columns and builds a log from copies of them.

        Args:
            observations: A number or a row of numbers for each step; `actions` likewise.
            terminated: Whether the return ends after the step.
            truncated: Whether the episode is cut after it. An unflagged last row is cut.
            last_observations: One for each episode, seen after its last step.
            observation_space: A count or a process's space; `action_space` likewise. By default a
                column of whole numbers takes those from 0, or its least, to its greatest.
        """
        paid = _numbers("rewards", rewards, None)
        if paid.shape[1] != 1:
            raise InputError(f"rewards needs one number for each step, not {paid.shape[1]}")
        steps = len(paid)
        ends, cuts = _flags("terminated", terminated, steps), _flags("truncated", truncated, steps)
        cuts[-1] |= not ends[-1]
        seen, last = _numbers("observations", observations, steps), None
        if last_observations is not None:
            last = _numbers("last_observations", last_observations, int((ends | cuts).sum()))
            if last.shape[1] != seen.shape[1]:
                raise InputError("last_observations must have the same fields as observations")
        taken = _numbers("actions", actions, steps)
        every = seen if last is None else np.vstack([seen, last])
        sights = _space("observations", observation_space, every)
        moves = _space("actions", action_space, taken)
        return Log(
            observations=sights,
            actions=moves,
            gamma=DEFAULT_GAMMA if gamma is None else gamma,
            name=name,
            notes=(DEFAULT_GAMMA_NOTE,) if gamma is None else (),
            seen=_flattened("observations", seen, sights),
            taken=_flattened("actions", taken, moves),
            rewards=paid[:, 0].astype(np.float64),
            terminated=ends,
            truncated=cuts,
            last_seen=None if last is None else _flattened("last_observations", last, sights),
        )

    def table(self) -> "pl.DataFrame":
        """The user's table: all its columns, in its own order of rows, less the empty rows.

        A log that came from no table gives one in the layout that `nonmarkov.load` reads.
        """
        if self.read_table is not None:
            return self.read_table()
        from nonmarkov.processes.log_layout import table_of

        return table_of(self)

    def ending_at_cuts(self) -> Self:
        """The same log, in which the return ends wherever an episode does."""
        notes = tuple(note for note in self.notes if note != OPEN_ENDS_NOTE)
        return replace(
            self,
            terminated=self.terminated | self.truncated,
            truncated=np.zeros_like(self.truncated),
            notes=(*notes, "The return ends wherever an episode does."),
        )

    @cached_property
    def offsets(self) -> Ints:
        """Episode i is the rows `offsets[i]:offsets[i + 1]`."""
        return np.append(0, np.flatnonzero(self.terminated | self.truncated) + 1)

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @property
    def n_episodes(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return (
            f"Log({self.name!r}, {self.n_episodes:,} episodes, {self.n_steps:,} steps, "
            f"gamma={self.gamma:g})"
        )


def _numbers(what: str, column: ArrayLike, rows: int | None) -> Any:
    """[row, field], as floats, which hold every number that is let through exactly."""
    try:
        given = np.atleast_1d(column)
        numbers = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None
    if not numbers.size:
        raise InputError(f"{what} is empty")
    if rows is not None and len(numbers) != rows:
        raise InputError(f"{what} needs {rows:,} rows, not {len(numbers):,}")
    numbers = numbers.reshape(len(numbers), -1)
    _refuse(what, numbers, ~np.isfinite(numbers), "a finite number")
    if given.dtype.kind != "f":
        _refuse(what, numbers, abs(numbers) >= MOST_EXACT, "below 2^53 in size")
    return numbers


def _refuse(what: str, numbers: Floats, faulty: Bools, wanted: str) -> None:
    if faulty.any():
        place = tuple(np.argwhere(faulty)[0])
        raise InputError(f"{what}, row {place[0]}: {numbers[place]:g} is not {wanted}")


def _flags(what: str, column: ArrayLike | None, steps: int) -> Bools:
    if column is None:
        return np.zeros(steps, dtype=np.bool_)
    numbers = _numbers(what, column, steps)
    if numbers.shape[1] != 1:
        raise InputError(f"{what} needs one flag for each step, not {numbers.shape[1]}")
    _refuse(what, numbers, (numbers != 0) & (numbers != 1), "true or false")
    return np.asarray(numbers[:, 0] == 1)


def _space(what: str, given: Space | int | None, numbers: Floats) -> Space:
    if given is not None:
        return given if isinstance(given, Space) else Finite.of(what, given)
    fields: list[Finite | Interval] = []
    for column in numbers.T:
        low, high = float(column.min()), float(column.max())
        is_whole = (column % 1 == 0).all() and high - min(low, 0) < MOST_EXACT
        start = min(int(low), 0)
        fields.append(Finite(int(high) - start + 1, start) if is_whole else Interval(low, high))
    if len(fields) == 1:
        return fields[0]
    is_finite = all(isinstance(field, Finite) for field in fields)
    return Array(tuple(fields), (len(fields),), "int64" if is_finite else "float64")


def _flattened(what: str, numbers: Floats, space: Space) -> Any:
    if numbers.shape[1] != len(space.fields):
        raise InputError(f"{what} has {numbers.shape[1]} fields, and its space {len(space.fields)}")
    for column, field in zip(numbers.T, space.fields, strict=True):
        if isinstance(field, Finite):
            last = field.start + field.count - 1
            outside = (column % 1 != 0) | (column < field.start) | (column > last)
            _refuse(what, column, outside, f"a whole number from {field.start} to {last}")
            column -= field.start
    return numbers.astype(np.int64) if space.is_finite else numbers
