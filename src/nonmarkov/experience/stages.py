"""Learns what must happen, and in which order, before a rare reward is paid.

The guess is a chain of stages that every success went through, and that most near misses did
not. It needs far fewer successes than an automaton of any shape, and playing on it brings more.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from nonmarkov.arrays import Bools, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.annealing import NODES, loops
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import Source
from nonmarkov.experience.machines import alphabets, automaton_text, contexts_of, is_seen, size_of
from nonmarkov.experience.samples import RARE, rewards_repeat

Stages = tuple[tuple[int, ...], ...]
"""Each is passed by reading one of its letters."""

_MOST_LETTERS = 400
_ENOUGH_SUCCESSES = 30
_BEAM, _PATIENCE = 8, 2
_MOST_STEPS = 100_000
"""Of successes, and of misses."""
_MOST_LEFT = 0.5
"""The share of the misses that a chain may leave unexplained."""


@dataclass(frozen=True)
class Chain:
    inputs: tuple[Source, ...]
    stages: Stages

    @property
    def table(self) -> Ints:
        table = loops(size_of(self.inputs))
        for node, stage in enumerate(self.stages):
            table[node, stage] = node + 1
        return table

    def shortcuts(self) -> Iterator["Chain"]:
        for at in range(len(self.stages)):
            yield Chain(self.inputs, self.stages[:at] + self.stages[at + 1 :])

    def __str__(self) -> str:
        return automaton_text(self.inputs, self.table[: len(self.stages) + 1, :-1].tolist())


@dataclass(frozen=True)
class _Attempts:
    """Openings of episodes, each up to a step that paid the best reward, or might have."""

    letters: Ints
    size: int
    successes: Ints  # [attempt, its first and last step]
    misses: Ints

    def room(self, spans: Ints, stages: Stages) -> Bools:
        """[place, letter, attempt] for those that pass the stages: would it pass one more there?"""
        members = np.zeros((len(stages), self.size + 1), np.bool_)
        for place, stage in enumerate(stages):
            members[place, stage] = True
        room = np.zeros((len(spans), len(stages) + 1, self.size + 1), np.bool_)
        passes = np.zeros(len(spans), np.bool_)
        _mark(self.letters, spans, members, np.zeros(len(stages) + 1, np.int64), passes, room)
        return room[passes, :, :-1].transpose(1, 2, 0)

    def doubt(self, misses: int) -> float:
        """The nats that it takes to tell the successes from this many misses."""
        wins = len(self.successes)
        return wins * math.log1p(misses / wins) + misses * math.log1p(wins / max(misses, 1))

    def left(self, stages: Stages) -> int:
        return int(self.room(self.misses, stages).shape[2])

    def cost(self, stages: Stages, left: int | None = None) -> float:
        """A stage of two letters fits by luck more easily, so it costs more than two stages."""
        price = (math.log(self.size) + 1) * sum(len(stage) ** 2 for stage in stages)
        # With few successes, a bold guess is the way to more of them.
        price *= min(len(self.successes) / _ENOUGH_SUCCESSES, 1)
        return self.doubt(self.left(stages) if left is None else left) + price

    def longer(self, stages: Stages) -> Iterator[tuple[Stages, float]]:
        """With one more stage that rules out some misses, and the cost then."""
        wins, misses = self.room(self.successes, stages), self.room(self.misses, stages)
        for place, (won, missed) in enumerate(zip(wins, misses, strict=True)):
            for stage in _covers(won, missed):
                if (left := int(missed[list(stage)].any(axis=0).sum())) < misses.shape[2]:
                    longer = (*stages[:place], stage, *stages[place:])
                    yield longer, self.cost(longer, left)

    def pruned(self, stages: Stages) -> Stages:
        for at in reversed(range(len(stages))):
            stages = min(stages[:at] + stages[at + 1 :], stages, key=self.cost)
        return stages

    def chain(self) -> Stages:
        """A beam search: a stage that looks good at first may leave no room for the right ones."""
        beam: list[Stages] = [()]
        best, least, idle = beam[0], self.cost(()), 0
        while beam and len(beam[0]) < NODES - 1 and idle < _PATIENCE:
            costs = dict(each for stages in beam for each in self.longer(stages))
            beam, idle = sorted(costs, key=costs.__getitem__)[:_BEAM], idle + 1
            if beam and costs[beam[0]] < least:
                best, least, idle = beam[0], costs[beam[0]], 0
        return self.pruned(best)


def _covers(won: Bools, missed: Bools) -> Iterator[tuple[int, ...]]:
    """Of the letters that all successes have room for, those that fewest misses do; and pairs."""
    shares, counts = won.mean(axis=1), missed.sum(axis=1)
    sure = np.flatnonzero(shares == 1)
    yield from ((letter,) for letter in sure[counts[sure].argsort(kind="stable")[:_BEAM]].tolist())
    for one in np.flatnonzero((shares >= 0.5) & (shares < 1)).tolist():
        if len(others := np.flatnonzero(won[:, ~won[one]].all(axis=1) & (shares < 1))):
            yield tuple(sorted((one, int(others[counts[others].argmin()]))))


@kernel_with(_nrt=False)
def _mark(
    letters: Ints, spans: Ints, members: Bools, soonest: Ints, passes: Bools, room: Bools
) -> None:
    stages = len(members)
    for attempt in range(len(spans)):
        passed, soonest[0], end = 0, spans[attempt, 0], spans[attempt, 1] + 1
        for step in range(soonest[0], end):
            if passed < stages and members[passed, letters[step]]:
                passed += 1
                soonest[passed] = step + 1
        passes[attempt] = passed == stages
        for place in range(stages if passed == stages else -1, -1, -1):
            for step in range(soonest[place], end):
                room[attempt, place, letters[step]] = True
            end -= 1
            while place and not members[place - 1, letters[end]]:
                end -= 1


def chain_for(batch: Batch) -> Chain | None:
    """None unless the best reward is rare, and a chain explains most of the near misses."""
    is_best = batch.rewards == batch.rewards.max()
    if is_best.sum() >= RARE * len(batch) or not rewards_repeat(batch):
        return None
    earlier = np.cumsum(is_best) - is_best
    is_early = earlier == earlier[np.arange(len(batch)) - batch.ages]
    successes, near = _spans(batch, is_best & is_early), []
    for contexts in contexts_of(batch, len(batch))[1:3]:
        is_open = (np.bincount(contexts, is_best) > 0)[contexts]
        if len(misses := _spans(batch, is_open & is_early & ~is_best)):
            near.append(misses)
    options = list(alphabets(batch, _MOST_LETTERS)) if near else []
    options.sort(key=lambda option: not is_seen(option[0]))
    best, most = None, 0.0
    for (inputs, letters), misses in product(options, near):
        if best is not None and not is_seen(inputs):
            continue  # Successes that repeat each other share many actions by luck.
        attempts = _Attempts(letters, size_of(inputs), successes, misses)
        stages = attempts.chain()
        gain = 1 - attempts.cost(stages) / attempts.cost(())
        if gain > most and attempts.left(stages) <= _MOST_LEFT * len(misses):
            best, most = Chain(inputs, stages), gain
    return best


def _spans(batch: Batch, among: Bools) -> Ints:
    """From an episode's first step to its last among these, for evenly spaced episodes."""
    steps = np.flatnonzero(among)
    lasts = steps[np.diff(batch.episodes[steps], append=-1) != 0]
    lasts = lasts[:: int(batch.ages[lasts].sum()) // _MOST_STEPS + 1]
    return np.column_stack([lasts - batch.ages[lasts], lasts])
