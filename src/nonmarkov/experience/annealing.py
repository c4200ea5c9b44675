"""Fits an automaton's table to rewards, by simulated annealing on its description length.

The cost is that of the rewards, given the mean for each node and context, plus that of those
means and of each edge that is not a loop. No result is claimed to be the best there is.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.scoring import centred
from nonmarkov.random_bits import SPAN, below, draw

NODES = 16
_MEAN_COST = 3.0
_EDGE_COST = 3.0
NOISE_FLOOR = 0.05
"""Added to the unexplained share, so that a few odd rewards buy no nodes."""
_COOLING = 0.02


class Traces(NamedTuple):
    """At each step, a letter moves the automaton, and then a reward is paid in a context."""

    keeps: Ints  # 0 at an episode's first step, else 1
    letters: Ints  # one past the alphabet if there is none
    contexts: Ints
    rewards: Floats  # with a mean square of 1
    cells: Floats  # [context * NODES + node, 2], for counts and sums
    weight: float  # how many of the rewards were in doubt


def loops(letters: int) -> Ints:
    """[node, letter]: a table that never moves. Its last letter stands for none."""
    return np.repeat(np.arange(NODES, dtype=np.uint32)[:, None], letters + 1, axis=1)


@kernel_with(_nrt=False)
def cost(traces: Traces, table: Ints, is_met: Ints) -> float:
    """Also marks the nodes that the traces meet."""
    cells, node = traces.cells, np.uint32(0)
    for step in range(len(traces.letters)):
        node = table[np.uint32(node * traces.keeps[step]), traces.letters[step]]
        cell = np.uint32(traces.contexts[step] * NODES + node)
        cells[cell, 0] += 1
        cells[cell, 1] += traces.rewards[step]
    for node_met in range(NODES):
        is_met[node_met] = node_met == 0
    steps, explained, total = len(traces.letters), 0.0, 0.0
    for place in range(len(cells)):
        if cells[place, 0]:
            explained += cells[place, 1] ** 2 / cells[place, 0]
            total += _MEAN_COST
            is_met[place % NODES] = 1
            cells[place, 0] = cells[place, 1] = 0
    for source in range(NODES):
        for letter in range(table.shape[1]):
            total += _EDGE_COST * (is_met[source] and table[source, letter] != source)
    return float(total + traces.weight / 2 * np.log(max(1 - explained / steps, 0) + NOISE_FLOOR))


@kernel_with(_nrt=False)
def _copy(source: Ints, target: Ints) -> None:
    for node in range(NODES):
        for letter in range(source.shape[1]):
            target[node, letter] = source[node, letter]


@kernel_with(_nrt=False)
def _pick(is_met: Ints, random: Ints) -> int:
    node = below(NODES, draw(random)[0])
    while not is_met[node]:
        node = below(NODES, draw(random)[0])
    return node


@kernel_with(_nrt=False)
def _mutate(table: Ints, is_met: Ints, random: Ints) -> None:
    letters = table.shape[1] - 1
    first, second = draw(random)
    kind, letter = below(20, first), below(letters, second)
    node, other, spare = _pick(is_met, random), _pick(is_met, random), 0
    while spare < NODES and is_met[spare]:
        spare += 1
    if kind < 4 and spare < NODES:  # The edge gets its own copy of a node, which then differs.
        copied = table[node, letter]
        for each in range(letters):
            table[spare, each] = spare if table[copied, each] == copied else table[copied, each]
        table[node, letter] = spare
        if kind < 2:
            table[spare, below(letters, draw(random)[0])] = other
    elif kind == 4:  # One node takes the place of another.
        for source in range(NODES):
            for each in range(letters):
                if table[source, each] == node:
                    table[source, each] = other
    elif kind == 5:  # The letter does the same everywhere.
        for source in range(NODES):
            table[source, letter] = source if first % 2 else other
    elif kind == 6:  # The start trades places with a node.
        for each in range(letters):
            table[0, each], table[node, each] = table[node, each], table[0, each]
        for source in range(NODES):
            for each in range(letters):
                to = table[source, each]
                table[source, each] = node if to == 0 else 0 if to == node else to
    elif kind == 7 and spare < NODES:  # The start is left for good, and one first move differs.
        for each in range(letters):
            table[spare, each] = table[0, each]
        for source in range(NODES):
            for each in range(letters):
                if table[source, each] == 0:
                    table[source, each] = spare
        table[0, letter] = other or spare
    else:
        table[node, letter] = other


@kernel_with(_nrt=False)
def _anneal(
    traces: Traces, tables: Ints, marks: Ints, random: Ints, heat: float, moves: int
) -> float:
    best, current, trial = tables[0], tables[1], tables[2]
    least = present = cost(traces, current, marks[0])
    for move in range(moves):
        _copy(current, trial)
        _mutate(trial, marks[0], random)
        tried = cost(traces, trial, marks[1])
        allowance = -heat * _COOLING ** (move / moves) * np.log((draw(random)[0] + 1) / SPAN)
        if tried <= present + allowance:
            present = tried
            _copy(trial, current)
            for node in range(NODES):
                marks[0, node] = marks[1, node]
            if present < least:
                least = present
                _copy(current, best)
    return least


def anneal(
    traces: Traces, table: Ints, random: Ints, heat: float, moves: int
) -> tuple[float, Ints]:
    """The cheapest table met on a walk from `table`, and its cost."""
    tables, marks = np.stack([table] * 3), np.zeros((2, NODES), dtype=np.int64)
    return _anneal(traces, tables, marks, random, heat, moves), tables[0]


def unexplained(traces: Traces, table: Ints) -> float:
    """The share of the rewards' variance that the nodes and contexts leave."""
    cells = traces.contexts * NODES + _nodes(traces, table)[1:]
    return float(np.mean(centred(traces.rewards, cells) ** 2))


def _nodes(traces: Traces, table: Ints) -> Ints:
    """At the start, and after each letter."""
    nodes = np.zeros(len(traces.letters) + 1, np.int64)
    _follow(traces, table, nodes)
    return nodes


@kernel_with(_nrt=False)
def _follow(traces: Traces, table: Ints, nodes: Ints) -> None:
    for step in range(len(traces.letters)):
        nodes[step + 1] = table[nodes[step] * traces.keeps[step], traces.letters[step]]


def merged(traces: Traces, table: Ints) -> Ints:
    """Merges two nodes, alone or with all that follow from them, while that lowers the cost."""
    is_met = np.zeros(NODES, dtype=np.int64)
    while True:
        present = cost(traces, table, is_met)
        edges = _nodes(traces, table)[:-1] * traces.keeps * table.shape[1] + traces.letters
        uses = np.bincount(edges, minlength=table.size).reshape(table.shape)
        options = []
        for one, other in combinations(np.flatnonzero(is_met).tolist(), 2):
            options += [_folded(table, uses, one, other), np.where(table == other, one, table)]
            options += [np.where(table == one, other, table)] if one else []
        costs = [cost(traces, option, is_met) for option in options]
        if min(costs, default=present) >= present:
            return table
        table = options[int(np.argmin(costs))]


def _folded(table: Ints, uses: Ints, one: int, other: int) -> Ints:
    """Makes two nodes one, and so the ends of their edges. An unused edge binds nothing."""
    table, uses, owners = table.copy(), uses.copy(), np.arange(NODES, dtype=table.dtype)
    pending = [(one, other)]
    while pending:
        kept, gone = sorted(owners[node] for node in pending.pop())
        if kept != gone:
            owners[owners == gone] = kept
            shared = (uses[kept] > 0) & (uses[gone] > 0)
            pending += set(zip(*table[[kept, gone]][:, shared].tolist(), strict=True))
            table[kept] = np.where(uses[gone] > uses[kept], table[gone], table[kept])
            uses[kept] += uses[gone]
    folded: Ints = owners[table]
    folded[:, -1] = np.arange(NODES)
    return folded


def trimmed(traces: Traces, table: Ints) -> list[list[int]]:
    """Without the nodes that no trace meets. An edge into one becomes a loop."""
    is_met = np.zeros(NODES, dtype=np.int64)
    cost(traces, table, is_met)
    edges = np.where(is_met[table], table, np.arange(NODES)[:, None])[is_met > 0, :-1]
    return (np.cumsum(is_met) - 1)[edges].tolist()  # type: ignore[no-any-return]
