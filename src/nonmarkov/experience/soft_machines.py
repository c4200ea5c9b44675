"""A first guess at an automaton: fits one that moves at random, by Baum-Welch, and rounds it.

Where rewards are rare, no single edge helps alone, and annealing is slow to start. Here all edges
move together.
"""

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.annealing import NODES, Traces, loops
from nonmarkov.progress import Deadline

_CLASSES = 4
_PRIOR = 1e-3
_STAYING, _LOOP_FAVOUR, _RANKING_ITERATIONS = 10.0, 0.03, 60
_OVERSHOOT = 1.5
"""Each update is taken this many times over, in logarithms, which saves most of the iterations."""


def rounded_guess(
    traces: Traces, letters: int, rng: np.random.Generator, iterations: int, deadline: Deadline
) -> Ints:
    moves = rng.dirichlet(np.ones(NODES), (letters + 1, NODES)) + np.eye(NODES) * rng.random() / 2
    table = loops(letters)
    table[:, :-1] = _fitted(traces, moves, 0.0, rng, iterations, deadline)[:-1].argmax(axis=2).T
    return table


def moving_letters(
    traces: Traces, letters: int, rng: np.random.Generator, deadline: Deadline
) -> Ints:
    """The letters, those that move the automaton most often first.

    The fit favours loops, so letters that mean nothing, as most cells of a grid, come last.
    """
    moves = rng.dirichlet(np.full(NODES, 0.5), (letters + 1, NODES)) + np.eye(NODES) * _STAYING
    uses = _fitted(traces, moves, _LOOP_FAVOUR, rng, _RANKING_ITERATIONS, deadline)[:-1]
    loop_uses = np.einsum("lnn->l", uses)
    return np.argsort((loop_uses + 1) / (uses.sum(axis=(1, 2)) + 1), kind="stable")


def _fitted(
    traces: Traces,
    moves: Floats,
    favour: float,
    rng: np.random.Generator,
    iterations: int,
    deadline: Deadline,
) -> Floats:
    """[letter, node, next]: how often each edge is taken."""
    values, classes = np.unique(traces.rewards, return_inverse=True)
    classes = classes * min(_CLASSES, len(values)) // len(values)
    outcomes = (traces.contexts * _CLASSES + classes).astype(np.uint32)
    moves[-1], uses = np.eye(NODES), moves
    pays = rng.uniform(1, 2, (int(traces.contexts.max()) + 1, _CLASSES, NODES)) ** 3
    pays *= np.bincount(outcomes, minlength=pays.size // NODES).reshape(-1, _CLASSES, 1) + _PRIOR
    beliefs, scratch = np.zeros((len(outcomes) + 1, NODES)), np.zeros((3, NODES))
    for _ in range(iterations):
        if deadline.passed:
            break
        moves /= moves.sum(axis=2, keepdims=True)
        pays /= pays.sum(axis=1, keepdims=True)
        moved, paid = np.zeros_like(moves), np.zeros_like(pays)
        counts = (moved, paid.reshape(-1, NODES))
        _count(traces, outcomes, moves, pays.reshape(-1, NODES), beliefs, scratch, counts)
        uses = moves * moved
        moves = moves * (moved * (1 + favour * np.eye(NODES))) ** _OVERSHOOT + 1e-300
        moves = moves / moves.sum(axis=2, keepdims=True) + _PRIOR / NODES / 100
        pays = paid + _PRIOR
    return uses


@kernel_with(_nrt=False, fastmath=True)
def _count(
    traces: Traces,
    outcomes: Ints,
    moves: Floats,
    pays: Floats,
    beliefs: Floats,
    scratch: Floats,
    counts: tuple[Floats, Floats],
) -> None:
    """Adds up how often each node paid each outcome, and each edge's uses over its chance."""
    moved, paid = counts
    start, later, weights = scratch[0], scratch[1], scratch[2]
    start[0] = 1
    for step in range(len(outcomes)):
        before, now = beliefs[step] if traces.keeps[step] else start, beliefs[step + 1]
        move, pay, total = moves[traces.letters[step]], pays[outcomes[step]], 0.0
        for to in range(NODES):
            now[to] = 0
        for node in range(NODES):
            for to in range(NODES):
                now[to] += before[node] * move[node, to]
        for to in range(NODES):
            now[to] *= pay[to]
            total += now[to]
        for to in range(NODES):
            now[to] /= total
    for step in range(len(outcomes) - 1, -1, -1):
        is_last = step + 1 == len(outcomes) or not traces.keeps[step + 1]
        before, letter = beliefs[step] if traces.keeps[step] else start, traces.letters[step]
        move, uses, total = moves[letter], moved[letter], 0.0
        for to in range(NODES):
            ahead = 1.0 if is_last else later[to]
            paid[outcomes[step], to] += beliefs[step + 1, to] * ahead
            weights[to] = pays[outcomes[step], to] * ahead
        for node in range(NODES):
            onward = 0.0
            for to in range(NODES):
                onward += move[node, to] * weights[to]
            later[node] = onward
            total += before[node] * onward
        for node in range(NODES):
            later[node] /= total
            share = before[node] / total
            for to in range(NODES):
                uses[node, to] += share * weights[to]
