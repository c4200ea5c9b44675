"""Codes spell an action as a word of digits (C and D in section 3.2 of the second paper).

Every action takes exactly `digits` digits, and `decode(encode(action))` is the action. Words that
spell no action are padding. They decode to a duplicate, and `allowed` steers clear of them.
The arithmetic is on Python integers, so there is no table of actions.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.errors import InputError, positive, whole_number
from nonmarkov.processes.spaces import Finite, Interval, Space

Digits = tuple[int, ...]

MOST_BASE = 2**16
MOST_FIELDS = 100_000
MOST_FIELD_BITS = 10_000
MOST_DIGITS = 1_000_000
MOST_TABULATED = 2**24
DEFAULT_LEVELS = 256
"""Without a precision, a continuous field gets at least this many values."""
_MOST_LEVELS = 2**52


def digits_needed(count: int, base: int) -> int:
    """The least d with base ** d >= count."""
    digits, words = 0, 1
    while words < count:
        digits, words = digits + 1, words * base
    return digits


def require_codable(actions: Space) -> None:
    whole_number("the number of an action's fields", len(actions.fields), 0, MOST_FIELDS)
    bits = [(f.count - 1).bit_length() if isinstance(f, Finite) else 0 for f in actions.fields]
    whole_number("the bits in one field of an action", max(bits, default=0), 0, MOST_FIELD_BITS)
    whole_number("the bits in an action", sum(bits), 0, MOST_DIGITS)


def number_of(digits: Sequence[Any], base: int) -> Any:
    """Reads digits, the most significant first. Each may be an array."""
    number = 0
    for digit in digits:
        number = number * base + digit
    return number


def digits_of(number: Any, base: int, width: int) -> tuple[Any, ...]:
    """The inverse of `number_of`."""
    digits = []
    for _ in range(width):
        number, digit = divmod(number, base)
        digits.append(digit)
    return tuple(reversed(digits))


@dataclass(frozen=True)
class Factor:
    """A run of digits that, on its own, decides some fields of the action."""

    fields: tuple[int, ...]
    positions: range
    count: int
    """How many of its words are not padding."""


class Code(ABC):
    """A subclass sets `actions`, `base` and `digits`, and writes the three abstract methods."""

    actions: Space
    base: int
    digits: int
    """At least 1, since even a lone action takes a step."""

    @abstractmethod
    def encode(self, action: Any) -> Digits: ...

    @abstractmethod
    def decode(self, digits: Sequence[int]) -> Any:
        """A valid action for every word, padding included."""

    @abstractmethod
    def allowed(self, prefix: Sequence[int]) -> tuple[bool, ...]:
        """For each next digit, whether some action's word starts so."""

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """In the order in which they are decided."""
        fields = tuple(range(len(self.actions.fields)))
        return (Factor(fields, range(self.digits), self.actions.size),)

    @cached_property
    def size(self) -> int:
        """How many actions it spells."""
        return math.prod(factor.count for factor in self.factors)

    @property
    def is_padded(self) -> bool:
        return bool(self.size < self.base**self.digits)

    def discount(self, gamma: float) -> float:
        """The discount per digit that compounds to `gamma` per action."""
        if gamma == 0:
            raise InputError(
                "gamma must be above 0 to act in digits: at 0, no digit but the last has any value"
            )
        return float(gamma ** (1 / self.digits))

    def word_table(self) -> Ints:
        """Each action's word as a number, by the action's index. For small, finite spaces."""
        self.require_tabulable(self.actions.size)
        actions = map(self.actions.value, range(self.actions.size))
        return np.array([number_of(self.encode(action), self.base) for action in actions])

    @cached_property
    def words(self) -> Ints:
        """`word_table`, kept."""
        return self.word_table()

    def action_table(self) -> Ints:
        """The index of the action that each word decodes to. For small, finite spaces."""
        self.require_tabulable(count := self.base**self.digits)
        words = (digits_of(word, self.base, self.digits) for word in range(count))
        return np.array([self.actions.index(self.decode(word)) for word in words])

    def encode_rows(self, numbers: Any) -> Ints:
        """From flattened actions, [row, field], to their words, [row, digit]."""
        distinct, which = np.unique(numbers, axis=0, return_inverse=True)
        words = [self.encode(self.actions.assemble(iter(row))) for row in distinct.tolist()]
        return np.array(words, dtype=np.int64)[which.ravel()]

    def checked(self, digits: Sequence[int], *, whole: bool) -> Digits:
        """A word or, if not `whole`, a proper prefix of one, as plain integers."""
        try:
            plain = tuple(map(operator.index, digits))
        except TypeError:
            plain = (-1,)
        if plain and not 0 <= min(plain) <= max(plain) < self.base:
            raise InputError(f"{digits!r} is not a sequence of digits from 0 to {self.base - 1}")
        if len(plain) > self.digits or (len(plain) == self.digits) != whole:
            needed = "a word has" if whole else "a prefix has fewer than"
            raise InputError(f"{needed} {self.digits} digits, and {plain} has {len(plain)}")
        return plain

    def require_tabulable(self, count: int) -> None:
        if count > MOST_TABULATED or self.base**self.digits >= 2**63:
            raise InputError(
                f"{self.digits:,} digits in base {self.base} are too many to list; "
                f"the limit is {MOST_TABULATED:,} words"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(base={self.base}, digits={self.digits})"


class Positional(Code):
    """Mixed radix: each field's index in turn, the most significant digit first.

    A field with one value takes no digit. Padding repeats its field's last value. A continuous
    field takes evenly spaced values, both bounds among them, at most `precision` apart.
    `order` lists the fields in the order in which to decide them.
    """

    def __init__(
        self,
        actions: Space,
        base: int = 2,
        precision: float | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        self.actions, self.base = actions, whole_number("base", base, least=2, most=MOST_BASE)
        self.precision = None if precision is None else positive("precision", precision)
        require_codable(actions)
        natural = list(range(len(actions.fields)))
        if not natural:
            raise InputError("the action space is empty")
        listed = islice(natural if order is None else order, len(natural) + 1)
        self.order = tuple(whole_number("a field in order", field, least=0) for field in listed)
        if sorted(self.order) != natural:
            raise InputError(f"order must list each field from 0 to {natural[-1]} once")
        counts = [self._count(field) for field in self.order]
        widths = [digits_needed(count, self.base) for count in counts]
        widths[-1] += not any(widths)
        factors, self.digits = [], 0
        for field, count, width in zip(self.order, counts, widths, strict=True):
            factors.append(Factor((field,), range(self.digits, self.digits + width), count))
            self.digits += width
        self.factors = tuple(factors)

    def _count(self, index: int) -> int:
        field = self.actions.fields[index]
        if isinstance(field, Finite):
            return field.count
        if not math.isfinite(extent := field.high - field.low):
            raise InputError(
                f"field {index} of the action runs from {field.low} to {field.high}; "
                "only a bounded one can be written in digits"
            )
        gaps = DEFAULT_LEVELS - 1 if self.precision is None else extent / self.precision
        if gaps >= _MOST_LEVELS:
            raise InputError(f"precision {self.precision} is finer than floats in field {index}")
        return int(self.base ** digits_needed(math.ceil(gaps) + 1, self.base)) if extent else 1

    def rank(self, digits: Sequence[Any]) -> Any:
        """The index that a factor's digits spell. From fewer, the block of indices they open."""
        return number_of(digits, self.base)

    def spell(self, rank: Any, width: int) -> tuple[Any, ...]:
        """The inverse of `rank`. Both also work on arrays."""
        return digits_of(rank, self.base, width)

    def encode(self, action: Any) -> Digits:
        """A continuous field goes to the nearest of its values."""
        numbers = self.actions.flatten(action)
        word: list[int] = []
        for index, factor in zip(self.order, self.factors, strict=True):
            field, rank = self.actions.fields[index], numbers[index]
            if isinstance(field, Interval):
                rank = int(_nearest_level(field, np.float64(rank), factor.count))
            word += self.spell(rank, len(factor.positions))
        return tuple(word)

    def encode_rows(self, numbers: Any) -> Ints:
        columns: list[Any] = []
        for index, factor in zip(self.order, self.factors, strict=True):
            field, ranks = self.actions.fields[index], numbers[:, index]
            if isinstance(field, Interval):
                ranks = _nearest_level(field, ranks, factor.count)
            columns += self.spell(ranks.astype(np.int64), len(factor.positions))
        return np.column_stack(columns)

    def decode(self, digits: Sequence[int]) -> Any:
        word = self.checked(digits, whole=True)
        runs = (word[factor.positions.start : factor.positions.stop] for factor in self.factors)
        return self.action_of(list(map(self.rank, runs)))

    def action_of(self, ranks: Sequence[int]) -> Any:
        """The action with this rank in each factor."""
        fields = self.actions.fields
        numbers: list[Any] = [0] * len(fields)
        for index, factor, rank in zip(self.order, self.factors, ranks, strict=True):
            field = fields[index]
            if isinstance(field, Interval):
                numbers[index] = _level(field, rank, factor.count)
            else:
                numbers[index] = min(rank, factor.count - 1)
        return self.actions.assemble(iter(numbers))

    def values_of(self, ranks: Sequence[int]) -> tuple[Any, ...]:
        """The values of the first fields to be decided."""
        fields = (self.actions.fields[index] for index in self.order)
        return tuple(
            field.start + rank if isinstance(field, Finite) else _level(field, rank, factor.count)
            for rank, field, factor in zip(ranks, fields, self.factors, strict=False)
        )

    def allowed(self, prefix: Sequence[int]) -> tuple[bool, ...]:
        prefix = self.checked(prefix, whole=False)
        for factor in self.factors:
            run = prefix[factor.positions.start : factor.positions.stop]
            if len(run) < len(factor.positions) or self.rank(run) >= factor.count:
                break
        if len(run) == len(factor.positions):
            return (False,) * self.base
        block = self.base ** (len(factor.positions) - len(run) - 1)
        return tuple(self.rank((*run, digit)) * block < factor.count for digit in range(self.base))

    def word_table(self) -> Ints:
        self.require_tabulable(self.actions.size)
        words: Any = np.zeros(self.actions.size, dtype=np.int64)
        for index, factor in zip(self.order, self.factors, strict=True):
            ranks = np.arange(self.actions.size) // self._stride(index) % factor.count
            own = number_of(self.spell(ranks, len(factor.positions)), self.base)
            words += own * self.base ** (self.digits - factor.positions.stop)
        return np.asarray(words)

    def action_table(self) -> Ints:
        self.require_tabulable(self.base**self.digits)
        indices = np.zeros(1, dtype=np.int64)
        for index, factor in zip(self.order, self.factors, strict=True):
            width = len(factor.positions)
            ranks = self.rank(digits_of(np.arange(self.base**width), self.base, width))
            own = np.minimum(ranks, factor.count - 1) * self._stride(index)
            indices = np.add.outer(indices, own).ravel()
        return indices

    def _stride(self, field: int) -> int:
        return math.prod(self.actions.sizes[field + 1 :])


class Gray(Positional):
    """The reflected Gray code: neighbouring values of a field differ by 1 in one digit."""

    def rank(self, digits: Sequence[Any]) -> Any:
        rank = reflected = 0
        for digit in digits:
            rank = rank * self.base + digit + reflected * (self.base - 1 - 2 * digit)
            reflected = (reflected + digit) % 2
        return rank

    def spell(self, rank: Any, width: int) -> tuple[Any, ...]:
        digits, reflected = [], 0
        for plain in digits_of(rank, self.base, width):
            digits.append(plain + reflected * (self.base - 1 - 2 * plain))
            reflected = (reflected + digits[-1]) % 2
        return tuple(digits)


def _level(field: Interval, rank: int, count: int) -> float:
    if rank >= count - 1:
        return field.high
    return min(field.low + (field.high - field.low) * (rank / (count - 1)), field.high)


def _nearest_level(field: Interval, values: Any, count: int) -> Any:
    if (outside := np.extract((values < field.low) | (values > field.high), values)).size:
        raise InputError(f"{outside[0]} is not a number from {field.low} to {field.high}")
    return np.rint((values - field.low) / (field.high - field.low or 1) * (count - 1))


def code_for(actions: Space, base: int, code: Code | None, precision: float | None = None) -> Code:
    """The caller's code, if it fits the actions, or else the positional one."""
    if code is None:
        return Positional(actions, base, precision)
    if not isinstance(code, Code):
        raise InputError(f"code must come from nonmarkov.codes, not be {code!r}")
    if base not in (2, code.base) or precision is not None:
        raise InputError("a code has its own base and precision; give them when you build it")
    bounds = zip(actions.fields, code.actions.fields, strict=False)
    if not code.actions.fits(actions) or any(isinstance(a, Interval) and a != b for a, b in bounds):
        raise InputError("the code was built for other actions than these")
    return code
