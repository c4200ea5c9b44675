"""The compiled steps: values backward through a controller, and probability forward.

`scratch` has an entry for each position, and is all zero between calls.
"""

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with
from nonmarkov.discovery.controllers.layout import Layout

_kernel = kernel_with(_nrt=False, no_cfunc_wrapper=True, fastmath={"reassoc", "contract"})


@inlined
def _size(layout: Layout, block: int) -> int:
    return int(layout.firsts[block + 1] - layout.firsts[block])


@inlined
def _add_seen(layout: Layout, sight: int, source: Floats, target: Floats) -> None:
    """Adds `source`, times the sight's chance at each place, to `target`."""
    first, stop = layout.sight_offsets[sight], layout.sight_offsets[sight + 1]
    chances, places = layout.sight_chances[first:stop], layout.sight_places[first:stop]
    if len(chances) == _size(layout, layout.sight_blocks[sight]):
        for place in range(len(chances)):
            target[place] += chances[place] * source[place]
    else:
        for i in range(len(chances)):
            target[places[i]] += chances[i] * source[places[i]]


@inlined
def _total_seen(layout: Layout, sight: int, source: Floats) -> float:
    first, stop = layout.sight_offsets[sight], layout.sight_offsets[sight + 1]
    chances, places, total = layout.sight_chances[first:stop], layout.sight_places[first:stop], 0.0
    if len(chances) == _size(layout, layout.sight_blocks[sight]):
        for place in range(len(chances)):
            total += chances[place] * source[place]
    else:
        for i in range(len(chances)):
            total += chances[i] * source[places[i]]
    return total


@inlined
def _first(layout: Layout, sight: int) -> int:
    return int(layout.firsts[layout.sight_blocks[sight]])


@inlined
def _predict(
    layout: Layout, block: int, action: int, belief: Floats, scale: float, scratch: Floats
) -> None:
    offsets = layout.move_offsets[action * len(scratch) + layout.firsts[block] :]
    for place in range(_size(layout, block)):
        if belief[place] != 0:
            weight = scale * belief[place]
            for move in range(offsets[place], offsets[place + 1]):
                scratch[layout.move_targets[move]] += weight * layout.move_chances[move]


@inlined
def _wipe(layout: Layout, block: int, action: int, scratch: Floats) -> None:
    wiped = -1
    for sight in layout.branches[block, action]:
        if sight < 0:
            break
        if layout.sight_blocks[sight] != wiped:
            wiped = layout.sight_blocks[sight]
            part = scratch[layout.firsts[wiped] : layout.firsts[wiped + 1]]
            for place in range(len(part)):
                part[place] = 0.0


@_kernel
def sweep_values(
    layout: Layout,
    blocks: Ints,
    actions: Ints,
    edges: Ints,
    pay: float,
    values: Floats,
    out: Floats,
    sweeps: int,
    scratch: Floats,
) -> None:
    """Backs up each node into `out`, the last first, with rewards times `pay`."""
    for _ in range(sweeps):
        for node in range(len(blocks) - 1, -1, -1):
            block, action = blocks[node], actions[node]
            for slot, sight in enumerate(layout.branches[block, action]):
                if sight < 0:
                    break
                _add_seen(
                    layout, sight, values[edges[node, slot]], scratch[_first(layout, sight) :]
                )
            offsets = layout.move_offsets[action * len(scratch) + layout.firsts[block] :]
            for place in range(_size(layout, block)):
                ahead = 0.0
                for move in range(offsets[place], offsets[place + 1]):
                    ahead += layout.move_chances[move] * scratch[layout.move_targets[move]]
                out[node, place] = pay * layout.rewards[block, action, place] + layout.gamma * ahead
            _wipe(layout, block, action, scratch)


@_kernel
def sweep_flows(
    layout: Layout,
    blocks: Ints,
    actions: Ints,
    weights: Floats,
    edges: Ints,
    source: Floats,
    keep: float,
    waiting: Floats,
    visits: Floats,
    sweeps: int,
    scratch: Floats,
) -> None:
    """Each node in turn passes on its `source`, and `keep` times what is `waiting` at it.

    It takes `actions[node, choice]` with `weights[node, choice]`, the discount included.
    """
    for _ in range(sweeps):
        for node in range(len(blocks)):
            block, here = blocks[node], visits[node]
            for place in range(_size(layout, block)):
                here[place] = source[node, place] + keep * waiting[node, place]
                waiting[node, place] = 0.0
            for choice, action in enumerate(actions[node]):
                if weights[node, choice] > 0:
                    _predict(layout, block, action, here, weights[node, choice], scratch)
                    for slot, sight in enumerate(layout.branches[block, action]):
                        if sight < 0:
                            break
                        target = waiting[edges[node, choice, slot]]
                        _add_seen(layout, sight, scratch[_first(layout, sight) :], target)
                    _wipe(layout, block, action, scratch)


@_kernel
def fill_chances(
    layout: Layout,
    blocks: Ints,
    beliefs: Floats,
    owners: Ints,
    actions: Ints,
    out: Floats,
    scratch: Floats,
) -> None:
    """`out[i, slot]` becomes the chance of that branch, after belief `owners[i]` and its action."""
    for i in range(len(owners)):
        block, action = blocks[owners[i]], actions[i]
        _predict(layout, block, action, beliefs[owners[i]], 1.0, scratch)
        for slot, sight in enumerate(layout.branches[block, action]):
            if sight < 0:
                break
            out[i, slot] = _total_seen(layout, sight, scratch[_first(layout, sight) :])
        _wipe(layout, block, action, scratch)


@_kernel
def fill_successors(
    layout: Layout,
    blocks: Ints,
    beliefs: Floats,
    owners: Ints,
    actions: Ints,
    slots: Ints,
    out: Floats,
    scratch: Floats,
) -> None:
    """Bayes' rule for each (owner, action, slot). Neighbours share the work that they can."""
    fresh = True
    for i in range(len(owners)):
        block, action = blocks[owners[i]], actions[i]
        if fresh:
            _predict(layout, block, action, beliefs[owners[i]], 1.0, scratch)
        sight, row = layout.branches[block, action, slots[i]], out[i]
        reached = scratch[_first(layout, sight) :]
        _add_seen(layout, sight, reached, row)
        scale = 1 / max(_total_seen(layout, sight, reached), 1e-300)
        for place in range(_size(layout, layout.sight_blocks[sight])):
            row[place] *= scale
        fresh = i + 1 == len(owners) or owners[i + 1] != owners[i] or actions[i + 1] != action
        if fresh:
            _wipe(layout, block, action, scratch)


@_kernel
def fill_defaults(
    layout: Layout, blocks: Ints, values: Floats, shelves: Ints, scores: Floats, best: Ints
) -> None:
    """The best node after each sight, given nothing else. `shelves` bounds each block's sights."""
    for node, block in enumerate(blocks):
        for sight in range(shelves[block], shelves[block + 1]):
            score = _total_seen(layout, sight, values[node])
            if best[sight] < 0 or score > scores[sight]:
                scores[sight], best[sight] = score, node


def scratch_for(layout: Layout) -> Floats:
    return np.zeros(len(layout.members))
