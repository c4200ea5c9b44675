"""Turns masks on actions into masks on digits.

A digit is offered only if some legal action's word starts so. A word that is not legal, or is
padding, is replaced by a legal action, so a learner that ignores masks can do no harm.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from heapq import merge
from typing import Any

import numpy as np

from nonmarkov.actions.codes import Code, Digits, Positional, number_of
from nonmarkov.arrays import Bools
from nonmarkov.errors import InputError
from nonmarkov.processes.mask_forms import FieldMasks, flags_of, read_mask

Rule = Callable[[tuple[Any, ...]], Any]
"""From the values of the fields decided so far to flags for the next field, or None for all."""
Ranks = tuple[int, ...]

MOST_RULE_CALLS = 1_000_000
_NO_ACTION = "the action mask allows no action, yet the episode goes on"


class NoLegalAction(InputError):
    pass


class Legal(ABC):
    """The legal actions at one step. A word is read in runs, each of which settles one rank."""

    widths: tuple[int, ...]
    is_separable = True
    """Whether the answers are the same whatever the earlier ranks."""

    @abstractmethod
    def offered(self, ranks: Ranks, run: Digits) -> Sequence[bool]: ...

    @abstractmethod
    def settle(self, ranks: Ranks, run: Digits) -> int:
        """The legal rank nearest to the one that a whole run spells."""


def legal_actions(code: Code, mask: Any = None, rule: Rule | None = None) -> Legal:
    """`mask` has a flag for each action, or flags for each field: nested, listed or end to end."""
    whole, by_field = read_mask(code.actions, mask)
    if isinstance(code, Positional):
        return _ByFactor(code, whole, by_field, rule)
    if rule is not None:
        if len(by_field) > 1:
            raise InputError("a mask function needs a code that decides one field at a time")
        by_field = [_both(by_field[0], flags_of(rule(()), code.size))]
    if any(flags is not None for flags in by_field):
        code.require_tabulable(code.size)
        pairs = zip(by_field, code.actions.sizes, strict=True)
        every = [np.ones(size, dtype=np.bool_) if flags is None else flags for flags, size in pairs]
        whole = _both(whole, reduce(np.logical_and.outer, every).ravel())
    return _ByWord(code, whole)


class _ByWord(Legal):
    """For any code. The one rank is the word's number."""

    def __init__(self, code: Code, flags: Bools | None) -> None:
        self.widths, self._code = (code.digits,), code
        self._words = None if flags is None else np.sort(code.words[flags]).tolist()
        if self._words == []:
            raise NoLegalAction(_NO_ACTION)

    def offered(self, ranks: Ranks, run: Digits) -> Sequence[bool]:
        if self._words is None:
            return self._code.allowed(run)
        base = self._code.base
        block, first = base ** (self.widths[0] - len(run) - 1), number_of(run, base) * base
        return [bool(_within(self._words, (first + x) * block, block)) for x in range(base)]

    def settle(self, ranks: Ranks, run: Digits) -> int:
        code = self._code
        word: int = number_of(code.encode(code.decode(run)), code.base)
        return word if self._words is None else next(_nearest_first(self._words, word))


class _ByFactor(Legal):
    def __init__(
        self, code: Positional, whole: Bools | None, by_field: FieldMasks, rule: Rule | None
    ) -> None:
        self.widths = tuple(len(factor.positions) for factor in code.factors)
        self.is_separable = whole is None and rule is None
        self._code, self._by_field, self._rule = code, by_field, rule
        self._grid = None
        if whole is not None:
            # Fields with one value are left out, as NumPy allows only 64 axes.
            sizes = code.actions.sizes
            axes = np.argsort(np.argsort([field for field in code.order if sizes[field] > 1]))
            self._grid = whole.reshape([n for n in sizes if n > 1]).transpose(axes).ravel()
        self._options: dict[Ranks | int, Sequence[int]] = {}
        self._can_finish: dict[Ranks, bool] = {}
        masks = [flags for flags in (whole, *by_field) if flags is not None]
        if not (all(flags.any() for flags in masks) and self._finishes(())):
            raise NoLegalAction(_NO_ACTION)

    def offered(self, ranks: Ranks, run: Digits) -> Sequence[bool]:
        code, options = self._code, self._next_ranks(ranks)
        block = code.base ** (self.widths[len(ranks)] - len(run) - 1)
        spans = (_within(options, code.rank((*run, x)) * block, block) for x in range(code.base))
        return [any(self._finishes((*ranks, rank)) for rank in span) for span in spans]

    def settle(self, ranks: Ranks, run: Digits) -> int:
        nearest = _nearest_first(self._next_ranks(ranks), self._code.rank(run))
        return next(rank for rank in nearest if self._finishes((*ranks, rank)))

    def _next_ranks(self, ranks: Ranks) -> Sequence[int]:
        """Those that the masks allow next. The rule may still bar all that follows them."""
        code = self._code
        count, flags = code.factors[len(ranks)].count, self._by_field[code.order[len(ranks)]]
        key = len(ranks) if self.is_separable else ranks
        if key not in self._options:
            if self._grid is not None:
                rest: Any = self._grid
                for rank, factor in zip(ranks, code.factors, strict=False):
                    rest = rest.reshape(factor.count, -1)[rank]
                flags = _both(flags, rest.reshape(count, -1).any(axis=1))
            if self._rule is not None:
                flags = _both(flags, self._ask(self._rule, ranks))
            self._options[key] = range(count) if flags is None else np.flatnonzero(flags).tolist()
        return self._options[key]

    def _ask(self, rule: Rule, ranks: Ranks) -> Bools | None:
        if len(self._options) >= MOST_RULE_CALLS:
            raise InputError(
                f"the mask function was called {MOST_RULE_CALLS:,} times for one action, in search "
                "of legal completions; have it bar dead ends at an earlier field"
            )
        answer = rule(self._code.values_of(ranks))
        try:
            return flags_of(answer, self._code.factors[len(ranks)].count)
        except InputError as error:
            raise InputError(f"after {self._code.values_of(ranks)}, {error}") from None

    def _finishes(self, ranks: Ranks) -> bool:
        """Whether a legal action starts so. Depth first, without recursion: fields may be many."""
        if self._rule is None or len(ranks) == len(self.widths):
            return True
        known = self._can_finish
        path = [] if ranks in known else [(ranks, iter(self._next_ranks(ranks)))]
        while path:
            parent, untried = path[-1]
            if (rank := next(untried, None)) is None:
                known[path.pop()[0]] = False
            elif len(child := (*parent, rank)) == len(self.widths) or known.get(child):
                known.update((passed, True) for passed, _ in path)
                break
            elif child not in known:
                path.append((child, iter(self._next_ranks(child))))
        return known[ranks]


def _position(options: Sequence[int], rank: int) -> int:
    """`bisect_left`, which cannot take the length of a range beyond 63 bits."""
    return min(rank, options.stop) if isinstance(options, range) else bisect_left(options, rank)


def _within(options: Sequence[int], first: int, count: int) -> Sequence[int]:
    return options[_position(options, first) : _position(options, first + count)]


def _nearest_first(options: Sequence[int], rank: int) -> Iterator[int]:
    at = _position(options, rank)
    return iter(merge(options[:at][::-1], options[at:], key=lambda other: abs(other - rank)))


def _both(one: Bools | None, other: Bools | None) -> Bools | None:
    return other if one is None else one if other is None else one & other
