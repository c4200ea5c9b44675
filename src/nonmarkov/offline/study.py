"""Learns from the first part of a log, and judges agents on the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.experience.batch import MOST_PAIRS
from nonmarkov.experience.candidates import measures
from nonmarkov.experience.proposing import joined
from nonmarkov.experience.scoring import centred, score_cells
from nonmarkov.experience.selecting import Features, Selector, spec_of
from nonmarkov.offline.advice import Advice
from nonmarkov.offline.alignment import WARNINGS, Shift, shift_beside, shift_in
from nonmarkov.offline.cautious import LEAST_SUPPORT, Fit, fit
from nonmarkov.offline.context import Context, context_of, in_the_present
from nonmarkov.offline.episodes import Episodes
from nonmarkov.offline.estimates import Estimate
from nonmarkov.offline.evidence import MOST_UNTRIED
from nonmarkov.offline.results import Comparison
from nonmarkov.offline.ruling import ruling_features
from nonmarkov.offline.trial import Trial
from nonmarkov.offline.valuing import Valuer
from nonmarkov.processes.log import Log
from nonmarkov.progress import Deadline
from nonmarkov.states.maps import BoundMap

ASSUMPTION = (
    "Values assume that the logged actions depended on nothing that the log leaves out. If whoever "
    "chose them knew more, these values can be wrong by any amount."
)
_SEARCHED_STEPS = 100_000
_SHORTER_SIGHTS = (0.9, 0.0)
_SLIGHT = _LUCK = 0.001


@dataclass(frozen=True, eq=False)
class Judgement:
    estimate: Estimate
    plain: Estimate | None
    """With no discount."""
    fields: dict[str, Any]
    """Those of `FromLog`."""
    notes: tuple[str, ...]

    @property
    def episode_return(self) -> float | None:
        return None if self.plain is None else self.plain.value


@dataclass(frozen=True, eq=False)
class Study:
    log: Log
    episodes: Episodes
    deadline: Deadline
    seed: int
    load: Callable[..., Any]
    """Reads the sources that a result is asked to annotate."""

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.episodes.learning.first(_SEARCHED_STEPS), self.deadline)

    @cached_property
    def context(self) -> Context:
        """No budget cuts this short, since the intervals rest on it."""
        selector = self.selector.unhurried()
        found, rules = context_of(selector, self.sight), ruling_features(selector.without_actions())
        seen = joined(found.coarsely_seen, rules)
        causes = _without_echoes(selector, found)
        return replace(found, coarsely_seen=seen, habits=joined(rules, found.habits), causes=causes)

    @cached_property
    def valuer(self) -> Valuer:
        return Valuer(self.episodes.batch, self.context)

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.episodes.batch, self.episodes.held_out, self.log.gamma)

    @cached_property
    def sight(self) -> float:
        """The discount for tables. At 1, those of episodes that are only cut would be infinite."""
        if self.log.gamma < 1 or self.trial.is_terminated.any():
            return self.log.gamma
        return 1 - 1 / min(float(self.episodes.batch.lengths.mean()), 1000)

    @property
    def sights(self) -> list[float]:
        """Shorter ones let less noise into the values, and may give the better agent."""
        return [self.sight, *(gamma for gamma in _SHORTER_SIGHTS if gamma < self.sight)]

    @cached_property
    def last_observation(self) -> BoundMap:
        """With its continuous fields in bins."""
        if not (seen := self.log.observations).is_finite:
            return spec_of(self.context.seen).bind(self.log.interface)
        is_listable = seen.size * self.log.actions.size <= MOST_PAIRS / 4
        return spec_of(("obs",) if is_listable else ("obs", "0")).bind(self.log.interface)

    def for_acting(self, state_map: BoundMap) -> BoundMap:
        """A test needs fine bins, and an agent needs full ones. A user's own map is kept."""
        if state_map is not self.last_observation or not measures(self.selector.batch):
            return state_map
        return spec_of(self.context.coarsely_seen).bind(self.log.interface)

    @cached_property
    def shift(self) -> Shift | None:
        plain = shift_in(self.episodes.batch, self.for_acting(self.last_observation))
        return plain or shift_beside(self.selector, self.context.rewarding)

    def fit(self, state_map: BoundMap, gamma: float | None = None) -> Fit:
        return fit(self.episodes.learning, state_map, self.sight if gamma is None else gamma)

    def value(self, agent: Agent) -> Estimate:
        return self.valuer.agent(agent, self.trial).reported

    def judge(self, agent: Agent, fitted: Fit | None, trial: Trial | None = None) -> Judgement:
        trial = self.trial if trial is None else trial
        valuation = self.valuer.agent(agent, trial)
        estimate, behaviour = valuation.reported, self.valuer.behaviour(trial)
        plain = None
        if not trial.has_few_starts:
            is_plain = trial.gamma == 1
            whole = valuation if is_plain else self.valuer.agent(agent, replace(trial, gamma=1.0))
            plain = whole.reported
        gap, share = estimate - behaviour, self._fallback_share(fitted)
        low, high = gap.interval(self.seed)
        comparison: Comparison = (
            "better" if low > 0 else "worse" if high < 0 else "indistinguishable"
        )
        fields = {
            "interval": estimate.interval(self.seed),
            "behaviour_value": behaviour.value,
            "behaviour_interval": behaviour.interval(self.seed),
            "behaviour_return": None if plain is None else float(trial.batch.returns(1.0).mean()),
            "improvement": gap.value,
            "improvement_interval": (low, high),
            "comparison": comparison,
            "held_out_episodes": trial.episodes,
            "held_out_steps": len(trial),
            "fallback_share": share,
            "shift": self.shift,
            "advice": Advice(self.log, agent, fitted, self.load),
        }
        notes = (
            *([WARNINGS[self.shift]] if self.shift else []),
            *self.episodes.notes,
            *_notes_on_value(trial, valuation.untried),
            *(self._notes_on_table(fitted) if fitted else ()),
            ASSUMPTION,
        )
        return Judgement(estimate, plain, fields, notes)

    def _fallback_share(self, fitted: Fit | None) -> float | None:
        if fitted is None:
            return None
        batch, agent = self.episodes.batch, fitted.agent
        states = batch.states(agent.state)[1][batch.before]
        return float(fitted.falls_back[np.minimum(states, agent.states)].mean())

    def _notes_on_table(self, fitted: Fit) -> list[str]:
        notes = [
            f"Where fewer than two actions were each tried {LEAST_SUPPORT} times, the agent falls "
            "back on the one logged most often there; in a state never seen, on the one logged "
            "most often anywhere, or on one that stood in wherever that was ruled out."
        ]
        if fitted.gamma != self.log.gamma:
            notes.append(f"The table of action values is fitted at gamma = {fitted.gamma:.4g}.")
        if _cut_share(self.trial) and fitted.gamma:
            notes.append(
                "Action values look past cuts, so compare them with each other only. If episodes "
                "ended there for good, pass finite_horizon=True (--finite-horizon)."
            )
        return notes


def _without_echoes(selector: Selector, context: Context) -> Features:
    """The causes, less any memory that explained rewards only by repeating the observation."""
    batch, causes = selector.batch, context.causes
    for feature in context.rewarding:
        if in_the_present((feature,)):
            continue
        others = tuple(each for each in context.rewarding if each != feature and each in causes)
        known = selector.cells(joined(others, context.coarsely_seen))
        finer, left = selector.cells((feature,), known), centred(batch.rewards, known)
        if score_cells(finer, left, batch.groups)[1] > _LUCK:
            causes = tuple(each for each in causes if each != feature)
    return causes


def _cut_share(trial: Trial) -> float:
    """Of the episodes: those that were cut while later rewards would still have counted."""
    return float(np.mean(~trial.is_terminated & (trial.gamma**trial.batch.lengths > _SLIGHT)))


def _notes_on_value(trial: Trial, untried: float) -> list[str]:
    notes = []
    if trial.has_few_starts:
        notes.append(
            "The log has too few episodes to resample, so the intervals resample blocks of steps, "
            "and values are from the moments whose observation is like a first one."
        )
    if share := _cut_share(trial):
        lengths = trial.batch.lengths[~trial.is_terminated]
        low, high = int(lengths.min()), int(lengths.max())
        after = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        notes.append(
            f"{share:.0%} of the episodes were cut, after {after} steps; values count to the cut."
        )
    if untried >= 0.005:
        result = (
            "its value is unknown" if untried > MOST_UNTRIED else "the interval allows for that"
        )
        notes.append(
            f"In {untried:.0%} of its steps the agent does what the log never did there; {result}."
        )
    return notes
