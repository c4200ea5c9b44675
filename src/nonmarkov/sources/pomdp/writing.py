"""Writes a `Model` as a `.pomdp` file that gives every agent the same value."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.files import atomic_write
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite, Space
from nonmarkov.sources.pomdp.expanding import row_means

_RESERVED = frozenset(
    {"discount", "values", "states", "actions", "observations", "T", "O", "R", "uniform"}
    | {"identity", "reward", "cost", "start", "include", "exclude", "reset"}
)
_LINES_AT_ONCE = 2**16


class _Outcomes(NamedTuple):
    """One for each (row, successor), in order. The successor `n_states` is the end."""

    rows: Ints
    successors: Ints
    probabilities: Floats
    rewards: Floats


def write_pomdp(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes the file atomically. Outcomes that end the return lead to a new, last state."""
    if not model.allowed.all():
        raise InputError(
            f"{model.name} has an action mask, which a .pomdp file cannot hold. To allow every "
            "action, write dataclasses.replace(model, mask=None)."
        )
    if model.shows_start:
        raise InputError(f"{model.name} shows its first state, which a .pomdp file cannot hold")
    lines = _lines(model)
    with atomic_write(Path(path)) as file:
        while some := "".join(islice(lines, _LINES_AT_ONCE)):
            file.write(some.encode())


def _lines(model: Model) -> Iterator[str]:
    can_end = bool(model.ends.any())
    states = _words(model.states, "s", can_end)
    actions = _words(model.actions, "a")
    seen = [] if model.is_mdp else _words(model.observations, "o")
    yield f"discount: {_number(model.gamma)}\nvalues: reward\n"
    for subject, words in (("states", states), ("actions", actions), ("observations", seen)):
        if words:
            yield f"{subject}: {len(words) if words[0] == '0' else ' '.join(words)}\n"
    start = model.start.tolist() + [0.0] * can_end
    yield f"start: {' '.join(map(_number, start))}\n\n"

    def pair(row: int) -> str:
        return f"{actions[row % len(actions)]} : {states[row // len(actions)]}"

    outcomes = _merged(model)
    for row, successor, chance in _items(outcomes[:3]):
        yield f"T: {pair(row)} : {states[successor]} {_number(chance)}\n"
    if can_end:
        yield f"T: * : {states[-1]} : {states[-1]} 1.0\n"
    if model.emissions is not None:
        shown = sparse.coo_array(model.emissions)
        for row, symbol, chance in _items((shown.row, shown.col, shown.data)):
            action, state = divmod(row, model.n_states)
            yield f"O: {actions[action]} : {states[state]} : {seen[symbol]} {_number(chance)}\n"
        if can_end:
            yield f"O: * : {states[-1]} : {seen[0]} 1.0\n"
    any_observation = "" if model.is_mdp else " : *"
    expected = model.rewards.ravel()
    varies = np.zeros(len(expected), dtype=np.bool_)
    varies[outcomes.rows[outcomes.rewards != expected[outcomes.rows]]] = True
    constant = np.flatnonzero(~varies & (expected != 0))
    for row, reward in _items((constant, expected[constant])):
        yield f"R: {pair(row)} : *{any_observation} {_number(reward)}\n"
    own = varies[outcomes.rows] & (outcomes.rewards != 0)
    paying = (outcomes.rows[own], outcomes.successors[own], outcomes.rewards[own])
    for row, successor, reward in _items(paying):
        yield f"R: {pair(row)} : {states[successor]}{any_observation} {_number(reward)}\n"


def _items(columns: Sequence[Ints | Floats]) -> Iterator[tuple[Any, ...]]:
    for begin in range(0, len(columns[0]), _LINES_AT_ONCE):
        some = (column[begin : begin + _LINES_AT_ONCE].tolist() for column in columns)
        yield from zip(*some, strict=True)


def _merged(model: Model) -> _Outcomes:
    """The format has one reward for each successor, so repeats pay their mean."""
    rows = np.repeat(np.arange(model.rewards.size), np.diff(model.offsets))
    successors = np.where(model.ends, model.n_states, model.successors)
    paid = model.rewards.ravel()[rows] if model.outcome_rewards is None else model.outcome_rewards
    keys = rows * (model.n_states + 1) + successors
    order = np.argsort(keys, kind="stable")
    begins = np.flatnonzero(np.diff(keys[order], prepend=-1))
    chances = model.probabilities[order]
    totals = np.add.reduceat(chances, begins)
    shares = chances / np.repeat(totals, np.diff(begins, append=len(order)))
    first = order[begins]
    # A sum can round to just above 1, which other readers refuse.
    totals = np.minimum(totals, 1.0)
    return _Outcomes(rows[first], successors[first], totals, row_means(paid[order], shares, begins))


def _number(value: float) -> str:
    """The shortest decimal that reads back exactly, with no exponent for older readers."""
    text = repr(value)
    return np.format_float_positional(value, trim="0") if "e" in text else text


def _words(space: Space, initial: str, with_end: bool = False) -> list[str]:
    """Distinct words that the format allows. Names that it allows stay as they are."""
    if not isinstance(space, Finite) or space.names is None:
        return list(map(str, range(space.size + with_end)))
    words = [re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in space.names]
    words = [
        word if word[:1].isalpha() and word not in _RESERVED else f"{initial}_{word}"
        for word in words
    ]
    names = [*space.names, *[None] * with_end]
    words += ["end"] * with_end
    taken = {word for word, name in zip(words, names, strict=True) if word == name}
    for index, name in enumerate(names):
        if words[index] != name:
            while words[index] in taken:
                words[index] += f"_{index}"
            taken.add(words[index])
    return words
