"""The shared mode: act on a sum of terms, record the steps, and refit now and then.

It has no guarantee of reaching Q*. An exploring step takes a uniformly random action, which
shows couplings best. Most others take a rival: the best action under weights drawn from what the
data leaves plausible, which tests the choices in doubt. The rest vary the greedy action by a
random amount, which finds what the fit has left out where it matters most.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.maximizing import Maximizer, maximizer
from nonmarkov.agents.shared_agent import UNKNOWN, state_fields
from nonmarkov.arrays import Ints
from nonmarkov.compiling import inlined, routine, struct
from nonmarkov.learning.exact import ExactKeeper, copy_into
from nonmarkov.learning.experience import STEP, Experience
from nonmarkov.learning.fallback import shares_too_little
from nonmarkov.learning.fitting import Fitting
from nonmarkov.learning.kernel import Learner
from nonmarkov.learning.rules import Rules
from nonmarkov.learning.run import Keeper
from nonmarkov.pinning import call_pinned, pinned
from nonmarkov.processes.choice import IS_KEPT, OFFER, Choice, uniform_below
from nonmarkov.processes.sampler import TERMINATED, Sampler
from nonmarkov.random_bits import SPAN, draw, mix
from nonmarkov.states.maps import BoundMap, Tracker

_FIRST_FIT = 64
_GROWTH = 1.4
_BUFFERED_RANKS = 2**18
_REPEATS = SPAN // 16
_RIVALS = 2 * SPAN // 3
_TRIES_UNDER_A_MASK = 8


class _Actor(NamedTuple):
    search: Maximizer
    rivals: Ints  # [draw, state, field], for the first states
    greedy: Ints  # [field]
    random: Ints  # a seed for the run, how many actions were drawn from it, and two generators


@struct
class SharedTable(NamedTuple):
    """Has one lane."""

    choice: Choice
    actor: Ints  # pinned
    ranks: Ints  # [step, field], since the last draining
    steps: np.recarray
    filled: Ints  # one element

    def choose_action(
        self, sampler: Sampler, learner: Learner, lane: int, state: int, explore: int
    ) -> float:
        self.choice.take_offer(sampler.mask_row(lane))
        value = call_pinned(self.actor, state, explore, learner.lanes[lane].age)
        learner.lanes[lane].action = self.choice.action_index()
        return value

    def on_sent(self, episode: Any) -> None:
        copy_into(self.ranks[self.filled[0]], self.choice.ranks)

    def on_reached(self, episode: Any) -> None:
        pass

    def learn_from(
        self, episode: Any, action: int, target: float, rules: Rules, rate: float
    ) -> None:
        step, offer = self.steps[self.filled[0]], self.choice.offer
        step.state, step.reached, step.reward = episode.state, episode.reached, episode.reward
        step.goes_on = episode.status != TERMINATED
        for part in range(OFFER):
            step.offer[part] = offer[part] * offer[IS_KEPT]
        self.filled[0] += 1

    def has_room(self) -> bool:
        return bool(self.filled[0] < len(self.steps))


@routine
def _choose(box: Any, state: int, explore: int, age: int) -> float:
    """The value is only for the learning curve, which reads it at an episode's start."""
    actor: _Actor = box[0]
    choice, random, value = actor.search.choice, actor.random[3:], 0.0
    for_kind, for_exploring = draw(random)
    if age == 0 or for_exploring >= explore:
        value = actor.search.best_action(state)
    if for_exploring >= explore:
        copy_into(actor.greedy, choice.ranks)
        if for_kind < _RIVALS and len(actor.rivals) and state < actor.rivals.shape[1]:
            rival = actor.rivals[uniform_below(len(actor.rivals), random), state]
            for field in range(len(rival)):
                choice.ranks[field] = choice.nearest_allowed(field, rival[field])
            if choice.is_allowed():
                return value
        for _ in range(_TRIES_UNDER_A_MASK):
            _vary(choice, actor.greedy, random)
            if choice.is_allowed():
                return value
        copy_into(choice.ranks, actor.greedy)
        return value
    # Some random actions repeat an earlier one, which tells noise from what the fit has missed.
    actor.random[1] += np.uint64(1)
    turn = actor.random[1]
    if for_kind < _REPEATS:
        turn = np.uint64(uniform_below(np.int64(turn), random))  # type: ignore[arg-type]
    own = actor.random[2:3]
    own[0] = mix(actor.random[0] + turn)
    choice.draw_action(draw(own)[0], own)
    return value


@inlined
def _vary(choice: Choice, greedy: Ints, random: Ints) -> None:
    """Both the share of fields changed and the size of a change are uniform in the logarithm."""
    fields = len(greedy)
    chance = SPAN * (0.5 / fields) ** (draw(random)[0] / SPAN)
    for field in range(fields):
        rank, count = greedy[field], choice.counts[field]
        for_changing, for_reach = draw(random)
        if for_changing < chance:
            reach = int(count * (1 / min(count, 256)) ** (for_reach / SPAN))
            low, high = max(rank - reach, 0), min(rank + reach, count - 1)
            rank = choice.nearest_allowed(field, low + uniform_below(high - low + 1, random))
        choice.ranks[field] = rank


class SharedKeeper(Keeper):
    """Given a `fallback`, it hands over to that if the actions' values share too little."""

    table: SharedTable

    def __init__(
        self,
        choice: Choice,
        state_map: BoundMap,
        gamma: float,
        budget: int,
        seed: np.random.SeedSequence,
        fallback: Callable[[], ExactKeeper] | None,
    ) -> None:
        self._choice, self._map, self._budget, self._fallback = choice, state_map, budget, fallback
        self._fields = np.empty((0, state_fields(state_map).shape[1]))
        rng = np.random.default_rng(seed.generate_state(8)[4:])
        self._experience = Experience(choice.counts, budget)
        self.fitting = Fitting(choice, self._fields.shape[1], gamma, rng)
        self.pause = min(_FIRST_FIT, budget)
        buffered = _BUFFERED_RANKS // max(len(choice.ranks), 16) + 1
        self._random = np.array([rng.integers(2**62), 0, 0, rng.integers(2**62)], dtype=np.uint64)
        self._rivals = self.fitting.rivals(self._fields)
        self.table = SharedTable(
            choice,
            self._actor(),
            np.zeros((buffered, len(choice.ranks)), dtype=np.int64),
            np.zeros(buffered, dtype=STEP).view(np.recarray),
            np.zeros(1, dtype=np.int64),
        )

    def _actor(self) -> Ints:
        probe, choice = np.full(self._fields.shape[1], UNKNOWN), self._choice
        search = maximizer(self.fitting.terms, choice, self._fields, probe, self.fitting.met)
        return pinned(
            _choose, _Actor(search, self._rivals, np.zeros_like(choice.ranks), self._random)
        )

    def tend(self, tracker: Tracker, states: int, steps: int) -> Keeper:
        table, count = self.table, self.table.filled[0]
        if self._experience.add(table.ranks[:count], table.steps[:count]):
            self.fitting.forget_rows()
        table.filled[0] = 0
        if states > len(self._fields):
            self._fields = state_fields(self._map, tracker)
        elif steps < self.pause:
            return self
        if steps == self.pause:
            targets, residuals = self.fitting.fit(self._experience, self._fields)
            self.pause = math.ceil(_GROWTH * steps)
            if math.sqrt(_GROWTH) * self.pause > self._budget > steps:
                self.pause = self._budget
            met, counts = self.fitting.met, self._choice.counts
            if self._fallback and shares_too_little(
                self._experience,
                targets,
                residuals,
                counts,
                steps / self._budget,
                self._budget / met,
            ):
                exact = self._fallback()
                exact.replay(self._experience, states)
                return exact.tend(tracker, states, steps)
            if steps < self._budget:
                self._rivals = self.fitting.rivals(self._fields)
        self.table = table._replace(actor=self._actor())
        return self
