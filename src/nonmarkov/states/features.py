"""Runs features of the history as a short program: one instruction for each feature."""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, struct
from nonmarkov.states.key_index import KeyIndex
from nonmarkov.states.stores import NONE as NONE
from nonmarkov.states.stores import follow, pile, recall, tally

SYMBOL, FIELD, ACTION, REWARD, CONSTANT, LAG, FIRST, LAST, COUNT, BINS = range(10)
EQUAL, UNEQUAL, LESS, AT_MOST, AND, OR, NOT, ADD, SUBTRACT, REMAINDER, MIN, MAX = range(10, 22)
STACK, QUEUE, TALLY, RECALL, TOTAL, AUTOMATON = range(22, 28)

# An instruction has an operation, two inputs and its first cell of memory; and three settings.
OPERATION, LEFT, RIGHT, CELL = range(4)

LONGEST_SHIFTED = 16
"""Short lags shift their cells, so equal histories have equal memories. Longer ones rotate."""


@inlined
def _holds(value: float) -> bool:
    return value != 0 and value != NONE


@inlined
def combine(operation: int, left: float, right: float) -> float:
    if operation == AND:
        return 1.0 * (_holds(left) and _holds(right))
    if operation == OR:
        return 1.0 * (_holds(left) or _holds(right))
    if operation == NOT:
        return 1.0 * (not _holds(left))
    if left == NONE or right == NONE:
        return 0.0 if operation <= AT_MOST else NONE
    if operation == EQUAL:
        return 1.0 * (left == right)
    if operation == UNEQUAL:
        return 1.0 * (left != right)
    if operation == LESS:
        return 1.0 * (left < right)
    if operation == AT_MOST:
        return 1.0 * (left <= right)
    if operation == ADD:
        return left + right
    if operation == SUBTRACT:
        return left - right
    if operation == REMAINDER:
        return left % right
    return min(left, right) if operation == MIN else max(left, right)


@inlined
def bin_of(value: float, bins: float, low: float, width: float) -> float:
    place = float(np.floor((value - low) * bins / width))
    return NONE if value == NONE else min(max(place, 0.0), bins - 1)


@inlined
def _delay(memory: Floats, lane: int, cell: int, length: int, value: float) -> float:
    if length <= LONGEST_SHIFTED:
        for at in range(cell, cell + length):
            memory[lane, at], value = value, memory[lane, at]
        return value
    turn = int(memory[lane, cell + length])
    memory[lane, cell + length] = turn + 1 if turn + 1 < length else 0
    memory[lane, cell + turn], value = value, memory[lane, cell + turn]
    return float(value)


@struct
class FeatureTracker(NamedTuple):
    program: Ints  # [instruction, 4]
    settings: Floats  # [instruction, 3]
    outputs: Ints
    blank: Floats
    values: Floats
    memory: Floats
    known: KeyIndex

    def begin(self, lane: int, symbol: int, fields: Floats) -> int:
        self.forget(lane)
        return self.advance(lane, -1, symbol, NONE, fields)

    def forget(self, lane: int) -> None:
        for cell in range(len(self.blank)):
            self.memory[lane, cell] = self.blank[cell]

    def advance(self, lane: int, action: int, symbol: int, reward: float, fields: Floats) -> int:
        self.compute(lane, action, symbol, reward, fields)
        for position in range(len(self.outputs)):
            self.known.probe[position] = self.values[self.outputs[position]]
        return self.known.number()

    def compute(self, lane: int, action: int, symbol: int, reward: float, fields: Floats) -> None:
        """Updates the memory, and leaves each instruction's result in `values`."""
        memory, settings = self.memory, self.settings
        for at in range(len(self.program)):
            operation, cell = self.program[at, OPERATION], self.program[at, CELL]
            left = self.values[self.program[at, LEFT]]
            right = self.values[self.program[at, RIGHT]]
            setting = settings[at, 0]
            if operation == SYMBOL:  # start
                value = NONE if symbol < 0 else symbol + setting
            elif operation == FIELD:  # start, field
                value = NONE if symbol < 0 else fields[lane, int(settings[at, 1])] + setting
            elif operation == ACTION:  # start, stride, size
                factor = action // int(settings[at, 1]) % int(settings[at, 2])
                value = NONE if action < 0 else factor + setting
            elif operation == REWARD:
                value = reward
            elif operation == CONSTANT:
                value = setting
            elif operation == LAG:
                value = _delay(memory, lane, cell, int(setting), left)
            elif operation in (FIRST, LAST):
                wanted = _holds(right) if operation == LAST else memory[lane, cell] == NONE
                if wanted and left != NONE:
                    memory[lane, cell] = left
                value = memory[lane, cell]
            elif operation == COUNT:  # modulus, ceiling
                value = min(memory[lane, cell] + _holds(left), settings[at, 1])
                memory[lane, cell] = value = 0.0 if value == setting else value
            elif operation == BINS:  # bins, low, width
                value = bin_of(left, setting, settings[at, 1], settings[at, 2])
            elif operation < STACK:
                value = combine(operation, left, right)
            else:  # size, a third input, a stride
                size, third = int(setting), self.values[int(settings[at, 1])]
                if operation <= QUEUE:
                    item = left if _holds(right) else NONE
                    value = pile(memory, lane, cell, size, item, _holds(third), operation == STACK)
                elif operation == TALLY:
                    value = tally(memory, lane, cell, size, left, right)
                elif operation == RECALL:
                    value = recall(memory, lane, cell, size, left, right, third)
                elif operation == TOTAL:
                    memory[lane, cell] = value = memory[lane, cell] + (left if left != NONE else 0)
                else:
                    value = follow(memory, lane, cell, size, left * settings[at, 2] + right)
            # NaN, which arithmetic on infinity can give, would be a new state each time.
            self.values[at] = value if value == value else NONE

    def spare(self) -> int:
        return self.known.spare()
