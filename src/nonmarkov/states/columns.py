"""Runs a feature program over recorded steps, an instruction at a time.

A tracker goes a step at a time, as it must while acting. With the whole record at hand, each
instruction is one tight loop, which is many times faster. The values are the same.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with, signed
from nonmarkov.processes.process import Interface
from nonmarkov.states import features as op
from nonmarkov.states.features import NONE, bin_of, combine
from nonmarkov.states.spec_compiler import SpecCompiler
from nonmarkov.states.stores import follow, recall, tally

_FEATURES_A_PROGRAM = 160


class Moments(NamedTuple):
    """What a tracker is told at each step. An episode's steps are adjacent, from age 0."""

    ages: Ints
    actions: Ints
    symbols: Ints
    rewards: Floats
    fields: Floats  # [step, field]


def columns(
    features: Sequence[str], interface: Interface, moments: Moments
) -> Iterator[tuple[int, Floats]]:
    """Each feature's position and its value at every step, in no set order.

    The features must be valid specs of one field each.
    """
    # Alike features share instructions, and a lag needs what it delays.
    order = sorted(range(len(features)), key=lambda at: features[at].removeprefix("lag("))
    for first in range(0, len(order), _FEATURES_A_PROGRAM):
        part, positions = order[first : first + _FEATURES_A_PROGRAM], defaultdict(list)
        compiler, outputs = _compiled(tuple(features[at] for at in part), interface)
        for position, at in zip(part, outputs, strict=True):
            positions[at].append(position)
        for at, values in enumerate(_results(compiler, moments)):
            yield from ((position, values) for position in positions[at])


@lru_cache(maxsize=32)
def _compiled(features: tuple[str, ...], interface: Interface) -> tuple[SpecCompiler, list[int]]:
    """Also each feature's instruction. The rounds of a search ask for the same features."""
    compiler, tree = SpecCompiler(interface), ast.parse(", ".join(features), mode="eval")
    return compiler, [feature.at for feature in compiler.features(tree.body)]


def _results(compiler: SpecCompiler, moments: Moments) -> Iterator[Floats]:
    """Of each instruction in turn. Only those that a later one reads are kept."""
    program, blank = compiler.program, np.array(compiler.blank, np.float64)
    reads = [
        (left, right, int(settings[1]) if operation >= op.STACK else 0)
        for (operation, left, right, _), settings in zip(program, compiler.settings, strict=True)
    ]
    last_reader = {read: at for at, each in enumerate(reads) for read in (at, *each)}
    ends = [each[op.CELL] for each in program[1:]] + [len(blank)]
    live: dict[int, Floats] = {}
    for at, (operation, _, _, cell) in enumerate(program):
        settings = tuple(map(float, compiler.settings[at]))
        if operation <= op.CONSTANT:
            live[at] = _source(operation, settings, moments)
        else:
            inputs = (live[read] for read in reads[at])
            live[at] = _derived(operation, settings, blank[cell : ends[at]], moments.ages, *inputs)
        yield live[at]
        for read in {at, *reads[at]}:
            if last_reader[read] == at:
                del live[read]


def _source(operation: int, settings: tuple[float, ...], moments: Moments) -> Floats:
    start, place, size = settings[0], int(settings[1]), int(settings[2])
    if operation == op.CONSTANT:
        return np.full(len(moments.ages), start)
    if operation == op.REWARD:
        return np.where(moments.ages == 0, NONE, moments.rewards)
    if operation == op.ACTION:
        return np.where(moments.ages == 0, NONE, moments.actions // place % size + start)
    seen = moments.symbols if operation == op.SYMBOL else moments.fields[:, place]
    return np.where((moments.symbols < 0) | np.isnan(seen), NONE, seen + start)


def _derived(
    operation: int,
    settings: tuple[float, ...],
    blank: Floats,
    ages: Ints,
    left: Floats,
    right: Floats,
    third: Floats,
) -> Floats:
    out, (first, second, stride) = np.empty(len(ages)), settings
    if operation == op.LAG:
        _lag(int(first), ages, left, out)
    elif operation in (op.FIRST, op.LAST):
        _keep(operation == op.FIRST, ages, left, _flags(right) & (left != NONE), out)
    elif operation == op.COUNT:
        _count(int(blank[0]), first, second, ages, _flags(left), out)
    elif operation < op.STACK:
        _each(operation, (first, second, stride), left, right, out)
    elif operation <= op.QUEUE:
        pushes, items = _flags(right) & (left != NONE), np.empty(len(ages) + 1)
        _pile(int(operation == op.STACK), int(first), ages, left, pushes, _flags(third), items, out)
    else:
        memory = np.empty((1, len(blank)))
        _store(operation, int(first), stride, blank, memory, ages, left, right, third, out)
    return out


def _flags(values: Floats) -> Ints:
    """1 where a condition holds. Kernels reckon with these, as a branch on one is often missed."""
    flags: Ints = ((values != 0) & (values != NONE)).view(np.int8)
    return flags


@kernel_with(_nrt=False)
def _lag(steps: int, ages: Ints, left: Floats, out: Floats) -> None:
    for step in range(min(steps, len(out))):
        out[step] = NONE
    ages, out = ages[steps:], out[steps:]
    for step in range(len(out)):
        value = left[step]
        out[step] = value if ages[step] >= steps else NONE


@kernel_with(_nrt=False)
def _keep(is_first: bool, ages: Ints, left: Floats, wanted: Ints, out: Floats) -> None:
    back = 1
    for step in range(len(out)):
        back += 1
        if not (is_first and back <= ages[step]):
            back &= signed(wanted[step]) - 1
        out[step] = left[np.uint64(step - back)] if back <= ages[step] else NONE


@kernel_with(_nrt=False)
def _count(start: int, modulus: float, ceiling: float, ages: Ints, hits: Ints, out: Floats) -> None:
    count, wrap, most = 0, int(min(modulus, len(out) + 1)), int(min(ceiling, len(out)))
    for step in range(len(out)):
        count = min((count if ages[step] else start) + signed(hits[step]), most)
        count &= (count - wrap) >> 63
        out[step] = count


@kernel_with(_nrt=False)
def _each(
    operation: int, bins: tuple[float, float, float], left: Floats, right: Floats, out: Floats
) -> None:
    for step in range(len(out)):
        if operation == op.BINS:
            value = bin_of(left[step], *bins)
        else:
            value = combine(operation, left[step], right[step])
        out[step] = value if value == value else NONE


@kernel_with(_nrt=False)
def _pile(
    is_stack: int,
    depth: int,
    ages: Ints,
    left: Floats,
    pushes: Ints,
    pops: Ints,
    items: Floats,
    out: Floats,
) -> None:
    """The pile is the `length` items from `oldest` on. An empty one shows the first item, NONE."""
    items[0], oldest, length = NONE, 1, 0
    for step in range(len(out)):
        if not ages[step]:
            oldest, length = 1, 0
        popped = signed(pops[step]) & (-length >> 63)
        oldest, length = oldest + (popped & ~is_stack), length - popped
        items[np.uint64(oldest + length)] = left[step]
        length += signed(pushes[step])
        if length > depth:
            oldest, length = oldest + 1, depth
        out[step] = items[np.uint64((oldest + (length - 1) * is_stack) & (-length >> 63))]


@kernel_with(_nrt=False)
def _store(
    operation: int,
    size: int,
    stride: float,
    blank: Floats,
    memory: Floats,
    ages: Ints,
    left: Floats,
    right: Floats,
    third: Floats,
    out: Floats,
) -> None:
    for step in range(len(out)):
        if not ages[step]:
            for cell in range(len(blank)):
                memory[0, cell] = blank[cell]
        if operation == op.TALLY:
            value = tally(memory, 0, 0, size, left[step], right[step])
        elif operation == op.RECALL:
            value = recall(memory, 0, 0, size, left[step], right[step], third[step])
        elif operation == op.TOTAL:
            memory[0, 0] = value = memory[0, 0] + (left[step] if left[step] != NONE else 0)
        else:
            value = follow(memory, 0, 0, size, left[step] * stride + right[step])
        out[step] = value if value == value else NONE
