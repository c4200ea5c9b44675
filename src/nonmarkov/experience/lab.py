"""A process, a budget of steps, and every episode played so far."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.errors import InputError, playing
from nonmarkov.experience.batch import Batch, Rows
from nonmarkov.experience.recording import ROW, STEPS, Recorder, Style, player_for
from nonmarkov.processes.environment import VectorEnvironment
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import GOES_ON
from nonmarkov.processes.sampling import INSPECTING, sampler_for, seeds_for
from nonmarkov.processes.spaces import Finite
from nonmarkov.progress import Deadline
from nonmarkov.random_bits import stream
from nonmarkov.states import Spec

MOST_ACTIONS = 1024
GREEDY = Style()
RANDOM = Style(1.0)
STRAYING = Style(0.2)
PERSISTENT = Style(1.0, longest_run=256)
CURIOUS = Style(0.1, curious=True)
EXPLORING = Style(0.08)
REHEARSING = Style(0.5)
"""Only a label: each rehearsal strays by its own chance."""
VARIED = (RANDOM, PERSISTENT, CURIOUS, STRAYING, EXPLORING, REHEARSING)

_MOST_BYTES = 2**29
"""For the record. A budget that would need more is not used up."""
_LONGEST_EPISODE = 2_000
_FEWEST_EPISODES = 20
_NEGLIGIBLE = 1e-4


class Lab:
    """`left` never falls below 0. The last `reserved` steps wait until that is lowered."""

    def __init__(self, process: Process, steps: int, seed: int, deadline: Deadline) -> None:
        if not process.actions.is_finite:
            raise InputError(f"{process.name} has continuous actions; only finite ones will do")
        if (actions := process.actions.size) > MOST_ACTIONS:
            raise InputError(
                f"{process.name} has {actions:,} actions; testing or searching for a state "
                f"without tables allows {MOST_ACTIONS:,}"
            )
        self.process, self.deadline = process, deadline
        seen = process.observations
        width = 0 if isinstance(seen, Finite) else len(seen.fields)
        self.budget = min(steps, _MOST_BYTES // (32 + 8 * width + actions))
        self.steps = self.reserved = 0
        self.show: Callable[[float], None] = lambda done: None
        self.longest = process.time_limit or max(
            min(max(_LONGEST_EPISODE, self._horizon), self.budget // _FEWEST_EPISODES), 1
        )
        for_process, for_actions = seeds_for(INSPECTING, seed, 2)
        self._recorder = _recorder_for(process, for_process)
        self.random = stream(for_actions, 0)
        rows = 2 * (self.budget + self._recorder.lanes)
        self._tape = Rows(
            np.zeros(rows, np.int64),
            np.zeros(rows),
            np.zeros(rows, np.int64),
            np.zeros((rows, width)),
            np.zeros(rows, np.int8),
            np.zeros((rows, actions), np.bool_),
        )
        self._rows, self._is_masked = 0, False
        self._styles: list[Style] = []
        self._batch = self._between(0, 0)
        constant = Spec("0").bind(process.interface)
        self.blind = Agent(constant, np.zeros((0, actions)))
        """Knows no state, so all actions tie."""

    @property
    def _horizon(self) -> int:
        gamma = min(max(self.process.gamma, 0.9), 0.9999)
        return math.ceil(math.log(_NEGLIGIBLE) / math.log(gamma))

    @property
    def lanes(self) -> int:
        return int(self._recorder.lanes)

    @property
    def left(self) -> int:
        return max(self.budget - self.reserved - self.steps, 0)

    @property
    def is_spent(self) -> bool:
        return self.left < self.lanes or self.deadline.passed

    def play(
        self, agent: Agent, style: Style, steps: float, filed_as: Style | None = None
    ) -> Batch:
        """Whole episodes, of `steps` steps or a few more. The budget may cut the last."""
        first, recorder = self._rows, self._recorder
        player, tracker = player_for(agent, style, self.longest, self.random, first, recorder.lanes)

        def wanted() -> int:
            return 1 if self.deadline.passed else max(int(steps), 1)

        try:
            with playing(self.process.name, lambda: self.steps + int(player.position[STEPS])):
                recorder.record(player, tracker, self._tape, wanted, self.left)
        except BaseException:
            self._tape.barred[first : player.position[ROW] + 1] = False
            raise
        finally:
            self.steps += int(player.position[STEPS])
        self._rows = int(player.position[ROW])
        self._is_masked |= bool(self._tape.barred[first : self._rows].any())
        played = self._between(first, self._rows)
        self._styles += [filed_as or style] * len(played.starts)
        self.show(self.steps)
        return played

    def shorten_endless_episodes(self) -> None:
        """If no episode has ended by itself, cuts later ones where rewards cease to count."""
        lengths = finished(self.batch()).lengths
        if self.process.time_limit is None and len(lengths) and (lengths >= self.longest).all():
            self.longest = min(self.longest, self._horizon)

    def batch(self, *styles: Style) -> Batch:
        """The episodes of these styles, or all."""
        if len(self._batch.rows.actions) != self._rows:
            self._batch = self._between(0, self._rows)
        if not styles:
            return self._batch
        return self._batch.only(np.array([style in styles for style in self._styles], np.bool_))

    def _between(self, first: int, last: int) -> Batch:
        rows = self._tape.take(slice(first, last))
        if not self._is_masked:
            rows = rows._replace(barred=np.zeros((last - first, 0), np.bool_))
        return Batch(self.process.interface, rows)


def _recorder_for(process: Process, seed: np.random.SeedSequence) -> Any:
    if not isinstance(process, VectorEnvironment):
        return Recorder(sampler_for(process, seed))
    from nonmarkov.experience.vector import VectorRecorder

    return VectorRecorder(process, seed)


def finished(batch: Batch) -> Batch:
    """Without the episodes that the budget cut."""
    is_whole = batch.rows.status[batch.starts + batch.lengths] != GOES_ON
    return batch if is_whole.all() else batch.only(is_whole)
