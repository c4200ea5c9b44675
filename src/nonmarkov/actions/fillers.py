"""What is seen between two real steps (section 3.2 of the second paper).

- "prefix": the last real observation, and the digits so far. An MDP stays an MDP (Theorem 4.2).
- "repeat": the last real observation alone.
- "dummy": a blank, which is no real observation.

A process that starts unobserved shows the blank in place of its first observation.

Prefixes are numbered as the nodes of a tree, level by level: the empty one is 0, and digit x leads
from node n to node `n * base + 1 + x`. A finite observation keeps its value at node 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from nonmarkov.actions.codes import Code
from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.spaces import Array, Finite, Group, Space

KINDS = ("prefix", "repeat", "dummy")
_MOST_SYMBOLS = 2**31


def nodes_above(depth: int, base: int) -> int:
    """How many prefixes have fewer than `depth` digits."""
    return int(base**depth - 1) // (base - 1)


def node_of(prefix: Sequence[Any], base: int) -> Any:
    """The prefix's number. Each digit may be an array."""
    node = 0
    for digit in prefix:
        node = node * base + 1 + digit
    return node


@dataclass(frozen=True, eq=False)
class Filler:
    """Finite observations stay one `Finite` while it has at most 2³¹ values.

    Otherwise `space` is a tuple: the observation; a flag for the blank, if there can be one; and
    for "prefix" an array of the digits so far, with `base` where none is chosen yet.
    """

    kind: str
    real: Space
    observes_start: bool
    code: Code

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"the filler {self.kind!r} is unknown. {suggestion(self.kind, KINDS)}")

    @cached_property
    def shows_prefix(self) -> bool:
        return self.kind == "prefix" and self.code.digits > 1

    @cached_property
    def has_blank(self) -> bool:
        return self.code.digits > 1 and (self.kind == "dummy" or not self.observes_start)

    @cached_property
    def stride(self) -> int:
        """Symbols for each node, or 0 if `space` is not a `Finite`. The blank is the last."""
        if not isinstance(self.real, Finite):
            return 0
        stride = self.real.count + self.has_blank
        return stride if stride * self._nodes <= _MOST_SYMBOLS else 0

    @cached_property
    def _nodes(self) -> int:
        return nodes_above(self.code.digits, self.code.base) if self.shows_prefix else 1

    @cached_property
    def space(self) -> Space:
        real, base, width = self.real, self.code.base, self.code.digits - 1
        if not (self.has_blank or self.shows_prefix):
            return real
        if self.stride and isinstance(real, Finite):
            keeps_names = real.names and not self.shows_prefix and "blank" not in real.names
            names = (*real.names, "blank") if real.names and keeps_names else None
            return Finite(self.stride * self._nodes, real.start, names)
        flag = (Finite(2),) if self.has_blank else ()
        digits = Array((Finite(base + 1),) * width, (width,), "int64")
        return Group((real, *flag, digits) if self.shows_prefix else (real, *flag))

    def symbol(self, real: Any, node: Any) -> Any:
        """The index in a finite `space`, from the last real one or the blank's. Takes arrays."""
        if self.kind == "dummy":
            return np.where(node == 0, real, self.stride - 1)
        return real + node * self.stride * self.shows_prefix

    def show(self, observation: Any, prefix: Sequence[int]) -> Any:
        """From the last real observation, which is None if there has been none."""
        if not (self.has_blank or self.shows_prefix) or (observation is None and not prefix):
            return observation
        is_blank = observation is None or (self.kind == "dummy" and len(prefix) > 0)
        if self.stride:
            real = self.stride - 1 if is_blank else self.real.index(observation)
            node = node_of(prefix, self.code.base) if self.shows_prefix else 0
            return self.space.value(real + node * self.stride)
        parts = [self.real.assemble(repeat(0)) if is_blank else observation]
        if self.has_blank:
            parts.append(int(is_blank))
        if self.shows_prefix:
            undecided = [self.code.base] * (self.code.digits - 1 - len(prefix))
            parts.append(np.array([*prefix, *undecided], dtype=np.int64))
        return tuple(parts)

    def real_part(self, shown: Any) -> Any:
        """The inverse of `show` for an empty prefix."""
        is_tuple = (self.has_blank or self.shows_prefix) and not self.stride
        return shown[0] if is_tuple and shown is not None else shown

    def rows(self, real: Any, prefix: Any) -> Any:
        """`show` for many observations, as numbers: [row, field] and [row, digit so far]."""
        count, chosen = prefix.shape
        if self.stride:
            node = node_of(prefix.T, self.code.base) if self.shows_prefix else chosen
            return self.symbol(real[:, 0], node)[:, None]
        is_blank = self.kind == "dummy" and chosen > 0
        columns = [np.zeros_like(real) if is_blank else real]
        if self.has_blank:
            columns.append(np.full((count, 1), int(is_blank)))
        if self.shows_prefix:
            columns += [prefix, np.full((count, self.code.digits - 1 - chosen), self.code.base)]
        return np.hstack(columns)
