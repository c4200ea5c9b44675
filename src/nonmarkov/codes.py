"""Codes: ways to spell an action in digits.

`actions` is a Gymnasium space, a process's `actions`, a count or a list of names.
"""

from collections.abc import Callable, Sequence, Sized
from typing import Any

import gymnasium

from nonmarkov.actions.codes import MOST_TABULATED, Code, Digits, Factor, Gray, Positional
from nonmarkov.actions.custom import Custom, check
from nonmarkov.errors import whole_number
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.spaces import Finite, Space

__all__ = ["Code", "Factor", "check", "custom", "gray", "positional"]


def positional(
    actions: Any,
    base: int = 2,
    *,
    precision: float | None = None,
    order: Sequence[int] | None = None,
) -> Positional:
    """Each field's index in turn, written in `base`.

    Args:
        precision: The widest gap between values of a continuous field. By default it has at
            least 256 values.
        order: The fields, in the order in which to decide them.
    """
    return Positional(_space(actions), base, precision, order)


def gray(
    actions: Any,
    base: int = 2,
    *,
    precision: float | None = None,
    order: Sequence[int] | None = None,
) -> Gray:
    """Like `positional`, but neighbouring values of a field differ in one digit."""
    return Gray(_space(actions), base, precision, order)


def custom(
    actions: Any,
    encode: Callable[[Any], Sequence[int]],
    decode: Callable[[Digits], Any],
    base: int = 2,
) -> Code:
    """Your own bijection. It is checked on every action up to 65,536, and on a sample beyond."""
    return Custom(_space(actions), encode, decode, base)


def _space(actions: Any) -> Space:
    if isinstance(actions, gymnasium.Space):
        return from_gymnasium(actions)
    if isinstance(actions, Sized) and not isinstance(actions, str):
        whole_number("the number of named actions", len(actions), least=0, most=MOST_TABULATED)
    return actions if isinstance(actions, Space) else Finite.of("actions", actions)
