"""The one error for faults in a user's input, and checks that many callers share."""

import difflib
import numbers
from collections.abc import Iterable
from itertools import islice

_MOST_NAMES_COMPARED = 10_000
_MOST_NAMES_LISTED = 12


class InputError(ValueError):
    """The input is at fault. The message names the place and the cause."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the work. `result` holds what had been reached by then."""

    def __init__(self, result: object) -> None:
        super().__init__()
        self.result = result


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence to follow "unknown name": the nearest known name, or some of the choices."""
    choices = list(islice(known, _MOST_NAMES_COMPARED))
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    more = ", ..." if len(choices) > _MOST_NAMES_LISTED else ""
    return f"Choose from {', '.join(choices[:_MOST_NAMES_LISTED])}{more}."


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """`value` as an int. Floats such as 1e6 are welcome."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise InputError(f"{name} must be a whole number, not {value!r}")
    number: int = int(value)  # type: ignore[call-overload]
    if number < least:
        raise InputError(f"{name} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise InputError(f"{name} must be at most {most:,}, not {number:,}")
    return number


def fraction(name: str, value: object) -> float:
    """`value` as a float from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def positive(name: str, value: object) -> float:
    """`value` as a finite float above 0."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)
