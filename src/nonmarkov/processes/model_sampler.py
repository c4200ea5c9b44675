"""Samples a model in constant time a step, by Walker's alias method."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints, unshared
from nonmarkov.compiling import kernel, prefetch, signed, struct
from nonmarkov.processes.model import Model
from nonmarkov.processes.sampler import TERMINATED, UNOBSERVED, Masks, masks_of
from nonmarkov.random_bits import SPAN, below, draw, stream

# A slot is four numbers, so that one cache line decides a draw.
_THRESHOLD, _OWN, _OTHER, _OTHER_POSITION, _SLOT = range(5)


@struct
class AliasTable(NamedTuple):
    """Rows of discrete distributions. An entry is twice its value, plus a flag."""

    offsets: Ints
    width: int  # of every row, or 0 if they differ
    slots: Ints

    def slot(self, row: int, number: int) -> int:
        if self.width:
            return row * self.width + below(self.width, number)
        first = signed(self.offsets[np.uint64(row)])
        return first + below(self.offsets[np.uint64(row + 1)] - first, number)

    def entry(self, slot: int, number: int) -> tuple[int, int]:
        """The entry drawn, and its position among all entries."""
        at = slot * _SLOT
        own, other = self.slots[np.uint64(at + _OWN)], self.slots[np.uint64(at + _OTHER)]
        position = self.slots[np.uint64(at + _OTHER_POSITION)]
        # All ones or all zeros. A branch here would be mispredicted half of the time.
        keep = (number - self.slots[np.uint64(at + _THRESHOLD)]) >> 63
        return (own & keep) | (other & ~keep), (slot & keep) | (position & ~keep)

    def sample(self, row: int, random: Ints) -> int:
        for_slot, for_entry = draw(random)
        return self.entry(self.slot(row, for_slot), for_entry)[0] >> 1


@kernel
def _fill_slots(offsets: Ints, chances: Floats, values: Ints, flags: Bools, slots: Ints) -> None:
    """Pairs each entry that is short of the mean with one that is over it, in one sweep."""
    for row in range(len(offsets) - 1):
        first, end = offsets[row], offsets[row + 1]
        width = end - first
        for at in range(first, end):
            slots[at, _THRESHOLD] = 0
            slots[at, _OWN] = slots[at, _OTHER] = 2 * values[at] + flags[at]
            slots[at, _OTHER_POSITION] = at
        short = donor = first - 1
        left = 0.0  # what the donor still holds
        while True:
            if left >= 1:
                short += 1
                while short < end and chances[short] * width >= 1:
                    short += 1
                if short == end:
                    break
                taker, held = short, chances[short] * width
            else:
                taker, held = donor, left
                donor += 1
                while donor < end and chances[donor] * width < 1:
                    donor += 1
                if donor == end:
                    break
                left = chances[donor] * width
                if taker < first:
                    continue
            slots[taker, _THRESHOLD] = min(max(held, 0.0) * SPAN + 0.5, SPAN - 1)
            slots[taker, _OTHER] = slots[donor, _OWN]
            slots[taker, _OTHER_POSITION] = donor
            left -= 1 - held


def alias_table(
    offsets: Ints, chances: Floats, values: Ints, flags: Bools | None = None
) -> AliasTable:
    slots = np.empty((len(values), _SLOT), dtype=np.uint32)
    flags = np.zeros(len(values), dtype=np.bool_) if flags is None else flags
    _fill_slots(np.asarray(offsets, np.int64), chances, np.asarray(values, np.int32), flags, slots)
    widths = np.diff(offsets)
    width = int(widths[0]) if widths.min() == widths.max() else 0
    return AliasTable(offsets.astype(np.uint32), width, slots.ravel())


@struct
class ModelSampler(NamedTuple):
    n_states: int
    n_actions: int
    is_mdp: bool
    observes_start: bool
    pays_by_outcome: bool
    moves: AliasTable
    starts: AliasTable
    emissions: AliasTable
    rewards: Floats
    masks: Masks
    fields: Floats
    random: Ints
    lanes: Ints  # [lane]: hidden state, slot sent, number drawn for the entry

    def mask_row(self, lane: int) -> int:
        return signed(self.lanes[3 * lane])

    def reset(self, lane: int) -> int:
        hidden = self.starts.sample(0, self.random)
        self.lanes[3 * lane] = hidden
        return hidden if self.observes_start else UNOBSERVED

    def send(self, lane: int, action: int) -> None:
        for_slot, for_entry = draw(self.random)
        row = self.lanes[3 * lane] * self.n_actions + action
        slot = self.moves.slot(row, for_slot)
        self.lanes[3 * lane + 1] = slot
        self.lanes[3 * lane + 2] = for_entry
        prefetch(self.moves.slots, slot * _SLOT)
        prefetch(self.rewards, slot if self.pays_by_outcome else row)

    def receive(self, lane: int, action: int) -> tuple[int, float, int]:
        row = self.lanes[3 * lane] * self.n_actions + action
        entry, position = self.moves.entry(
            signed(self.lanes[3 * lane + 1]),
            signed(self.lanes[3 * lane + 2]),
        )
        symbol = hidden = entry >> 1
        self.lanes[3 * lane] = hidden
        if not self.moves.width:
            prefetch(self.moves.offsets, hidden * self.n_actions)
        if not self.is_mdp:
            symbol = self.emissions.sample(action * self.n_states + hidden, self.random)
        reward = self.rewards[np.uint64(position if self.pays_by_outcome else row)]
        return symbol, reward, (entry & 1) * TERMINATED


_prepared: "WeakKeyDictionary[Model, tuple[AliasTable, AliasTable, AliasTable, Masks]]" = (
    WeakKeyDictionary()
)


def _prepare(model: Model) -> tuple[AliasTable, AliasTable, AliasTable, Masks]:
    moves = alias_table(model.offsets, model.probabilities, model.successors, model.ends)
    first = np.flatnonzero(model.start)
    emissions = starts = alias_table(np.array([0, len(first)]), model.start[first], first)
    if (shown := model.emissions) is not None:
        emissions = alias_table(shown.indptr, shown.data, shown.indices)
    return moves, starts, emissions, masks_of(model.mask)


def model_sampler(model: Model, seed: np.random.SeedSequence, lanes: int) -> ModelSampler:
    if model not in _prepared:
        _prepared[model] = _prepare(model)
    moves, starts, emissions, masks = _prepared[model]
    paid = model.outcome_rewards
    return ModelSampler(
        model.n_states,
        model.n_actions,
        model.is_mdp,
        model.observes_start,
        paid is not None,
        moves,
        starts,
        emissions,
        model.rewards.ravel() if paid is None else paid,
        masks,
        np.zeros((lanes, 1)),
        stream(seed, purpose=0),
        unshared(3 * lanes, np.uint32),
    )
