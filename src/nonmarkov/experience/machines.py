"""Learns an automaton where no feature explains the rewards, as with a reward machine.

It tries each small field, the action, and pairs of these as what the automaton reads. A field
is read as it is seen, or once it has been acted on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

import numpy as np

from nonmarkov.arrays import Bools, Ints
from nonmarkov.experience.annealing import (
    NODES,
    Traces,
    anneal,
    loops,
    merged,
    trimmed,
    unexplained,
)
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import Source, finite_sources
from nonmarkov.experience.samples import shuffled, unusual_rewards
from nonmarkov.experience.scoring import centred, refine
from nonmarkov.experience.soft_machines import moving_letters, rounded_guess
from nonmarkov.progress import Deadline

_MOST_LETTERS = 128
_HEEDED_LETTERS = (4, 7)
_MOST_ALPHABETS = 11
_MOST_NARROWED = 2
_NARROWING_STEPS = 30_000
_FEWEST_EVENTS, _ENOUGH_EVENTS = 30, 500
_EVENTS_AN_EPISODE = 5
_FEWEST_STEPS, _SAMPLE_STEPS, _MOST_STEPS = 3_000, 16_000, 40_000
_TRIAL_WORK = (3_000_000, 6_000_000, 12_000_000)
_FINALISTS = 3
_WALK_WORK = 50_000_000
_TURNS = (
    (0, False),
    (0, True),
    (1, False),
    (2, False),
    (1, True),
    (0, False),
    (0, True),
    (0, False),
)
"""Which of the best fits to work on, and whether from a fresh guess."""
_GUESS_WORK, _GUESS_ITERATIONS = 7_000_000, 500
_HEATS, _SETTLING_HEAT = (0.008, 0.02, 0.003), 0.001
"""In the cost's units, for each reward in doubt."""
_LEAST_GAIN = 0.02
_CLOSE = 0.03
"""A table that leaves this share of the rewards' variance needs only settling."""


@dataclass(eq=False)
class _Reading:
    """What an automaton would read at each step of a batch, and what else sways the reward."""

    batch: Batch
    inputs: tuple[Source, ...]
    letters: Ints
    contexts: Ints
    is_event: Bools
    is_open: Bools
    """Whether the context leaves the reward in doubt."""
    heeded: Ints
    """The letters that may move it."""

    @property
    def size(self) -> int:
        return size_of(self.inputs)

    @property
    def is_large(self) -> bool:
        return (is_seen(self.inputs) or len(self.inputs) == 1) and self.size > max(_HEEDED_LETTERS)

    def traces(self, rows: Bools, weight: float | None = None) -> Traces:
        batch, ranks = self.batch, np.full(self.size + 1, len(self.heeded), np.uint32)
        ranks[self.heeded] = range(len(self.heeded))
        rewards = batch.rewards[rows] - batch.rewards[rows].mean()
        return Traces(
            (np.diff(batch.episodes[rows], prepend=-1) == 0).astype(np.uint32),
            ranks[self.letters[rows]],
            self.contexts[rows].astype(np.uint32),
            rewards / (rewards.std() or 1.0),
            np.zeros((NODES * (int(self.contexts.max()) + 1), 2)),
            float(weight or max(self.is_open[rows].sum(), 1)),
        )

    @property
    def matters(self) -> Bools:
        return self.is_open | np.isin(self.letters, self.heeded)

    def whole(self) -> "_Reading":
        return replace(self, heeded=np.arange(self.size))

    def narrowed(self, rng: np.random.Generator, deadline: Deadline) -> list["_Reading"]:
        """Readings that heed few letters. They have fewer edges to guess, and shorter traces."""
        episodes = self.batch.episodes
        rows = (np.bincount(episodes, self.is_open) > 0)[episodes]
        rows &= (np.cumsum(rows) <= _NARROWING_STEPS) & (
            np.cumsum(self.is_event) <= 2 * _ENOUGH_EVENTS
        )
        order = moving_letters(self.traces(rows), self.size, rng, deadline)
        return [replace(self, heeded=np.sort(order[:count])) for count in _HEEDED_LETTERS]

    def widened(self, table: Ints) -> Ints:
        """Every other letter gets loops."""
        wide = loops(self.size)
        wide[:, self.heeded] = table[:, :-1]
        return wide


class _Fit:
    """The best table so far for one reading. `rank` is its cost on steps that all fits share."""

    def __init__(self, reading: _Reading, shared: Bools, weight: float, random: Ints) -> None:
        self.reading, self._random = reading, random
        self.traces = reading.traces(_early_steps(reading.batch, reading.is_event, reading.matters))
        self._shared = reading.whole().traces(shared, weight)
        self.cost, self.table = math.inf, loops(len(reading.heeded))
        self.walk(self.table, 0, 0)

    def walk(self, start: Ints, heat: float, work: int) -> None:
        reached, table = _walk(self.traces, start, self._random, heat, work)
        if reached < self.cost:
            self.cost, self.table = reached, table
            self.rank = _walk(self._shared, self.reading.widened(table), self._random, 0, 0)[0]

    @property
    def is_close(self) -> bool:
        return unexplained(self.traces, self.table) < _CLOSE


def _walk(traces: Traces, start: Ints, random: Ints, heat: float, work: int) -> tuple[float, Ints]:
    moves = work // (len(traces.letters) + len(traces.cells) + start.size)
    return anneal(traces, start, random, heat * traces.weight, moves)


def automaton_for(
    batch: Batch,
    random: Ints,
    deadline: Deadline,
    earlier: dict[tuple[Source, ...], Ints],
    insists: bool = False,
) -> str | None:
    """A feature such as `automaton(obs, [[0, 1], [1, 0]])`, if one tells much about rewards.

    It goes on from the tables in `earlier`, and leaves its own there. Unless it `insists`, it
    gives up when short trials find nothing.
    """
    rng = np.random.default_rng(int(random[0]))
    batch = shuffled(batch, rng)
    is_event = unusual_rewards(batch)
    if is_event.sum() < _FEWEST_EVENTS:
        return None
    shared = _early_steps(batch, is_event, np.ones(len(batch), np.bool_))
    readings = list(_readings(batch, is_event, int(shared.sum())))
    if not readings or not (weight := min(int(each.is_open[shared].sum()) for each in readings)):
        return None
    fits = [_Fit(reading, shared, weight, random) for reading in readings]
    plainest = min(fits, key=lambda fit: fit.rank)
    forgetful, contexts = plainest.rank, plainest.reading.contexts
    large = [each for each in readings if each.contexts is contexts and each.is_large]
    for reading in large:
        if (table := earlier.get(reading.inputs)) is not None:
            moving = np.flatnonzero((table != loops(reading.size)).any(axis=0))
            fits.append(_Fit(replace(reading, heeded=moving), shared, weight, random))
    large.sort(key=lambda reading: -reading.size)
    for reading in large[: 0 if deadline.passed else _MOST_NARROWED]:
        fits += [_Fit(each, shared, weight, random) for each in reading.narrowed(rng, deadline)]
    for fit in fits:
        if (table := earlier.get(fit.reading.inputs)) is not None:
            fit.walk(table[:, [*fit.reading.heeded, -1]], 0, 0)
    for work in _TRIAL_WORK:  # The better half goes on, with more work.
        for fit in fits:
            fit.walk(fit.table, _HEATS[0], 0 if deadline.passed else work)
        fits = sorted(fits, key=lambda fit: fit.rank)[: max(len(fits) // 2, _FINALISTS)]
    bar = forgetful - _LEAST_GAIN * weight
    if fits[0].rank > bar and not insists:
        return None
    for turn, (place, is_fresh) in enumerate(_TURNS):
        fits.sort(key=lambda fit: fit.rank)
        if deadline.passed or fits[0].is_close:
            break
        fit = fits[min(place, len(fits) - 1)]
        if is_fresh:
            rounds = min(_GUESS_WORK // len(fit.traces.letters), _GUESS_ITERATIONS)
            guess = rounded_guess(fit.traces, len(fit.reading.heeded), rng, rounds, deadline)
            fit.walk(guess, _SETTLING_HEAT, _WALK_WORK)
        else:
            fit.walk(merged(fit.traces, fit.table), _HEATS[turn % len(_HEATS)], _WALK_WORK)
    best = min(fits, key=lambda fit: fit.rank)
    if best.rank > bar:
        return None
    earlier[best.reading.inputs], nodes = _settled(best, random)
    return automaton_text(best.reading.inputs, nodes) if len(nodes) > 1 else None


def automaton_text(inputs: tuple[Source, ...], table: list[list[int]]) -> str:
    return f"automaton({', '.join(source.text for source in inputs)}, {table})"


def is_seen(inputs: tuple[Source, ...]) -> bool:
    """Whether they are fields of the last observation."""
    return all(source.text.startswith("obs") for source in inputs)


def size_of(inputs: tuple[Source, ...]) -> int:
    """How many letters they make."""
    return math.prod(len(source.values) for source in inputs)


def _settled(fit: _Fit, random: Ints) -> tuple[Ints, list[list[int]]]:
    """The sample leaves rare edges open. More steps, late ones too, settle them."""
    fit.walk(merged(fit.traces, fit.table), _SETTLING_HEAT, _WALK_WORK // 2)
    reading = fit.reading
    traces = reading.traces(reading.matters & (np.cumsum(reading.matters) <= _MOST_STEPS))
    table = _walk(traces, merged(traces, fit.table), random, 0, 2 * _WALK_WORK)[1]
    table = reading.widened(merged(traces, table))
    return table, trimmed(reading.whole().traces(reading.matters), table)


def _early_steps(batch: Batch, is_event: Bools, among: Bools) -> Bools:
    """The openings of some episodes. There, one wrong edge has not yet spoilt the rest."""
    by_age = np.cumsum(np.bincount(batch.ages, is_event))
    early = among & (batch.ages <= np.searchsorted(by_age, _EVENTS_AN_EPISODE * len(batch.starts)))
    steps, events = np.cumsum(early), np.cumsum(early & is_event)
    is_needed = (steps <= _FEWEST_STEPS) | (events <= _ENOUGH_EVENTS)
    return early & is_needed & (steps <= _SAMPLE_STEPS)


def _readings(batch: Batch, is_event: Bools, steps: int) -> Iterator[_Reading]:
    options = []
    for contexts in contexts_of(batch, steps):
        is_open = (np.bincount(contexts, centred(batch.rewards, contexts) != 0) > 0)[contexts]
        # Contexts that always pay the same need not be told apart.
        kinds = np.unique(batch.rewards * ~is_open, return_inverse=True)[1]
        options.append((refine(kinds, (contexts + 1) * is_open), is_open))
    for (inputs, letters), (contexts, is_open) in product(alphabets(batch, _MOST_LETTERS), options):
        yield _Reading(batch, inputs, letters, contexts, is_event, is_open, letters[:0]).whole()


def alphabets(batch: Batch, most: int) -> Iterator[tuple[tuple[Source, ...], Ints]]:
    seen = finite_sources(batch.interface.observations, "obs")
    done = finite_sources(batch.interface.actions, "action")
    acted_on = [replace(source, text=f"lag({source.text}, 1)") for source in seen]
    options = [
        *((source,) for source in done + seen + acted_on),
        *combinations(seen, 2),
        *product(done, acted_on + seen),
    ]
    small = (each for each in options if size_of(each) <= most)
    for inputs in islice(small, _MOST_ALPHABETS):
        letters, is_missing = np.zeros(len(batch), np.int64), np.zeros(len(batch), np.bool_)
        for source in inputs:
            values = batch.values(source.text)
            is_missing |= np.isinf(values)
            places = np.where(is_missing, 0, values - source.values.start).astype(np.int64)
            letters = letters * len(source.values) + places
        letters[is_missing] = size_of(inputs)
        yield inputs, letters


def contexts_of(batch: Batch, steps: int) -> list[Ints]:
    """What else a reward may depend on: the action, and what was seen before and after it."""
    before, after = batch.rows.symbols[batch.before] + 1, batch.rows.symbols[batch.before + 1]
    acting, arriving = refine(batch.actions, before), refine(np.zeros_like(after), after)
    options = [batch.actions, acting, arriving, refine(acting, after)]
    return [each for each in options if each.max() < steps / NODES]
