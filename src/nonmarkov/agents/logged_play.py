"""Plays a process under a policy, and keeps every step as a `Log`. No masked action is taken."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent, spelled_map, spelling_for
from nonmarkov.arrays import Floats, Ints
from nonmarkov.calling import call_python, python_handle
from nonmarkov.compiling import kernel_with, struct
from nonmarkov.errors import InputError
from nonmarkov.processes.choice import KIND, LENGTH, NO_MASK, Choice, Spelling
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, TRUNCATED, UNOBSERVED, Sampler
from nonmarkov.processes.sampling import INSPECTING, sampler_for, seeds_for
from nonmarkov.processes.spaces import Finite, Interval
from nonmarkov.progress import Slices, bar
from nonmarkov.random_bits import SPAN, draw, stream
from nonmarkov.states.automata import observation_tracker
from nonmarkov.states.maps import BoundMap, Tracker

_EPISODES, _AGE, _STATE, _SYMBOL, _POSITION = range(5)
_BLOCK_CELLS = 2**22


class Plan(NamedTuple):
    steps: int
    episodes: int
    longest: int
    exploration: float


class _Tape(NamedTuple):
    symbols: Ints
    fields: Floats  # [step, field]; no fields if the symbol tells all
    ranks: Ints  # [step, field]
    rewards: Floats
    status: Ints


@struct
class _TablePolicy(NamedTuple):
    """Rows of action values, or of chances. With no row for the state, any action is as good."""

    table: Floats
    is_greedy: bool

    def decide(self, choice: Choice, state: int, random: Ints) -> None:
        if state >= len(self.table):
            choice.draw_action(draw(random)[0], random)
            return
        chosen, best, total = -1, -np.inf, 0.0
        for action in range(self.table.shape[1]):
            entry = self.table[state, action]
            if entry <= (best if self.is_greedy else 0.0):
                continue
            if choice.offer[KIND] != NO_MASK:
                choice.spell_index(action)
                if not choice.is_allowed():
                    continue
            total += entry
            # Each replaces the one before with its share of the chances so far.
            if self.is_greedy or draw(random)[0] * total < entry * SPAN or chosen < 0:
                chosen, best = action, entry
        if chosen < 0:
            choice.draw_action(draw(random)[0], random)
        else:
            choice.spell_index(chosen)


@struct
class _SearchPolicy(NamedTuple):
    search: Any

    def decide(self, choice: Choice, state: int, random: Ints) -> None:
        self.search.best_action(state)


@struct
class _PythonPolicy(NamedTuple):
    handle: Ints

    def decide(self, choice: Choice, state: int, random: Ints) -> None:
        call_python(self.handle, state, 0)
        if choice.offer[LENGTH] and not choice.is_allowed():
            raise InputError("the policy chose an action that the process's mask does not allow")


@kernel_with(_nrt=False)
def _play(
    sampler: Sampler,
    tracker: Tracker,
    policy: Any,
    choice: Choice,
    plan: Plan,
    position: Ints,
    random: Ints,
    tape: _Tape,
) -> int:
    for row in range(len(tape.rewards)):
        if position[_EPISODES] == plan.episodes:
            return row
        if position[_AGE] == 0:
            position[_SYMBOL] = sampler.reset(0)
            position[_STATE] = tracker.begin(0, position[_SYMBOL], sampler.fields)
        tape.symbols[row] = position[_SYMBOL]
        for field in range(tape.fields.shape[1]):
            tape.fields[row, field] = sampler.fields[0, field]
        choice.take_offer(sampler.mask_row(0))
        luck, number = draw(random)
        if luck < plan.exploration * SPAN:
            choice.draw_action(number, random)
        else:
            policy.decide(choice, position[_STATE], random)
        for field in range(len(choice.ranks)):
            tape.ranks[row, field] = choice.ranks[field]
        action = choice.action_index()
        sampler.send(0, action)
        symbol, reward, status = sampler.receive(0, action)
        position[_AGE] += 1
        if status == GOES_ON and position[_AGE] == plan.longest:
            status = TRUNCATED
        tape.rewards[row], tape.status[row] = reward, status
        if status == GOES_ON:
            position[_SYMBOL] = symbol
            position[_STATE] = tracker.advance(0, action, symbol, reward, sampler.fields)
        else:
            position[_EPISODES] += 1
            position[_AGE] = 0
    return len(tape.rewards)


class _Caller:
    """Asks a function of the observation. A continuous action is taken just as it gives it."""

    def __init__(self, process: Process, function: Callable[[Any], Any], code: Positional) -> None:
        self._process, self._function, self._code = process, function, code
        self._asked: list[Any] | None = None
        self.taken: list[list[Any]] = []
        counts = [factor.count for factor in code.factors]
        mask = process.mask if isinstance(process, Model) else None
        self.spelling = Spelling(process.actions, counts, self._action_of, mask)

    def policy(self, fields: Floats, position: Ints) -> _PythonPolicy:
        sights, actions = self._process.observations, self._process.actions

        def ask(state: int, unused: int) -> None:
            numbers = [position[_SYMBOL]] if isinstance(sights, Finite) else fields[0].tolist()
            unseen = position[_SYMBOL] == UNOBSERVED
            action = self._function(None if unseen else sights.assemble(iter(numbers)))
            try:
                self._asked = actions.flatten(action)
            except InputError as error:
                raise InputError(f"the policy's action {error}") from None
            if actions.is_finite:
                self.spelling.choice.ranks[:] = self._asked

        return _PythonPolicy(python_handle(ask))

    def _action_of(self, ranks: Sequence[int]) -> Any:
        actions, asked, self._asked = self._process.actions, self._asked, None
        action = self._code.action_of(ranks) if asked is None else actions.assemble(iter(asked))
        if not actions.is_finite:
            self.taken.append(actions.flatten(action))
        return action


def played(process: Process, policy: Any, state: BoundMap | None, plan: Plan, seed: int) -> Log:
    """`policy` is None, an `Agent`, a function, or chances for the states of `state`.

    Where an episode opens unobserved, `seen` holds -1, or NaN in a continuous field.
    """
    code = policy.code if isinstance(policy, DigitAgent) else Positional(process.actions)
    caller = _Caller(process, policy, code) if callable(policy) else None
    spelling = caller.spelling if caller else spelling_for(code, process)
    own_seed, process_seed = seeds_for(INSPECTING, seed, 2)
    sampler = sampler_for(process, process_seed, spelling=spelling)
    position, random = np.zeros(_POSITION, dtype=np.int64), stream(own_seed, purpose=0)
    tracker = observation_tracker()
    if state is not None:
        tracker = spelled_map(state, spelling).tracker()
    if caller:
        rule: Any = caller.policy(sampler.fields, position)
    elif isinstance(policy, DigitAgent):
        rule = _SearchPolicy(policy.search(spelling.choice, tracker))
    elif isinstance(policy, Agent):
        rule = _TablePolicy(policy.acting_table, is_greedy=True)
    else:
        rule = _TablePolicy(np.zeros((0, 0)) if policy is None else policy, is_greedy=False)
    width = 0 if isinstance(process.observations, Finite) else len(process.observations.fields)
    blocks, done, slices = [], 0, Slices()
    with bar("Recording", 1) as show:
        while done < plan.steps and position[_EPISODES] < plan.episodes:
            with slices as length:
                rows = min(length, plan.steps - done, _BLOCK_CELLS // (width + len(code.factors)))
                tape = _blank_tape(rows, width, len(code.factors))
                rows = _play(sampler, tracker, rule, spelling.choice, plan, position, random, tape)
            blocks.append([column[:rows] for column in tape])
            done += rows
            show(max(done / plan.steps, position[_EPISODES] / plan.episodes))
    tape = _Tape(*map(np.concatenate, zip(*blocks, strict=True)))
    taken = np.array(caller.taken) if caller and caller.taken else _numbers(code, tape.ranks)
    return _log(process, tape, taken)


def _blank_tape(rows: int, width: int, factors: int) -> _Tape:
    return _Tape(
        np.empty(rows, dtype=np.int64),
        np.empty((rows, width)),
        np.empty((rows, factors), dtype=np.int64),
        np.empty(rows),
        np.empty(rows, dtype=np.int8),
    )


def _numbers(code: Positional, ranks: Ints) -> Any:
    """The actions as `Space.flatten` gives them."""
    if code.actions.is_finite:
        return ranks
    distinct, places = np.unique(ranks, axis=0, return_inverse=True)
    return np.array([code.actions.flatten(code.action_of(row)) for row in distinct.tolist()])[
        places
    ]


def _log(process: Process, tape: _Tape, taken: Any) -> Log:
    seen = tape.fields if tape.fields.shape[1] else tape.symbols[:, None]
    if not process.observes_start:
        fields = process.observations.fields
        nothing = [np.nan if isinstance(field, Interval) else UNOBSERVED for field in fields]
        seen[tape.symbols == UNOBSERVED] = nothing
    tape.status[-1] = max(tape.status[-1], TRUNCATED)
    return Log(
        observations=process.observations,
        actions=process.actions,
        gamma=process.gamma,
        seen=seen,
        taken=taken,
        rewards=tape.rewards,
        terminated=tape.status == TERMINATED,
        truncated=tape.status == TRUNCATED,
    )
