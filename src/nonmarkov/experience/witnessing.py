"""Two recorded histories that a state confuses."""

from typing import Any

import numpy as np

from nonmarkov.agents.playing import mean_and_interval
from nonmarkov.checking.result import Timeline, Witness
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.testing import Examination, Suspect
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.processes.spaces import Finite

_LONGEST_TIMELINE = 2_000


def witness_for(found: Examination, suspect: Suspect) -> Witness | None:
    """The first half of the data picks the two groups of histories, and the second values them."""
    replay, state_map = found.second, found.second.state_map
    _, examples, sizes = np.unique(suspect.cells, return_index=True, return_counts=True)
    is_usable = (sizes > 1) & (replay.left[examples] < state_map.size)
    examples, sizes = examples[is_usable], sizes[is_usable]
    pairs, strengths = replay.pairs[examples], suspect.guesses[examples] * np.sqrt(sizes)
    order = np.lexsort((strengths, pairs))
    _, firsts, counts = np.unique(pairs[order], return_index=True, return_counts=True)
    lows, highs = order[firsts], order[firsts + counts - 1]
    if not (gaps := strengths[highs] - strengths[lows]).any():
        return None
    sides = []
    for example in examples[[lows[gaps.argmax()], highs[gaps.argmax()]]]:
        steps = np.flatnonzero(suspect.cells == suspect.cells[example])
        shortest = int(steps[replay.batch.ages[steps].argmin()])
        sides.append((*mean_and_interval(found.targets[steps]), shortest))
    values, intervals, shown = zip(*sorted(sides), strict=True)
    state, action = int(replay.left[shown[0]]), int(replay.batch.actions[shown[0]])
    actions = state_map.interface.actions
    skipped = len(found.whole) - len(replay.batch)
    low, high = (_timeline(found.whole, skipped + step) for step in shown)
    return Witness(
        state_map.label(state),
        state_map.name(state),
        actions.value(action),
        actions.name(action),
        (low, high),
        values,
        intervals,
    )


def _timeline(batch: Batch, step: int) -> Timeline:
    """What came before the step: all of it, unless that is very long."""
    seen, done = batch.interface.observations, batch.interface.actions
    row, age = batch.place(step)
    rows = batch.rows.take(slice(row - min(age, _LONGEST_TIMELINE), row + 1))
    observations: list[Any] = []
    names = []
    for symbol, fields in zip(rows.symbols.tolist(), rows.fields.tolist(), strict=True):
        if symbol == UNOBSERVED:
            observations.append(None)
            names.append("")
        else:
            is_single = isinstance(seen, Finite)
            observations.append(seen.value(symbol) if is_single else seen.assemble(iter(fields)))
            names.append(seen.name(symbol) if is_single else str(observations[-1]))
    actions = rows.actions[1:].tolist()
    rewards = rows.rewards[1:].tolist() if batch.interface.shows_rewards else []
    words = [f"start in {names[0]}" if names[0] else "start"]
    if age > _LONGEST_TIMELINE:
        words = [f"after {age - _LONGEST_TIMELINE:,} steps, see {names[0]}"]
    for at, action in enumerate(actions):
        paid = f", get {rewards[at]:g}" if rewards and rewards[at] else ""
        words.append(f"do {done.name(action)}, see {names[at + 1]}{paid}")
    text = "; ".join(words)
    return Timeline(tuple(observations), tuple(map(done.value, actions)), tuple(rewards), text)
