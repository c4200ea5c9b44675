"""The lower bound: alpha vectors, each at most the value of some policy in every state.

A vector covers one block of states, and is worth `floor` elsewhere. A block's vectors are the
columns of one matrix, so that a sparse belief meets all of them in a few contiguous rows. The
matrix has one more row, of the vectors' ids. Ids grow with age, so a belief that has been valued
before needs only the last columns.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, routine, signed
from nonmarkov.planning.pomdp.beliefs import Dynamics
from nonmarkov.planning.pomdp.blocks import Blocks
from nonmarkov.planning.pomdp.storage import (
    Records,
    entry_point,
    flag,
    pasted,
    record,
    with_room,
)

SHELF = record(
    start=np.int64,
    states=np.int64,
    capacity=np.int64,
    count=np.int64,
    central=np.int64,  # the column that is best for the uniform belief
    central_sum=np.float64,
)
LABEL = record(block=np.int32, column=np.int32, action=np.int32, witness=np.int32, used=np.bool_)
"""What is known of a vector. `column` is -1 once it is dropped; `witness` is a node or -1."""
_TALLY = record(count=np.int64, alive=np.int64, filled=np.int64, need=np.int64, work=np.int64)
"""`need` is the room in the pool that widening any one full shelf would take."""

_TILE = 512
_MOST_SPARE = 10_000_000


class Vectors(NamedTuple):
    pool: Floats
    shelves: Records
    labels: Records
    tally: Records
    floor: float
    """Less than any policy is worth in any state."""
    scores: Floats
    draft: Floats

    @staticmethod
    def of(blocks: Blocks, first: Floats, actions: Ints, floor: float) -> "Vectors":
        """Starts every block with the vectors `first`, [vector, state]."""
        sizes = np.diff(blocks.offsets)
        shelves = np.zeros(len(sizes), dtype=SHELF)
        shelves["states"], shelves["central_sum"] = sizes, -np.inf
        vectors = Vectors(
            np.zeros(int((sizes + 1).sum()) * _wider(len(first))),
            shelves,
            np.zeros(len(sizes) * len(first), dtype=LABEL),
            np.zeros(1, dtype=_TALLY),
            floor,
            np.zeros(_TILE),
            np.zeros(sizes[0]),
        )
        _stock(vectors, blocks, first, actions)
        return vectors

    def with_room(self) -> "Vectors":
        """A copy in which `has_room` holds, without the gaps that growing shelves leave."""
        roomy = self._replace(labels=with_room(self.labels, self.tally[0].count, 1))
        if not (size := self.next_pool_size()):
            return roomy
        pool = np.zeros(size + min(size, _MOST_SPARE) + _TILE)
        roomy = roomy._replace(shelves=self.shelves.copy(), tally=self.tally.copy())  # for Ctrl-C
        _repack(roomy, pool)
        return roomy._replace(pool=pool)

    def next_pool_size(self) -> int:
        """How many values `with_room` would write to a new pool."""
        if self.tally[0].filled + self.tally[0].need <= len(self.pool):
            return 0
        count, capacity = self.shelves["count"], self.shelves["capacity"]
        widths = np.where(count == capacity, _wider(capacity), capacity)
        return int(((self.shelves["states"] + 1) * widths).sum())

    def matrix(self, block: int) -> tuple[Ints, Floats]:
        """The ids of a block's vectors, and a view of their values, [vector, place]."""
        shelf = self.shelves[block]
        rows = self.pool[shelf.start :][: (shelf.states + 1) * shelf.capacity]
        rows = rows.reshape(-1, shelf.capacity)[:, : shelf.count]
        return rows[-1].astype(np.int64), rows[:-1].T


@inlined
def has_room(vectors: Vectors) -> bool:
    """Whether one more vector fits."""
    tally = vectors.tally[0]
    return flag(
        (tally.filled + tally.need <= len(vectors.pool)) & (tally.count < len(vectors.labels))
    )


@inlined
def _wider(count: Any) -> Any:
    """An odd number of cache lines, or the rows of a column would evict each other."""
    return 8 * ((count * 3 // 16 + 1) | 1)


@pasted
def _row(vectors: Vectors, shelf: Any, place: int) -> Floats:
    return vectors.pool[shelf.start + place * shelf.capacity :]


@routine
def _move(vectors: Vectors, shelf: Any, capacity: int, pool: Floats) -> None:
    tally = vectors.tally[0]
    for place in range(shelf.states + 1):
        source, target = _row(vectors, shelf, place), pool[tally.filled + place * capacity :]
        for column in range(shelf.count):
            target[column] = source[column]
    shelf.start, shelf.capacity = tally.filled, capacity
    tally.filled += (shelf.states + 1) * capacity


@entry_point
def _repack(vectors: Vectors, pool: Floats) -> None:
    vectors.tally[0].filled = vectors.tally[0].need = 0
    for shelf in vectors.shelves:
        is_full = shelf.count == shelf.capacity
        _move(vectors, shelf, _wider(shelf.capacity) if is_full else shelf.capacity, pool)


@entry_point
def _stock(vectors: Vectors, blocks: Blocks, first: Floats, actions: Ints) -> None:
    for block in range(len(vectors.shelves)):
        shelf = vectors.shelves[block]
        _move(vectors, shelf, _wider(len(first)), vectors.pool)
        for vector in range(len(first)):
            for place in range(shelf.states):
                vectors.draft[place] = first[vector, blocks.members[blocks.offsets[block] + place]]
            add_draft(vectors, block, actions[vector], signed(-1))


@routine
def add_draft(vectors: Vectors, block: int, action: int, witness: int) -> None:
    shelf, tally = vectors.shelves[block], vectors.tally[0]
    if shelf.count == shelf.capacity:
        _move(vectors, shelf, _wider(shelf.capacity), vectors.pool)
    total = 0.0
    for place in range(shelf.states):
        _row(vectors, shelf, place)[shelf.count] = vectors.draft[place]
        total += vectors.draft[place]
    _row(vectors, shelf, shelf.states)[shelf.count] = tally.count
    if total > shelf.central_sum:
        shelf.central, shelf.central_sum = shelf.count, total
    label = vectors.labels[tally.count]
    label.block, label.column, label.action, label.witness = block, shelf.count, action, witness
    shelf.count += 1
    tally.count += 1
    tally.alive += 1
    if shelf.count == shelf.capacity:
        tally.need = max(tally.need, (shelf.states + 1) * _wider(shelf.capacity))


@routine
def tighten_lower(vectors: Vectors, block: int, belief: Records, slot: Any) -> None:
    """Sets `slot.lower` and `slot.vector` to the best, given those below `slot.vectors_seen`."""
    shelf, tally = vectors.shelves[block], vectors.tally[0]
    ids = _row(vectors, shelf, shelf.states)
    if slot.vectors_seen == 0 or vectors.labels[slot.vector].column < 0:
        first, slot.lower, slot.vector = 0, -np.inf, int(ids[0])
    else:
        first, last = vectors.labels[slot.vector].column + 1, shelf.count
        while first < last:
            middle = (first + last) // 2
            first, last = (middle + 1, last) if ids[middle] < slot.vectors_seen else (first, middle)
    slot.vectors_seen = tally.count
    tally.work += 20 + (len(belief) + 4) * (shelf.count - first + 7) // 8
    best = slot.lower
    for left in range(first, shelf.count, _TILE):
        scores = vectors.scores[: min(_TILE, shelf.count - left)]
        _score(vectors.pool[shelf.start + left :], shelf.capacity, belief, scores)
        for column in range(len(scores)):
            if scores[column] > best:
                best, slot.vector = scores[column], int(ids[left + column])
    slot.lower = best


@inlined
def _score(matrix: Floats, stride: int, belief: Records, scores: Floats) -> None:
    for column in range(len(scores)):
        scores[column] = 0.0
    whole = len(belief) // 4 * 4
    for i in range(0, whole, 4):  # four rows at once, to load and store each score less often
        a, b, c, d = belief[i], belief[i + 1], belief[i + 2], belief[i + 3]
        wa, wb, wc, wd = a.weight, b.weight, c.weight, d.weight
        ra, rb = matrix[a.place * stride :], matrix[b.place * stride :]
        rc, rd = matrix[c.place * stride :], matrix[d.place * stride :]
        for k in range(len(scores)):
            scores[k] += (wa * ra[k] + wb * rb[k]) + (wc * rc[k] + wd * rd[k])
    for entry in belief[whole:]:
        weight, row = entry.weight, matrix[entry.place * stride :]
        for k in range(len(scores)):
            scores[k] += weight * row[k]


@routine
def draft_backup(
    vectors: Vectors,
    dynamics: Dynamics,
    blocks: Blocks,
    block: int,
    action: int,
    follow: Ints,
    ahead: Floats,
) -> None:
    """Writes to `draft` the value of taking `action`, then following vector `follow[observation]`.

    Where that is -1, the central vector of the block that the observation leads to is followed.
    `ahead` is scratch, a NaN for each state.
    """
    members = blocks.members[blocks.offsets[block] : blocks.offsets[block + 1]]
    n_actions, work = dynamics.rewards.shape[1], 0
    for place in range(len(members)):
        state, total = members[place], 0.0
        row = state * n_actions + action
        for move in range(dynamics.move_offsets[row], dynamics.move_offsets[row + 1]):
            reached = dynamics.move_states[move]
            if np.isnan(ahead[reached]):
                ahead[reached] = _arrive(vectors, dynamics, blocks, block, action, reached, follow)
            total += dynamics.move_chances[move] * ahead[reached]
            work += 2
        value = dynamics.rewards[state, action] + dynamics.gamma * total
        vectors.draft[place] = value if dynamics.allowed[state, action] else vectors.floor
    for state in members:
        row = state * n_actions + action
        for move in range(dynamics.move_offsets[row], dynamics.move_offsets[row + 1]):
            ahead[dynamics.move_states[move]] = np.nan
    sights = len(dynamics.sight_chances) // dynamics.rewards.size
    vectors.tally[0].work += work + len(members) * (8 + 2 * sights)


@inlined
def _arrive(
    vectors: Vectors,
    dynamics: Dynamics,
    blocks: Blocks,
    origin: int,
    action: int,
    state: Any,
    follow: Ints,
) -> float:
    row, home, total = action * len(dynamics.rewards) + state, blocks.block_of[state], 0.0
    shelf, whole = vectors.shelves[home], vectors.shelves[0]
    values, wide = _row(vectors, shelf, blocks.place_of[state]), _row(vectors, whole, state)
    # From block 0 an observation may lead to several blocks, and the policy cannot know which.
    central = wide[whole.central] if origin == 0 else values[shelf.central]
    for sight in range(dynamics.sight_offsets[row], dynamics.sight_offsets[row + 1]):
        vector = follow[dynamics.sight_observations[sight]]
        if vector < 0:
            value = central
        elif vectors.labels[vector].block == home:
            value = values[vectors.labels[vector].column]
        elif vectors.labels[vector].block == 0:
            value = wide[vectors.labels[vector].column]
        else:
            value = vectors.floor
        total += dynamics.sight_chances[sight] * value
    return total


@routine
def drop_unused(vectors: Vectors) -> None:
    """Keeps the first vectors, the central ones and those marked `used`, and clears the marks."""
    for shelf in vectors.shelves:
        ids, kept = _row(vectors, shelf, shelf.states), 0
        vectors.labels[int(ids[shelf.central])].used = True
        for column in range(shelf.count):
            label = vectors.labels[int(ids[column])]
            label.column = kept if label.used or label.witness < 0 else -1
            kept += label.column >= 0
            label.used = False
        vectors.tally[0].work += 20 + shelf.count * (4 + shelf.states * (kept < shelf.count))
        if kept == shelf.count:
            continue
        shelf.central = vectors.labels[int(ids[shelf.central])].column
        for place in range(shelf.states + 1):  # the ids go last
            row = _row(vectors, shelf, place)
            for column in range(shelf.count):
                target = vectors.labels[int(ids[column])].column
                if target >= 0:
                    row[target] = row[column]
        vectors.tally[0].alive -= shelf.count - kept
        shelf.count = kept
