"""The one error for faults in a user's input, and checks that many callers share."""

import difflib
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

_MOST_NAMES_COMPARED = 10_000
_MOST_LETTER_PAIRS = 5_000_000
_MOST_NAMES_LISTED = 12
_LONGEST_QUOTE = 200


class InputError(ValueError):
    """The input is at fault. The message names the place and the cause."""

    result: object = None
    """What had been reached, if a fault of the process broke off the work."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the work. `result` holds what had been reached by then."""

    def __init__(self, result: object = None) -> None:
        super().__init__()
        self.result = result


@contextmanager
def playing(name: str, steps: Callable[[], int] | None = None) -> Iterator[None]:
    """Whatever a user's code raises within is a fault of the input, at that step."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        place = f"{name}, after {steps():,} steps" if steps else name
        raise InputError(f"{place}: playing it raised {error!r}") from error


def shortened(text: str) -> str:
    """As much of a user's text as a message should repeat."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence to follow "unknown name": the nearest known name, or some of the choices."""
    folded = shortened(str(name)).casefold()
    compared = min(_MOST_NAMES_COMPARED, _MOST_LETTER_PAIRS // (len(folded) + 1) ** 2)
    choices = [shortened(str(choice)) for choice in islice(known, compared)]
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(folded, by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    more = ", ..." if len(choices) > _MOST_NAMES_LISTED else ""
    return f"Choose from {', '.join(choices[:_MOST_NAMES_LISTED])}{more}."


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """`value` as an int. Floats such as 1e6 are welcome."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise InputError(f"{name} must be a whole number, not {_shown(value)}")
    number: int = int(value)  # type: ignore[call-overload]
    if number < least:
        raise InputError(f"{name} must be at least {least}, not {spelled(number)}")
    if most is not None and number > most:
        raise InputError(f"{name} must be at most {most:,}, not {spelled(number)}")
    return number


def spelled(number: int) -> str:
    """Python refuses to print an integer of thousands of digits."""
    if abs(number) < 10**30:
        return f"{number:,}"
    return f"about {'-' * (number < 0)}10^{round(math.log10(abs(number)))}"


def _shown(value: object) -> str:
    return spelled(value) if type(value) is int else shortened(repr(value))


def _as_float(value: numbers.Real) -> float:
    is_vast = isinstance(value, int) and abs(value) > sys.float_info.max
    return math.nan if is_vast else float(value)


def fraction(name: str, value: object) -> float:
    """`value` as a float from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= _as_float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {_shown(value)}")
    return float(value)


def positive(name: str, value: object) -> float:
    """`value` as a finite float above 0."""
    if not isinstance(value, numbers.Real) or not 0 < _as_float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {_shown(value)}")
    return float(value)
