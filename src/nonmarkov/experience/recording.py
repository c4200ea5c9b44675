"""Plays whole episodes and records them, never past a budget of steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.compiling import inlined, kernel_with
from nonmarkov.experience.batch import MOST_PAIRS, OPENING, Rows
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, TRUNCATED, Sampler
from nonmarkov.progress import Slices
from nonmarkov.random_bits import SPAN, below, draw
from nonmarkov.states.maps import OpenMap, Tracker

ROW, STEPS = range(2)
STATE, ACTION, AGE, REPEATS = range(4)
ENDED = -1

_CURIOUS_DISCOUNT = 0.95
_CURIOUS_STEP_SIZE = 0.5
_ROOM_FOR_CURIOSITY = 10_000


class Style(NamedTuple):
    """How to stray from an agent."""

    chance: float = 0.0
    """Of a random action."""
    longest_run: int = 1
    """A random action is held for n steps or more with the chance 1/n, up to this many."""
    curious: bool = False
    """Whether to head for states and actions that were seldom tried, instead of for reward."""


class Player(NamedTuple):
    q: Floats
    visits: Floats
    style: Style
    longest: int
    random: Ints
    lanes: Ints  # [lane, 4]
    position: Ints


def player_for(
    agent: Agent, style: Style, longest: int, random: Ints, row: int, lanes: int = 1
) -> tuple[Player, Tracker]:
    q, room = agent.acting_table, 0
    if style.curious:
        if isinstance(agent.state, OpenMap):
            room = min(_ROOM_FOR_CURIOSITY, MOST_PAIRS // q.shape[1])
        q = np.full((len(q) + room, q.shape[1]), 1 / (1 - _CURIOUS_DISCOUNT))
    visits = np.zeros(q.shape if style.curious else (0, 0))
    places = np.full((lanes, 4), ENDED, dtype=np.int64)
    player = Player(q, visits, style, longest, random, places, np.array([row, 0]))
    return player, agent.state.tracker(lanes, room)


@inlined
def _choose(player: Player, lane: int, state: int, barred: Bools) -> int:
    own, style = player.lanes[lane], player.style
    if own[REPEATS] > 0 and not barred[own[ACTION]]:
        own[REPEATS] -= 1
        return int(own[ACTION])
    luck, length = draw(player.random)
    strays = luck < style.chance * SPAN
    own[REPEATS] = min(SPAN // (length + 1), style.longest_run) - 1 if strays else 0
    if strays:
        action = below(len(barred), draw(player.random)[0])
        while barred[action]:
            action = below(len(barred), draw(player.random)[0])
        return action
    # An agent's own ties go to the first action. When exploring, they go to any.
    first = below(len(barred), length) if style.chance else 0
    action, best = 0, -np.inf
    for offset in range(first, first + len(barred)):
        other = offset - len(barred) * (offset >= len(barred))
        if not barred[other] and player.q[state, other] > best:
            action, best = other, player.q[state, other]
    return action


@inlined
def _wonder(player: Player, left: int, action: int, state: int, barred: Bools) -> None:
    """Q-learning on a reward that fades with visits. It sees an episode's end as no loss."""
    ahead = 0.0
    for other in range(len(barred)):
        if not barred[other]:
            ahead = max(ahead, player.q[state, other])
    player.visits[left, action] += 1
    target = player.visits[left, action] ** -0.5 + _CURIOUS_DISCOUNT * ahead
    player.q[left, action] += _CURIOUS_STEP_SIZE * (target - player.q[left, action])


@inlined
def respond(
    player: Player,
    tracker: Tracker,
    tape: Rows,
    lane: int,
    outcome: tuple[int, float, int],
    fields: Floats,
) -> None:
    """Records an outcome, whose mask is on the tape already, and picks the lane's next action."""
    symbol, reward, status = outcome
    own, row = player.lanes[lane], player.position[ROW]
    action, barred = own[ACTION], tape.barred[row]
    player.position[ROW] += 1
    if action == ENDED:
        own[AGE] = own[REPEATS] = 0
        state = tracker.begin(lane, symbol, fields)
    else:
        own[AGE] += 1
        state = own[STATE]
        if status != TERMINATED:
            state = tracker.advance(lane, action, symbol, reward, fields)
        if status == GOES_ON and own[AGE] >= player.longest:
            status = TRUNCATED
        if player.style.curious:
            _wonder(player, own[STATE], action, state, barred)
    tape.actions[row] = OPENING if action == ENDED else action
    tape.rewards[row], tape.symbols[row], tape.status[row] = reward, symbol, status
    for field in range(tape.fields.shape[1]):
        tape.fields[row, field] = fields[lane, field]
    own[STATE] = state
    own[ACTION] = _choose(player, lane, state, barred) if status == GOES_ON else ENDED


@kernel_with(_nrt=False)
def _record(
    sampler: Sampler, tracker: Tracker, player: Player, tape: Rows, wanted: int, until: int
) -> None:
    own, position, masks = player.lanes[0], player.position, sampler.masks
    while position[STEPS] < until and (position[STEPS] < wanted or own[ACTION] != ENDED):
        if own[ACTION] == ENDED:
            symbol, reward, status = sampler.reset(0), 0.0, GOES_ON
        else:
            position[STEPS] += 1
            sampler.send(0, own[ACTION])
            symbol, reward, status = sampler.receive(0, own[ACTION])
        if masks.applies:
            barrier = masks.barrier[sampler.mask_row(0)]
            for action in range(len(barrier)):
                if barrier[action] < 0:  # Pages that are never written take no memory.
                    tape.barred[position[ROW], action] = True
        outcome = (np.int64(symbol), np.float64(reward), np.int64(status))
        respond(player, tracker, tape, 0, outcome, sampler.fields)  # type: ignore[arg-type]


class Recorder:
    """Steps one copy of a process."""

    lanes = 1

    def __init__(self, sampler: Any) -> None:
        self._sampler, self._slices = sampler, Slices()

    def record(
        self, player: Player, tracker: Tracker, tape: Rows, wanted: Callable[[], int], most: int
    ) -> None:
        """Starts episodes until `wanted()` steps are taken, and breaks off at `most`."""
        position, own = player.position, player.lanes[0]
        while position[STEPS] < most and (position[STEPS] < wanted() or own[ACTION] != ENDED):
            with self._slices as length:
                until = min(int(position[STEPS]) + length, most)
                _record(self._sampler, tracker, player, tape, wanted(), until)
