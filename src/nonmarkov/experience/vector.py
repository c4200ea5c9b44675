"""Records from a Gymnasium vector environment, with a memory for each of its copies.

No recorded step crosses from one episode to the next. Every copy's step counts against the
budget, including those that only reset it, or that it takes while others finish.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from nonmarkov.arrays import Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.errors import InputError
from nonmarkov.experience.batch import Rows
from nonmarkov.experience.recording import ACTION, ENDED, ROW, STEPS, Player, respond
from nonmarkov.processes.converting import observation_reader
from nonmarkov.processes.environment import VectorEnvironment
from nonmarkov.processes.mask_forms import mask_of_copy
from nonmarkov.processes.python_sampler import allowed_actions
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, TRUNCATED
from nonmarkov.states.maps import Tracker


@kernel_with(_nrt=False)
def _respond_all(player: Player, tracker: Tracker, tape: Rows, news: Rows, lanes: Ints) -> None:
    for lane in lanes:
        for action in range(news.barred.shape[1]):
            if news.barred[lane, action]:
                tape.barred[player.position[ROW], action] = True
        outcome = (news.symbols[lane], news.rewards[lane], news.status[lane])
        respond(player, tracker, tape, lane, outcome, news.fields)


class VectorRecorder:
    def __init__(self, process: VectorEnvironment, seed: np.random.SeedSequence) -> None:
        self._process, self._envs = process, process.envs
        self._reset: Any = process.reset
        self.lanes: int = self._envs.num_envs
        self._seed: int | None = int(seed.generate_state(1)[0])
        self._resets_at_once = self._envs.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP
        self._news = Rows(
            np.zeros(self.lanes, np.int64),
            np.zeros(self.lanes),
            np.zeros(self.lanes, np.int64),
            np.zeros((self.lanes, len(process.observations.fields))),
            np.zeros(self.lanes, np.int64),
            np.zeros((self.lanes, process.actions.size), np.bool_),
        )
        self._readers = [observation_reader(process.observations, row) for row in self._news.fields]

    def record(
        self, player: Player, tracker: Tracker, tape: Rows, wanted: Callable[[], int], most: int
    ) -> None:
        """As `Recorder.record`."""
        position, chosen, owners = player.position, player.lanes[:, ACTION], []
        first, nobody = int(position[ROW]), np.zeros(self.lanes, np.bool_)

        def tell(lanes: Any) -> None:
            owners.append(np.flatnonzero(lanes))
            _respond_all(player, tracker, tape, self._news, owners[-1])

        ended = nobody
        while position[STEPS] + self.lanes <= most:
            is_playing, opens = chosen != ENDED, position[STEPS] < wanted()
            if not is_playing.any():
                if not opens:
                    break
                seed, self._seed, ended = self._seed, None, nobody
                self._read(*self._reset(seed=seed))
                tell(~nobody)
                continue
            observations, rewards, terminated, truncated, info = self._step(chosen)
            position[STEPS] += self.lanes
            fresh, ended = ended, terminated | truncated
            status = np.where(terminated, TERMINATED, np.where(truncated, TRUNCATED, GOES_ON))
            if self._resets_at_once and ended.any():
                self._read(observations, info, rewards, status, last=info["final_obs"])
                tell(is_playing)
                self._read(observations, info)
                tell(ended & opens)
            else:
                self._read(observations, info, rewards, status)
                tell(is_playing | (fresh & opens & (not self._resets_at_once)))
        if owners:
            order = first + np.argsort(np.concatenate(owners), kind="stable")
            for column in tape:
                column[first : position[ROW]] = column[order]

    def _step(self, chosen: Ints) -> Any:
        indices = np.where(chosen == ENDED, self._news.barred.argmin(axis=1), chosen)
        space, actions = self._envs.single_action_space, map(self._process.actions.value, indices)
        joint: Any = create_empty_array(space, self.lanes)
        return self._process.step(concatenate(space, list(actions), joint))

    def _read(
        self,
        observations: Any,
        info: dict[str, Any],
        rewards: Any = 0.0,
        status: Any = GOES_ON,
        last: Any = None,
    ) -> None:
        """`last` has the final observations of the copies that were reset at once."""
        news, process = self._news, self._process
        news.rewards[:], news.status[:], news.barred[:] = rewards, status, False
        for lane, seen in enumerate(iterate(self._envs.observation_space, observations)):
            is_over = news.status[lane] != GOES_ON
            try:
                final = last is not None and is_over
                news.symbols[lane] = self._readers[lane](last[lane] if final else seen)
            except InputError as error:
                raise InputError(f"{process.name}, copy {lane}: the observation {error}") from None
            if not math.isfinite(news.rewards[lane]):
                raise InputError(f"{process.name}, copy {lane}: a reward is not a finite number")
            if not is_over and (mask := mask_of_copy(info, lane)) is not None:
                news.barred[lane] = ~allowed_actions(process.actions, mask)
                if news.barred[lane].all():
                    raise InputError(f"{process.name}, copy {lane}: the mask allows no action")
