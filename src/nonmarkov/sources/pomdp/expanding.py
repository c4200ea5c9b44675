"""Turns rules into sparse tables. Only cells that some rule makes non-zero are ever visited."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.sources.pomdp.rules import ANY, IDENTITY, RESET, Rules

MOST_CELLS = 2 * 10**7
"""How many probabilities wildcards and shorthands may add to one table."""
MOST_REWARD_TERMS = 2 * 10**8
"""How many (transition, observation) pairs may be averaged over."""

_TERMS_AT_ONCE = 2**20


def ranges(begins: Ints, counts: Ints) -> Ints:
    """`range(begin, begin + count)` for each pair, end to end."""
    joined: Ints = np.repeat(begins - (np.cumsum(counts) - counts), counts)
    joined += np.arange(len(joined))
    return joined


def probability_table(
    rules: Rules, actions: Ints, states: Ints, start: Floats, place: Callable[[int], str]
) -> Sparse:
    """The rows of T or O for these actions and states, unchecked. `place` locates a rule."""
    columns = rules.keys[2]
    of_cells = np.flatnonzero(columns >= 0)
    backgrounds = rules.winners(np.flatnonzero(columns < 0), (actions, states))
    rows, cells = _support(rules, of_cells, backgrounds, (actions, states), start, place)
    background = backgrounds[rows]
    values = rules.values[background]
    values[(columns[background] == IDENTITY) & (cells != states[rows])] = 0
    is_reset = columns[background] == RESET
    values[is_reset] = start[cells[is_reset]]
    if of_cells.size:
        winners = rules.winners(of_cells, (actions[rows], states[rows], cells))
        values = np.where(winners > background, rules.values[winners], values)
    offsets = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(states)))])
    table = sparse.csr_array(
        (values, cells, offsets.astype(np.int32)), shape=(len(states), rules.shape[2])
    )
    table.eliminate_zeros()
    return table


def _support(
    rules: Rules,
    of_cells: Ints,
    backgrounds: Ints,
    pairs: tuple[Ints, Ints],
    start: Floats,
    place: Callable[[int], str],
) -> tuple[Ints, Ints]:
    """The row and column of each cell that may be non-zero, in order.

    A row's background is the last rule that covers all of it. Earlier rules do not matter.
    """
    columns, width, n_rules = rules.keys[2], rules.shape[2], len(rules.values)
    kinds = columns[backgrounds]
    starts = np.flatnonzero(start)
    # Each run gives some rows a slice of a list of columns: (rows, begins, counts, list).
    runs: list[tuple[Ints, Ints, Ints, Ints]] = []
    room = MOST_CELLS + n_rules

    def add(begins: Ints, counts: Ints, listed: Ints, causes: Ints) -> None:
        nonlocal room
        room -= int(counts.sum())
        if room < 0:
            raise InputError(
                f"{place(int(causes[counts.argmax()]))}: this entry takes the table past the "
                f"limit of {MOST_CELLS:,} probabilities that are not written out"
            )
        rows = np.flatnonzero(counts)
        runs.append((rows, begins[rows], counts[rows], listed))

    is_full = (kinds == ANY) & (rules.values[backgrounds] != 0)
    zeros = np.zeros(len(kinds), dtype=np.int64)
    add(zeros, is_full * width, np.arange(width), backgrounds)
    add(zeros, (kinds == RESET) * len(starts), starts, backgrounds)
    add(pairs[1], (kinds == IDENTITY) * 1, np.arange(width), backgrounds)
    for axes, group in rules.by_pattern(of_cells, 2):
        group = rules.last_of_each_key([*axes, 2], group)
        group = group[rules.values[group] != 0]
        if group.size:
            codes, wanted = rules.codes(axes, group, pairs)
            ranks = codes * n_rules + group
            order = np.argsort(ranks)
            ranks, group = ranks[order], group[order]
            begins = np.searchsorted(ranks, wanted * n_rules + backgrounds)
            ends = np.searchsorted(ranks, (wanted + 1) * n_rules)
            add(begins, (ends - begins) * ~is_full, columns[group], group[ends - 1])
    flat = np.concatenate(
        [
            np.repeat(rows * width, counts) + listed[ranges(begins, counts)]
            for rows, begins, counts, listed in runs
        ]
    )
    flat.sort(kind="stable")
    flat = flat[np.diff(flat, prepend=-1) != 0]
    return (flat // width).astype(np.int32), (flat % width).astype(np.int32)


def outcome_rewards(
    rules: Rules,
    outcomes: tuple[Ints, Ints, Ints],
    emissions: Sparse | None,
    place: Callable[[int], str],
) -> Floats:
    """The mean reward, over observations, of each (action, state, next state)."""
    names_observation = (rules.keys[3:] >= 0).any(axis=0)
    backgrounds = rules.winners(np.flatnonzero(~names_observation), outcomes)
    if emissions is None or not names_observation.any():
        return rules.values[backgrounds]
    specific = np.flatnonzero(names_observation)
    actions, states, successors = outcomes
    arrivals = actions.astype(np.int64) * rules.shape[1] + successors
    # Outcomes that no rule tells apart share one average.
    is_named = np.isin(states, rules.keys[1, specific])
    kinds = np.where(
        is_named, -1 - np.arange(len(states)), arrivals * len(rules.values) + backgrounds
    )
    _, examples, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    counts = np.diff(emissions.indptr)[arrivals[examples]]
    totals = np.cumsum(counts, dtype=np.int64)
    if totals[-1] > MOST_REWARD_TERMS:
        raise InputError(
            f"{place(int(specific[-1]))}: rewards that depend on the observation need "
            f"{totals[-1]:,} terms; the limit is {MOST_REWARD_TERMS:,}"
        )
    means = np.empty(len(examples))
    at_once = max(_TERMS_AT_ONCE, len(specific))
    cuts = np.searchsorted(totals, np.arange(0, totals[-1], at_once), side="right")
    for begin, end in pairwise(np.unique([*cuts, len(examples)])):
        some, widths = examples[begin:end], counts[begin:end]
        shown = ranges(emissions.indptr[arrivals[some]], widths)
        each = np.repeat(some, widths)
        cells = (actions[each], states[each], successors[each], emissions.indices[shown])
        paid = rules.values[np.maximum(rules.winners(specific, cells), backgrounds[each])]
        means[begin:end] = row_means(paid, emissions.data[shown], np.cumsum(widths) - widths)
    return means[kind_of]


def row_means(values: Floats, probabilities: Floats, begins: Ints) -> Floats:
    """Each row's expectation. It is exact where the row's values are all the same."""
    with np.errstate(over="ignore"):
        means = np.add.reduceat(values * probabilities, begins)
    least, most = np.minimum.reduceat(values, begins), np.maximum.reduceat(values, begins)
    clipped: Floats = np.clip(means, least, most)
    return clipped
