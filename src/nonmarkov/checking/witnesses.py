"""Puts a pair of histories into the user's own values and names."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.checking.result import Timeline, Witness
from nonmarkov.checking.spreads import Gap
from nonmarkov.processes.model import Model
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.states.maps import BoundMap
from nonmarkov.states.product import FIRST, Product


class Path(NamedTuple):
    """A history by indices."""

    first: int
    steps: Sequence[tuple[int, int, float]]  # action, symbol, reward


def path_to_pair(model: Model, pairs: Product, pair: int) -> Path:
    """A shortest history of an MDP that ends in the pair."""
    steps = []
    while pairs.parents[pair] != FIRST:
        outcome = int(pairs.outcomes[pair])
        row = int(np.searchsorted(model.offsets, outcome, side="right")) - 1
        paid = model.outcome_rewards
        reward = model.rewards.ravel()[row] if paid is None else paid[outcome]
        steps.append((row % model.n_actions, int(pairs.hidden[pair]), float(reward)))
        pair = int(pairs.parents[pair])
    return Path(int(pairs.hidden[pair]), steps[::-1])


def witness_of(
    state_map: BoundMap,
    states: Ints,
    paths: Callable[[int], Path],
    gap: Gap,
    lower: Floats,
    upper: Floats,
    error: float = 0.0,
) -> Witness:
    """`lower` and `upper` are [node, action], and bound Q* to within `error`."""
    actions, state = state_map.interface.actions, int(states[gap.low_node])
    one, other = (gap.low_node, gap.action), (gap.high_node, gap.action)

    def interval(at: tuple[int, int]) -> tuple[float, float]:
        return float(lower[at]) - error, float(upper[at]) + error

    return Witness(
        state_map.label(state),
        state_map.name(state),
        actions.value(gap.action),
        actions.name(gap.action),
        (_timeline(state_map, paths(gap.low_node)), _timeline(state_map, paths(gap.high_node))),
        (float(lower[one]), float(lower[other])),
        (interval(one), interval(other)),
    )


def _timeline(state_map: BoundMap, path: Path) -> Timeline:
    seen, done = state_map.interface.observations, state_map.interface.actions
    is_unobserved = path.first == UNOBSERVED
    words = ["start" if is_unobserved else f"start in {seen.name(path.first)}"]
    for action, symbol, reward in path.steps:
        paid = f", get {reward:g}" if state_map.reads_rewards else ""
        words.append(f"do {done.name(action)}, see {seen.name(symbol)}{paid}")
    return Timeline(
        (
            None if is_unobserved else seen.value(path.first),
            *(seen.value(symbol) for _, symbol, _ in path.steps),
        ),
        tuple(done.value(action) for action, _, _ in path.steps),
        tuple(reward for _, _, reward in path.steps if state_map.reads_rewards),
        "; ".join(words),
    )
