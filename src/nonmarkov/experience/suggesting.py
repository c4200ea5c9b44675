"""Decides which maps a round of the search tries, and in which order."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.experience.annealing import NODES
from nonmarkov.experience.candidates import Source, grid, last_outcome
from nonmarkov.experience.exploring import pursue
from nonmarkov.experience.lab import RANDOM, VARIED, Lab
from nonmarkov.experience.machines import automaton_for
from nonmarkov.experience.proposing import for_returns, for_rewards, for_values, joined
from nonmarkov.experience.racing import Contender
from nonmarkov.experience.samples import telling
from nonmarkov.experience.scoring import centred, refine
from nonmarkov.experience.selecting import Features, Selector
from nonmarkov.experience.stages import Chain

_COARSE_CELLS = 100
_FEW_FEATURES = 2
_ACTION_LAG = re.compile(r"(lag\()?action")
_STEPS_A_GUESS = 6_000


class Suggester:
    """`holder` gives the best agent so far, which may change between two suggestions."""

    def __init__(self, lab: Lab, holder: Callable[[], Contender]) -> None:
        self._lab, self._holder = lab, holder
        self.seen: Features = ()
        """The last observation's features."""
        self.fixing: set[Features] = set()
        """The sets of features that fixed every reward of the last round."""
        self.only_noise_is_left = False
        """Whether no feature that the holder lacks told anything about those rewards."""
        self._tables: dict[tuple[Source, ...], Ints] = {}
        self._has_fitted = False
        self._chain: Chain | None = None

    @property
    def _held(self) -> Features:
        return self._holder().features or ()

    def maps(self, sample: int) -> Iterator[Features]:
        lab, gamma = self._lab, self._lab.process.gamma
        yield from self._stages()
        batch, is_finite = telling(lab.batch(*VARIED), sample), lab.process.observations.is_finite
        if not len(batch) or lab.is_spent:
            return
        if self._holder().value < lab.batch(RANDOM).returns(gamma).mean():
            yield ("clock",)  # An agent that does worse than chance is going in circles.
        if not is_finite:
            self.seen = grid(batch)
            yield self.seen
            yield grid(batch, cells=_COARSE_CELLS)
            yield grid(batch, changes=True)
        selector = Selector(batch, lab.deadline)
        yield from self._for_rewards(selector)
        start = joined(self.seen, self._held) if is_finite else self._held or self.seen
        yield from for_values(selector, start, gamma)
        del selector
        # What fixes a reward that comes late is not what the action needed to know.
        if all(any(map(_ACTION_LAG.match, each)) for each in self.fixing):
            if self._held == self.seen:
                yield last_outcome(batch)  # With many actions, its effect is too thin to be seen.
            random = lab.batch(RANDOM).thinned(2 * sample)
            yield from for_returns(random, self.seen, gamma, lab.deadline)

    def _stages(self) -> Iterator[Features]:
        lab, known = self._lab, self._chain
        if lab.is_spent or (self._held in self.fixing and self._held != self.seen):
            return
        self._chain = chain = pursue(lab, self.seen, min(_STEPS_A_GUESS, lab.left / 30), known)
        if chain is not None and chain != known:
            self._tables[chain.inputs] = chain.table
            yield (*self.seen, str(chain))

    def _is_complete(self, selector: Selector, features: Features) -> bool:
        """Whether they hold an automaton, and fix every reward given where each step led."""
        batch = selector.batch
        if "automaton" not in "".join(features):
            return False
        before, after = batch.rows.symbols[batch.before], batch.rows.symbols[batch.before + 1]
        is_fresh = ~batch.is_last | (after != before)  # Some processes end on an old observation.
        cells = refine(selector.cells(features), after + 1)[is_fresh]
        rewards = batch.rewards[is_fresh]
        if cells.max(initial=0) >= len(cells) / 4:
            return False
        return bool(np.ptp(rewards) and not centred(rewards, cells).any())

    def _for_rewards(self, selector: Selector) -> Iterator[Features]:
        if self._is_complete(selector, self._held):
            self.fixing, self.only_noise_is_left = {self._held}, True
            return
        found, rewards = list(for_rewards(selector, self.seen)), selector.batch.rewards
        if len(found[0]) <= _FEW_FEATURES and (
            pair := selector.far_pair(found[0], self.seen, rewards)
        ):
            found = [joined(each, pair) for each in found[:2]]
        self.fixing = {each for each in (*found, self._held) if selector.explains(each, rewards)}
        is_compact = len(found[0]) <= _FEW_FEATURES
        if not is_compact:
            yield from self._machine(selector, found[0])
        for features in found:
            if features and (features in self.fixing or not self.fixing):
                yield features
        if is_compact:
            yield from self._machine(selector, found[0])

    def _machine(self, selector: Selector, found: Features) -> Iterator[Features]:
        lab, batch, held = self._lab, selector.batch, self._held
        self.only_noise_is_left = set(found) <= {*self.seen, *held}
        is_small = selector.cells(held).max() < NODES * (selector.cells(self.seen).max() + 1)
        if is_small and "clock" not in held and (held in self.fixing or self.seen in self.fixing):
            return
        remembers = not set(found) <= set(self.seen)
        if self.only_noise_is_left and remembers and is_small and self._has_fitted:
            return
        self._has_fitted, insists = True, not self.only_noise_is_left
        if machine := automaton_for(batch, lab.random, lab.deadline, self._tables, insists):
            features = (*self.seen, machine)
            if selector.explains(features, batch.rewards) or self._is_complete(selector, features):
                self.fixing.add(features)
            yield features
