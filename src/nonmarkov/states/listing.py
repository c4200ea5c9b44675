"""Lists the states that a spec can have, before any is met."""

import math

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError
from nonmarkov.processes.spaces import Finite
from nonmarkov.states import features as op
from nonmarkov.states.maps import BoundMap, OpenMap

MOST_LISTED = 1_000_000
_UNBOUNDED = (0.0, math.inf)


def listed(state_map: BoundMap) -> BoundMap:
    """The map, knowing every combination of its features' values, "no value yet" among them."""
    tracker = state_map.tracker()
    if isinstance(state_map, OpenMap) and isinstance(tracker, op.FeatureTracker):
        spans: list[tuple[float, float]] = []
        for at in range(len(tracker.program)):
            spans.append(_span(state_map, tracker, at, spans))
        shown = [spans[at] for at in tracker.outputs]
        if math.prod(high - low + 2 for low, high in shown) <= MOST_LISTED:
            axes = [np.append(np.arange(low, high + 1), op.NONE) for low, high in shown]
            keys: Floats = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
            return state_map.knowing(keys.reshape(-1, len(axes)))
    raise InputError(
        f"the states of {state_map} cannot be listed, or are more than {MOST_LISTED:,}; pass a "
        "result's agent.state, which knows the states that were met, or give max_states"
    )


def _span(
    state_map: BoundMap, tracker: op.FeatureTracker, at: int, spans: list[tuple[float, float]]
) -> tuple[float, float]:
    """The least and greatest value of an instruction, if its values are whole numbers."""
    operation, left, right, cell = map(int, tracker.program[at])
    first, second, third = map(float, tracker.settings[at])
    if operation in (op.SYMBOL, op.FIELD):
        field = state_map.interface.observations.fields[int(second)]
        return (first, first + field.count - 1) if isinstance(field, Finite) else _UNBOUNDED
    if operation == op.ACTION:
        return first, first + third - 1
    if operation == op.CONSTANT and first.is_integer():
        return first, first
    if operation in (op.CONSTANT, op.REWARD, op.TALLY, op.TOTAL):
        return _UNBOUNDED
    if operation == op.COUNT:
        return 0, min(first - 1, second)
    if operation == op.BINS:
        return 0, first - 1
    if operation == op.RECALL:
        return spans[int(second)]
    if operation == op.AUTOMATON:
        ends = tracker.program[at + 1 :, op.CELL]
        return 0, float(tracker.blank[cell : ends[0] if len(ends) else None].max())
    if op.EQUAL <= operation <= op.NOT:
        return 0, 1
    (low, high), (other_low, other_high) = spans[left], spans[right]
    if operation == op.REMAINDER:
        return 0, other_high - 1
    if operation == op.MIN and math.isfinite(other_high):
        return min(low, other_low), min(high, other_high)
    if operation in (op.ADD, op.SUBTRACT, op.MIN, op.MAX) and math.isinf(high + other_high):
        return _UNBOUNDED
    if operation == op.ADD:
        return low + other_low, high + other_high
    if operation == op.SUBTRACT:
        return low - other_high, high - other_low
    if operation == op.MAX:
        return max(low, other_low), max(high, other_high)
    return low, high
