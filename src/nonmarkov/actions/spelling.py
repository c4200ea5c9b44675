"""Gathers digits until they spell an action: the buffer in Figure 3 of the second paper."""

from typing import Any

import numpy as np

from nonmarkov.actions.codes import Code, Digits, Positional, digits_of
from nonmarkov.actions.masks import Legal, Ranks, Rule, legal_actions
from nonmarkov.processes.spaces import Array, Finite

_MOST_NODES = 2**14
_LONGEST_REMEMBERED_MASK = 1024


class _Node:
    """A prefix. Nodes are built as they are first reached, and then cost a lookup."""

    def __init__(self, legal: Legal, roots: dict[int, "_Node"], ranks: Ranks, run: Digits) -> None:
        self.legal, self.roots, self.run = legal, roots, run
        flags = legal.offered(ranks, run)
        # After a barred digit the rest will be replaced anyway, and a mask may not be empty.
        self.offered = np.array(flags, dtype=np.int8) | np.int8(not any(flags))
        self.after: dict[int, tuple[Ranks, _Node | None]] = {}
        """For each digit tried: the ranks that it settles, and the next node if there is one."""


class Speller:
    """Call `begin`, then `push` digits until it returns true, then `action`."""

    def __init__(self, code: Code) -> None:
        self._code, actions = code, code.actions
        self._is_plain = (
            isinstance(code, Positional)
            and code.order == tuple(range(len(code.order)))
            and all(isinstance(field, Finite) and not field.start for field in actions.fields)
        )
        self._openings: dict[Any, tuple[Ranks, _Node]] = {}
        self._built = 0
        self.begin()

    def begin(self, mask: Any = None, rule: Rule | None = None) -> None:
        """Starts a word. See `legal_actions`."""
        if self._built > _MOST_NODES:
            self._openings.clear()
            self._built = 0
        key = None if mask is None else _key(mask)
        is_reusable = rule is None and (mask is None or key is not None)
        opening = self._openings.get(key) if is_reusable else None
        if opening is None:
            ranks, node = self._open(legal_actions(self._code, mask, rule), {}, (), ())
            assert node is not None
            opening = ranks, node
            if is_reusable:
                self._openings[key] = opening
        self._ranks, self._node = opening

    def offered(self) -> Any:
        """A fresh int8 flag for each next digit."""
        return self._node.offered.copy()

    def push(self, digit: int) -> bool:
        """Whether that was the last digit."""
        node = self._node
        if digit not in node.after:
            ranks, following = self._open(node.legal, node.roots, self._ranks, (*node.run, digit))
            node.after[digit] = ranks[len(self._ranks) :], following
        settled, following = node.after[digit]
        self._ranks += settled
        if following is None:
            return True
        self._node = following
        return False

    def action(self) -> Any:
        """As a fresh object."""
        code, actions = self._code, self._code.actions
        if self._is_plain:
            if type(actions) is Finite:
                return self._ranks[0]
            if type(actions) is Array:
                return np.array(self._ranks, actions.dtype).reshape(actions.shape)
        if isinstance(code, Positional):
            return code.action_of(self._ranks)
        return code.decode(digits_of(self._ranks[0], code.base, code.digits))

    def _open(
        self, legal: Legal, roots: dict[int, _Node], ranks: Ranks, run: Digits
    ) -> tuple[Ranks, _Node | None]:
        self._built += 1
        while len(run) == legal.widths[len(ranks)]:
            ranks, run = (*ranks, legal.settle(ranks, run)), ()
            if len(ranks) == len(legal.widths):
                return ranks, None
        if run or not legal.is_separable:
            return ranks, _Node(legal, roots, ranks, run)
        if len(ranks) not in roots:
            roots[len(ranks)] = _Node(legal, roots, ranks, run)
        return ranks, roots[len(ranks)]


def _key(mask: Any) -> Any:
    """Equal for equal masks, or None for a mask that is not worth remembering."""
    if isinstance(mask, np.ndarray):
        is_small = mask.size <= _LONGEST_REMEMBERED_MASK and not mask.dtype.hasobject
        return (mask.shape, mask.dtype, mask.tobytes()) if is_small else None
    if isinstance(mask, tuple | list) and len(mask) <= _LONGEST_REMEMBERED_MASK:
        keys = tuple(item if isinstance(item, int | np.generic) else _key(item) for item in mask)
        return None if any(key is None for key in keys) else ("parts", keys)
    return None
