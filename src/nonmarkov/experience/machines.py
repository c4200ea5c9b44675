"""Learns an automaton where no feature explains the rewards, as with a reward machine.

It tries each small field, the action, and the two together as what the automaton reads.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from nonmarkov.arrays import Bools, Ints
from nonmarkov.experience.annealing import (
    NODES,
    NOISE_FLOOR,
    Traces,
    anneal,
    loops,
    merged,
    trimmed,
)
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import Source, finite_sources
from nonmarkov.experience.scoring import refine
from nonmarkov.experience.soft_machines import rounded_guess
from nonmarkov.progress import Deadline

_MOST_LETTERS = 128
_MOST_ALPHABETS = 8
_FEWEST_EVENTS, _ENOUGH_EVENTS = 30, 500
_EVENTS_AN_EPISODE = 5
_FEWEST_STEPS, _MOST_STEPS = 4_000, 40_000
_TRIAL_WORK = 12_000_000
_WALK_WORK = 50_000_000
_WALKS = 8
_RUNNER_UP_TURNS, _GUESSING_TURNS = (1, 3), (2, 5)
_GUESS_WORK = 9_000_000
_HEATS = (0.002, 0.0005, 0.006)
"""In the cost's units, for each step."""
_LEAST_GAIN = 0.02


@dataclass(eq=False)
class _Fit:
    inputs: tuple[Source, ...]
    letters: Ints
    contexts: Ints
    table: Ints
    cost: float = math.inf


def automaton_for(
    batch: Batch, random: Ints, deadline: Deadline, earlier: dict[tuple[Source, ...], Ints]
) -> str | None:
    """A feature such as `automaton(obs, [[0, 1], [1, 0]])`, if one tells much about rewards.

    It goes on from the tables in `earlier`, and leaves its own there.
    """
    values, counts = np.unique(batch.rewards, return_counts=True)
    is_event = batch.rewards != values[counts.argmax()]
    if is_event.sum() < _FEWEST_EVENTS:
        return None
    sample = _early_steps(batch, is_event)
    steps = int(sample.sum())
    fits = [
        _Fit(inputs, letters, contexts, loops(math.prod(len(each.values) for each in inputs)))
        for (inputs, letters), contexts in product(_alphabets(batch), _contexts(batch, sample))
    ]
    if not fits or np.ptp(batch.rewards[sample]) == 0:
        return None

    def walk(fit: _Fit, rows: Bools, start: Ints, heat: float, work: int) -> None:
        traces = _traces(batch, fit, rows)
        moves = work // (len(traces.letters) + len(traces.cells))
        cost, table = anneal(traces, start, random, heat * steps, moves)
        if cost < fit.cost:
            fit.cost, fit.table = cost, table

    for fit in fits:
        walk(fit, sample, fit.table, 0, 0)
    forgetful = min(fit.cost for fit in fits)
    for fit in fits:
        if fit.inputs in earlier:
            walk(fit, sample, earlier[fit.inputs], 0, 0)
        if not deadline.passed:
            walk(fit, sample, fit.table, _HEATS[0], _TRIAL_WORK)
    if min(fit.cost for fit in fits) > forgetful - _LEAST_GAIN * steps:
        return None
    rng = np.random.default_rng(int(random[0]))
    for turn in range(_WALKS):
        fits.sort(key=lambda fit: fit.cost)
        if deadline.passed or fits[0].cost < steps / 2 * math.log(2 * NOISE_FLOOR):
            break
        fit = fits[min(turn // 2 + 1, len(fits) - 1) if turn in _RUNNER_UP_TURNS else 0]
        if turn in _GUESSING_TURNS:
            traces, letters = _traces(batch, fit, sample), fit.table.shape[1] - 1
            guess = rounded_guess(traces, letters, rng, _GUESS_WORK // steps, deadline)
            walk(fit, sample, guess, _HEATS[1], _WALK_WORK)
            continue
        walk(fit, sample, fit.table, _HEATS[turn % len(_HEATS)], _WALK_WORK)
    # The sample leaves rare edges open. More steps, late ones too, settle them.
    best = min(fits, key=lambda fit: fit.cost)
    walk(best, sample, best.table, _HEATS[1], _WALK_WORK // 2)
    wider, best.cost = np.arange(len(batch)) < _MOST_STEPS, math.inf
    walk(best, wider, best.table, 0, 2 * _WALK_WORK)
    traces = _traces(batch, best, wider)
    earlier[best.inputs] = merged(traces, best.table)
    table = trimmed(traces, earlier[best.inputs])
    read = ", ".join(source.text for source in best.inputs)
    return f"automaton({read}, {table})" if len(table) > 1 else None


def _early_steps(batch: Batch, is_event: Bools) -> Bools:
    """The openings of some episodes. There, one wrong edge has not yet spoilt the rest."""
    by_age = np.cumsum(np.bincount(batch.ages, is_event))
    early = batch.ages <= np.searchsorted(by_age, _EVENTS_AN_EPISODE * len(batch.starts))
    steps, events = np.cumsum(early), np.cumsum(early & is_event)
    is_needed = (steps <= _FEWEST_STEPS) | (events <= _ENOUGH_EVENTS)
    return early & is_needed & (steps <= _MOST_STEPS)


def _alphabets(batch: Batch) -> Iterator[tuple[tuple[Source, ...], Ints]]:
    seen = finite_sources(batch.interface.observations, "obs")
    done = finite_sources(batch.interface.actions, "action")
    options = [*((source,) for source in done + seen), *product(done, seen)]
    small = (each for each in options if math.prod(len(s.values) for s in each) <= _MOST_LETTERS)
    for inputs in islice(small, _MOST_ALPHABETS):
        letters, is_missing = np.zeros(len(batch), np.int64), np.zeros(len(batch), np.bool_)
        for source in inputs:
            values = batch.values(source.text)
            is_missing |= np.isinf(values)
            places = np.where(is_missing, 0, values - source.values.start).astype(np.int64)
            letters = letters * len(source.values) + places
        letters[is_missing] = math.prod(len(source.values) for source in inputs)
        yield inputs, letters


def _contexts(batch: Batch, sample: Bools) -> list[Ints]:
    """What else a reward may depend on: the action, and what was seen before and after it."""
    before, after = batch.rows.symbols[batch.before] + 1, batch.rows.symbols[batch.before + 1]
    acting, arriving = refine(batch.actions, before), refine(np.zeros_like(after), after)
    options = [batch.actions, acting, arriving, refine(acting, after)]
    return [each for each in options if each.max() < sample.sum() / NODES]


def _traces(batch: Batch, fit: _Fit, rows: Bools) -> Traces:
    rewards = batch.rewards[rows] - batch.rewards[rows].mean()
    return Traces(
        (batch.ages[rows] > 0).astype(np.uint32),
        fit.letters[rows].astype(np.uint32),
        fit.contexts[rows].astype(np.uint32),
        rewards / (rewards.std() or 1.0),
        np.zeros((NODES * (int(fit.contexts.max()) + 1), 2)),
    )
