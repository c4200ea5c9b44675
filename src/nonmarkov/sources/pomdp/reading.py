"""Reads a `.pomdp` file. The outcome is a checked `Model`, or an error with a place and a cause."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.model import Model
from nonmarkov.processes.tables import normalised
from nonmarkov.sources.pomdp.expanding import outcome_rewards, probability_table, row_means
from nonmarkov.sources.pomdp.parsing import Tables, parse
from nonmarkov.sources.pomdp.rules import NO_RULE, Rules
from nonmarkov.sources.pomdp.text import Text


def read_pomdp(path: str | os.PathLike[str], gamma: float | None = None) -> Model:
    """The model in a file of Cassandra's format. `gamma` replaces the file's discount."""
    text = Text.read(Path(path))
    header, tables = parse(text)
    discount = header.discount() if gamma is None else gamma
    gives_costs, start = header.gives_costs(), header.start(tables.states)
    n_actions, n_states = tables.actions.space.size, tables.states.space.size
    rows = np.arange(n_states * n_actions, dtype=np.int32)
    actions, states = rows % n_actions, rows // n_actions
    moves = _checked(text, tables, "T", actions, states, start)
    emissions = None
    if tables.observations is not None:
        emissions = _checked(text, tables, "O", rows // n_states, rows % n_states, start)
    widths = np.diff(moves.indptr)
    outcomes = (np.repeat(actions, widths), np.repeat(states, widths), moves.indices)
    rules = tables.rules["R"]
    paid = outcome_rewards(rules, outcomes, emissions, partial(_place, text, rules))
    if gives_costs:
        paid = 0.0 - paid
    expected = row_means(paid, moves.data, moves.indptr[:-1])
    try:
        return Model(
            states=tables.states.space,
            actions=tables.actions.space,
            observations=(tables.observations or tables.states).space,
            gamma=discount,
            name=text.path.name,
            hides_rewards=True,
            offsets=moves.indptr.astype(np.int64),
            successors=moves.indices.astype(np.int32, copy=False),
            probabilities=moves.data,
            ends=np.zeros(moves.nnz, dtype=np.bool_),
            rewards=expected.reshape(n_states, n_actions),
            outcome_rewards=None if (paid == np.repeat(expected, widths)).all() else paid,
            emissions=emissions,
            start=start,
        )
    except InputError as error:
        raise InputError(f"{text.path}: {error}") from None


def _checked(
    text: Text, tables: Tables, letter: str, actions: Ints, states: Ints, start: Floats
) -> Sparse:
    rules = tables.rules[letter]
    table = probability_table(rules, actions, states, start, partial(_place, text, rules))

    def place(row: int) -> str:
        action, state = int(actions[row]), int(states[row])
        cells = slice(table.indptr[row], table.indptr[row + 1])
        negative = table.indices[cells][table.data[cells] < 0][:1].tolist()
        cell = [np.array([index]) for index in (action, state, *negative)]
        rule = int(rules.winners(np.arange(len(rules.values)), cell)[0])
        return (
            f"{_place(text, rules, rule, state, *negative)}: {letter} for action "
            f"{tables.actions.space.name(action)}, {'state' if letter == 'T' else 'next state'} "
            f"{tables.states.space.name(state)}"
        )

    table.data = normalised(table.data, table.indptr, place)
    return table


def _place(text: Text, rules: Rules, rule: int, row: int = 0, column: int = 0) -> str:
    """The rule's line; within a row or a matrix, the line of that cell."""
    if rule == NO_RULE:
        return f"{text.place(len(text.content))} (the end)"
    position = rules.positions[rule]
    skip = (0, column, row * rules.shape[-1] + column)[rules.block_axes.get(position, 0)]
    return text.place(position, skip)
