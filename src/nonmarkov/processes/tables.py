"""Checks a user's arrays and turns them into a `Model`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite

ROUNDING = 2e-3
"""How far from 1 a row may sum and still be normalised: 0.333 three times passes."""

MOST_PAIRS = 200_000_000
"""The limit on states times actions, and on observations."""
MOST_ENTRIES = 2**31 - 1
"""Of one table, dense or sparse. Kernels number them in 32 bits."""

Names = Sequence[str] | None


def normalised(probabilities: Floats, offsets: Ints, place: Callable[[int], str]) -> Floats:
    """Rows of probabilities, each scaled to sum to 1. `place(row)` names a faulty row."""
    if (invalid := np.flatnonzero(~(probabilities >= 0))).size:
        row = int(np.searchsorted(offsets, invalid[0], side="right")) - 1
        raise InputError(f"{place(row)}: {probabilities[invalid[0]]} is not a probability")
    widths = np.diff(offsets)
    if (empty := np.flatnonzero(widths == 0)).size:
        raise InputError(f"{place(int(empty[0]))}: no probabilities are given; they must sum to 1")
    with np.errstate(over="ignore"):
        sums = np.add.reduceat(probabilities, offsets[:-1])
    if (far := np.flatnonzero(abs(sums - 1) > ROUNDING)).size:
        raise InputError(f"{place(int(far[0]))}: probabilities sum to {sums[far[0]]:.6g}, not 1")
    scaled: Floats = probabilities / np.repeat(sums, widths)
    return scaled


def model_from_arrays(
    transitions: Any,
    rewards: Any,
    gamma: float,
    observations: Any,
    start: Any,
    terminal: Any,
    mask: Any,
    names: tuple[Names, Names, Names],
    name: str,
) -> Model:
    """See `Model.from_arrays`."""
    by_action = _matrices("transitions", "[action, state, next]", transitions)
    n_actions, n_states = len(by_action), by_action[0].shape[0]
    _require_shape("transitions", "[action, state, next]", by_action, (n_states, n_states))
    states = _labels("states", n_states, names[0])
    actions = _labels("actions", n_actions, names[1])

    def pair(row: int) -> str:
        return f"action {actions.name(row % n_actions)}, state {states.name(row // n_actions)}"

    is_terminal = _terminal(terminal, states)
    allowed = _mask(mask, states, n_actions, is_terminal)
    ignored = (is_terminal[:, None] | ~allowed).ravel()
    table = _stay_put(_by_pair(by_action), ignored, n_actions)
    offsets = table.indptr.astype(np.int64)
    probabilities = normalised(table.data, offsets, lambda row: f"transitions for {pair(row)}")
    table.data = probabilities
    expected, paid = _rewards(rewards, table, ignored, pair)
    emissions, seen = None, states
    if observations is not None:
        emissions, seen = _emissions(observations, states, actions, names[2])
    model = Model(
        states=states,
        actions=actions,
        observations=seen,
        gamma=gamma,
        name=name,
        offsets=offsets,
        successors=table.indices.astype(np.int32),
        probabilities=probabilities,
        ends=is_terminal[table.indices],
        rewards=expected,
        outcome_rewards=paid,
        emissions=emissions,
        start=_start(start, n_states),
        mask=None if allowed.all() else allowed,
    )
    if model.mask is not None and not model.is_mdp:
        _require_visible_mask(model)
    return model


def model_from_matrix(
    transitions: Sparse, rewards: Floats, allowed: Bools, start: Floats, gamma: float, name: str
) -> Model:
    """An MDP from trusted tables in the form of `Model.transitions`: what a row lacks ends."""
    n_states, n_actions = rewards.shape
    lacking = 1 - transitions.sum(axis=1)
    lacking[lacking < 1e-12] = 0
    table = sparse.hstack([transitions, sparse.csr_array(lacking[:, None])], format="csr")
    table.eliminate_zeros()
    offsets, ends = table.indptr.astype(np.int64), table.indices == n_states
    return Model(
        states=Finite(n_states),
        observations=Finite(n_states),
        actions=Finite(n_actions),
        gamma=gamma,
        name=name,
        offsets=offsets,
        successors=np.where(ends, 0, table.indices).astype(np.int32),
        probabilities=normalised(table.data, offsets, lambda row: f"{name}, row {row}"),
        ends=ends,
        rewards=np.where(allowed, rewards, 0.0),
        start=start,
        mask=None if allowed.all() else np.ascontiguousarray(allowed),
    )


def _require_at_most(what: str, count: int, most: int) -> None:
    if count > most:
        raise InputError(f"{what} is {count:,}; the limit is {most:,}")


def _stored(values: Any) -> int:
    """How many numbers a dense copy would hold, judged by the first item of each list."""
    count = 1
    for _ in range(3):
        if isinstance(values, list | tuple | range) and len(values):
            count, values = count * len(values), values[0]
    return count * math.prod(getattr(values, "shape", ()))


def _numbers(what: str, values: Any) -> Floats:
    _require_at_most(f"the size of {what}", _stored(values), MOST_ENTRIES)
    try:
        return np.array(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None


def _is_sparse_list(values: Any) -> bool:
    return isinstance(values, list | tuple) and any(map(sparse.issparse, values))


def _matrices(what: str, axes: str, values: Any) -> list[Sparse]:
    if sparse.issparse(values):
        raise InputError(f"{what} must be {axes}: give a list with one matrix for each action")
    if _is_sparse_list(values):
        matrices = [item if sparse.issparse(item) else _numbers(what, item) for item in values]
    else:
        matrices = list(np.atleast_1d(_numbers(what, values)))
    if not matrices or any(matrix.ndim != 2 or 0 in matrix.shape for matrix in matrices):
        raise InputError(f"{what} must have three axes, {axes}, and none may be empty")
    rows, columns = map(max, zip(*(matrix.shape for matrix in matrices), strict=True))
    _require_at_most(f"in {what}, states times actions", rows * len(matrices), MOST_PAIRS)
    _require_at_most(f"in {what}, the last axis's length", columns, MOST_PAIRS)
    _require_at_most(f"the size of {what}", sum(matrix.size for matrix in matrices), MOST_ENTRIES)
    return [_compressed(f"{what} for action {at}", matrix) for at, matrix in enumerate(matrices)]


def _compressed(what: str, matrix: Any) -> Sparse:
    """SciPy builds a compressed matrix from any indices, and then reads wherever they point."""
    if hasattr(matrix, "check_format"):
        try:
            type(matrix)(matrix).check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"{what} is not a sound sparse matrix: {error}") from None
    return sparse.csr_array(matrix, dtype=np.float64)


def _require_shape(what: str, axes: str, matrices: list[Sparse], shape: tuple[int, int]) -> None:
    for action, matrix in enumerate(matrices):
        if matrix.shape != shape:
            raise InputError(
                f"{what} must be {axes}, so action {action} needs the shape {shape}, "
                f"not {matrix.shape}"
            )


def _labels(what: str, count: int, names: Names) -> Finite:
    if names is not None and len(names) != count:
        raise InputError(f"there are {count} {what}, but {len(names)} names for them")
    return Finite.of(what, count if names is None else names)


def _stacked(matrices: list[Sparse]) -> Sparse:
    table = sparse.vstack(matrices, format="csr")
    table.sum_duplicates()
    table.eliminate_zeros()
    return table


def _by_pair(by_action: list[Sparse]) -> Sparse:
    table = _stacked(by_action)
    return table[np.arange(table.shape[0]).reshape(len(by_action), -1).T.ravel()]


def _stay_put(table: Sparse, rows: Bools, n_actions: int) -> Sparse:
    """Replaces the marked rows by self-loops."""
    if not rows.any():
        return table
    table.data[np.repeat(rows, np.diff(table.indptr))] = 0
    marked = np.flatnonzero(rows)
    loops = (np.ones(len(marked)), (marked, marked // n_actions))
    return table + sparse.csr_array(loops, shape=table.shape)


def _terminal(terminal: Any, states: Finite) -> Bools:
    flags = np.zeros(states.size, dtype=np.bool_)
    given = np.ravel([] if terminal is None else terminal)
    if given.dtype == np.bool_:
        if given.shape != flags.shape:
            raise InputError(f"terminal needs {states.size} booleans, not {len(given)}")
        return given.copy()
    try:
        flags[[states.index(state) for state in given.tolist()]] = True
    except InputError as error:
        raise InputError(f"terminal state {error}") from None
    return flags


def _mask(mask: Any, states: Finite, n_actions: int, is_terminal: Bools) -> Bools:
    shape = (states.size, n_actions)
    if mask is None:
        return np.ones(shape, dtype=np.bool_)
    numbers = _numbers("mask", mask)
    if numbers.shape != shape or not np.isin(numbers, (0, 1)).all():
        raise InputError(f"mask must be booleans, [state, action], with the shape {shape}")
    allowed: Bools = np.ascontiguousarray(numbers == 1)
    allowed[is_terminal] = True
    if (stuck := np.flatnonzero(~allowed.any(axis=1))).size:
        raise InputError(f"mask allows no action in state {states.name(int(stuck[0]))}")
    return allowed


def _rewards(
    rewards: Any, table: Sparse, ignored: Bools, pair: Callable[[int], str]
) -> tuple[Floats, Floats | None]:
    """The expected reward of each pair, and of each outcome if the user gave those."""
    n_states = table.shape[1]
    shape = (n_states, table.shape[0] // n_states)
    paid = None
    if not _is_sparse_list(rewards):
        rewards = _numbers("rewards", rewards)
    if _is_sparse_list(rewards) or rewards.shape == (shape[1], n_states, n_states):
        by_action = _matrices("rewards", "[action, state, next]", rewards)
        if len(by_action) != shape[1]:
            raise InputError(f"rewards has {len(by_action)} matrices for {shape[1]} actions")
        _require_shape("rewards", "[action, state, next]", by_action, (n_states, n_states))
        rows = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
        paid = np.where(ignored[rows], 0.0, _by_pair(by_action)[rows, table.indices])
        with np.errstate(invalid="ignore", over="ignore"):
            expected = np.add.reduceat(paid * table.data, table.indptr[:-1])
    elif rewards.shape == shape:
        expected = np.where(ignored, 0.0, rewards.ravel())
    else:
        raise InputError(
            f"rewards must be [state, action] with the shape {shape}, not {rewards.shape}"
        )
    if (invalid := np.flatnonzero(~np.isfinite(expected))).size:
        raise InputError(
            f"the reward for {pair(int(invalid[0]))} is {expected[invalid[0]]}; it must be finite"
        )
    return expected.reshape(shape), paid


def _emissions(
    observations: Any, states: Finite, actions: Finite, names: Names
) -> tuple[Sparse, Finite]:
    axes = "[action, next, observation]"
    by_action = _matrices("observations", axes, observations)
    if len(by_action) != actions.size:
        raise InputError(
            f"observations must be {axes} with {actions.size} actions, not {len(by_action)}"
        )
    seen = _labels("observations", by_action[0].shape[1], names)
    _require_shape("observations", axes, by_action, (states.size, seen.size))
    table = _stacked(by_action)

    def place(row: int) -> str:
        action, state = divmod(row, states.size)
        return f"observations for action {actions.name(action)}, next state {states.name(state)}"

    table.data = normalised(table.data, table.indptr, place)
    return table, seen


def _start(start: Any, n_states: int) -> Floats:
    if start is None:
        return np.full(n_states, 1 / n_states)
    chances = _numbers("start", start)
    if chances.shape != (n_states,):
        raise InputError(f"start needs a probability for each of the {n_states} states")
    return normalised(chances, np.array([0, n_states]), lambda row: "start")


def _require_visible_mask(model: Model) -> None:
    """A mask that differs between look-alike states would be a second, unmodelled observation."""
    assert model.emissions is not None
    entered = model.transitions.tocoo()
    arrivals = np.unique(entered.row % model.n_actions * model.n_states + entered.col)
    shown = model.emissions[arrivals].tocoo()
    first = np.flatnonzero(model.start)
    states = np.concatenate([arrivals[shown.row] % model.n_states, first])
    symbols = np.concatenate([shown.col, np.full(len(first), model.n_observations)])
    example = np.zeros(model.n_observations + 1, dtype=np.int64)
    example[symbols] = states
    kinds = np.unique(model.allowed, axis=0, return_inverse=True)[1].ravel()
    if (clash := np.flatnonzero(kinds[states] != kinds[example[symbols]])).size:
        one, other = states[clash[0]], example[symbols[clash[0]]]
        raise InputError(
            f"states {model.states.name(one)} and {model.states.name(other)} can look the same "
            "but have different masks; in a POMDP the observation must reveal the mask"
        )
