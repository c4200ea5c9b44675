"""An action that travels as one rank for each field, and the masks that limit it.

Nothing here is as large as the action space. A mask is a sorted list of what it allows, which
kernels read in place, by its address.
"""

import ctypes
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from nonmarkov.arrays import Bools, Ints
from nonmarkov.compiling import inlined, signed, struct
from nonmarkov.errors import InputError
from nonmarkov.processes.mask_forms import read_mask
from nonmarkov.processes.spaces import Array, Finite, Space
from nonmarkov.random_bits import SPAN, below, draw

NO_MASK, BY_ACTION, BY_FIELD = range(3)
KIND, ADDRESS, LENGTH, IS_KEPT, OFFER = range(5)
"""An offer is a mask as four numbers. One that is not kept lasts only until the next."""

MOST_RANKS = 2**52
_MOST_INDEXED = 2**62
_MOST_KEPT_BYTES = 64 * 2**20
_BYTES_A_MASK = 400
_MOST_FLAGS = 2**28


def _number_at(address: int, place: int) -> int:
    return ctypes.c_int64.from_address(int(address + 8 * place)).value


def _type_load(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.get_value_type(types.int64)
        return builder.load(builder.inttoptr(arguments[0], cgutils.voidptr_t), typ=number)

    return types.int64(types.int64), generate


_load = intrinsic(_type_load)
overload(_number_at, strict=False)(
    lambda address, place: lambda address, place: _load(address + 8 * place)
)


@inlined
def uniform_below(count: int, random: Ints) -> int:
    high, low = draw(random)
    return below(count, high) if count <= SPAN else ((high >> 1) * SPAN + low) % count


@struct
class Choice(NamedTuple):
    ranks: Ints  # [field]: the action
    counts: Ints
    strides: Ints  # all 0 if the actions are too many to number
    firsts: Ints  # where each field starts in a mask by field; the last is the end
    offer: Ints  # the mask in force
    offers: Ints  # [a sampler's mask row, OFFER], or one row for all
    listed: Ints  # keeps alive what `offers` points to

    def take_offer(self, row: int) -> None:
        for part in range(OFFER):
            self.offer[part] = self.offers[row if len(self.offers) > 1 else 0, part]

    def offered(self, place: int) -> int:
        return _number_at(self.offer[ADDRESS], place)

    def offered_below(self, key: int) -> int:
        low, high = 0, signed(self.offer[LENGTH])
        while low < high:
            middle = (low + high) // 2
            if self.offered(middle) < key:
                low = middle + 1
            else:
                high = middle
        return low

    def action_index(self) -> int:
        index = 0
        for field in range(len(self.ranks)):
            index += self.ranks[field] * self.strides[field]
        return index

    def spell_index(self, index: int) -> None:
        for field in range(len(self.ranks) - 1, 0, -1):
            index, self.ranks[field] = divmod(index, self.counts[field])
        self.ranks[0] = index

    def opens_range(self, field: int, low: int, high: int) -> bool:
        """Whether, after the earlier fields, the mask allows a rank from `low` up to `high`."""
        first, stride = self.firsts[field], 1
        if self.offer[KIND] == BY_ACTION:
            first, stride = 0, self.strides[field]
            for earlier in range(field):
                first += self.ranks[earlier] * self.strides[earlier]
        place = self.offered_below(first + low * stride)
        return bool(place < self.offer[LENGTH] and self.offered(place) < first + high * stride)

    def is_allowed(self) -> bool:
        if self.offer[KIND] == NO_MASK:
            return True
        allowed, fields = True, len(self.ranks)
        for field in range(fields - 1 if self.offer[KIND] == BY_ACTION else 0, fields):
            allowed &= self.opens_range(field, self.ranks[field], self.ranks[field] + 1)
        return allowed

    def nearest_allowed(self, field: int, rank: int) -> int:
        """Under a mask by field. Under any other, the rank itself."""
        if self.offer[KIND] != BY_FIELD:
            return rank
        first, place = self.firsts[field], self.offered_below(self.firsts[field] + rank)
        above = self.offered(min(place, self.offer[LENGTH] - 1)) - first
        under = self.offered(max(place - 1, 0)) - first
        if under < 0 or (above < self.counts[field] and above - rank <= rank - under):
            return signed(above)
        return signed(under)

    def draw_action(self, number: int, random: Ints) -> None:
        """Uniform among the allowed actions. Where one drawn `number` can decide it, it does."""
        if self.offer[KIND] == BY_ACTION:
            self.spell_index(self.offered(below(self.offer[LENGTH], number)))
        elif self.offer[KIND] == BY_FIELD:
            for field in range(len(self.ranks)):
                first = self.offered_below(self.firsts[field])
                count = self.offered_below(self.firsts[field + 1]) - first
                drawn = self.offered(first + uniform_below(count, random))
                self.ranks[field] = drawn - self.firsts[field]
        elif 0 < self.strides[0] * self.counts[0] <= SPAN >> 8:
            self.spell_index(below(self.strides[0] * self.counts[0], number))
        else:
            for field in range(len(self.ranks)):
                self.ranks[field] = uniform_below(self.counts[field], random)


def mask_parts(actions: Space, mask: Any, counts: Sequence[int]) -> list[Bools]:
    """One array with a flag for each action, or an array of flags for each field."""
    try:
        whole, parts = read_mask(actions, mask)
    except InputError as error:
        raise InputError(f"{error}, so it does not fit the actions") from None
    if whole is not None:
        return [whole]
    if sum(counts) > _MOST_FLAGS:
        raise InputError(f"a masked action's fields may have {_MOST_FLAGS:,} values in all")
    pairs = zip(parts, counts, strict=True)
    return [np.ones(count, dtype=np.bool_) if part is None else part for part, count in pairs]


class Spelling:
    """The Python side of a `Choice`. `action_of` turns ranks into the process's own action."""

    def __init__(
        self,
        actions: Space,
        counts: Sequence[int],
        action_of: Callable[[Sequence[int]], Any],
        allowed: Bools | None = None,
    ) -> None:
        """`allowed` is a model's mask, [row, action]."""
        if max(counts) > MOST_RANKS:
            raise InputError(f"one field of an action may have {MOST_RANKS:,} values")
        self.actions, self._action_of = actions, action_of
        self.is_indexed = actions.is_finite and actions.size <= _MOST_INDEXED
        strides = np.zeros(len(counts), dtype=np.int64)
        if self.is_indexed:
            strides[:] = np.cumprod([1, *counts[:0:-1]])[::-1]
        offers, listed = np.zeros((1, OFFER), dtype=np.int64), np.zeros(0, dtype=np.int64)
        if allowed is not None:
            listed, lengths = np.nonzero(allowed)[1].astype(np.int64), allowed.sum(axis=1)
            addresses = listed.ctypes.data + 8 * (np.cumsum(lengths) - lengths)
            offers = np.stack(np.broadcast_arrays(BY_ACTION, addresses, lengths, 1), axis=1)
        firsts = np.array([min(end, _MOST_INDEXED) for end in accumulate(counts, initial=0)])
        self.choice = Choice(
            np.zeros_like(strides),
            np.array(counts, dtype=np.int64),
            strides,
            firsts,
            np.zeros(OFFER, dtype=np.int64),
            offers,
            listed,
        )
        self._starts: Ints | None = None
        if isinstance(actions, Array) and actions.is_finite:
            self._starts = np.array([f.start for f in actions.fields if isinstance(f, Finite)])
        self._kept: dict[tuple[int, bytes], Ints] = {}
        self._kept_bytes = 0
        self._latest = listed

    def action(self) -> Any:
        """The action that the ranks spell, as a fresh object."""
        space, ranks = self.actions, self.choice.ranks
        if isinstance(space, Array) and self._starts is not None:
            return (ranks + self._starts).astype(space.dtype).reshape(space.shape)
        return self._action_of(ranks.tolist())

    def offer(self, mask: Any) -> bool:
        """Puts a user's mask, or None, in the first row of `offers`. False if it allows nothing."""
        if mask is None:
            self.choice.offers[0, KIND:OFFER] = 0
            return True
        parts = mask_parts(self.actions, mask, self.choice.counts.tolist())
        kind, flags = (
            BY_ACTION if len(parts) == 1 and self.is_indexed else BY_FIELD,
            np.concatenate(parts),
        )
        key = (kind, np.packbits(flags).tobytes())
        if (listed := self._kept.get(key)) is None:
            if not all(part.any() for part in parts):
                return False
            listed = self._latest = np.flatnonzero(flags).astype(np.int64)
            if self._kept_bytes < _MOST_KEPT_BYTES:
                self._kept[key] = listed
                self._kept_bytes += listed.nbytes + len(key[1]) + _BYTES_A_MASK
        self.choice.offers[0] = kind, listed.ctypes.data, len(listed), key in self._kept
        return True
