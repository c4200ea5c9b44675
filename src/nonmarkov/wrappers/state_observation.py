"""A state map's state as the observation, so that any library can train on it."""

from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from nonmarkov.errors import InputError, whole_number
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.process import Interface


class StateObservation(gymnasium.Wrapper[int, Any, Any, Any], RecordConstructorArgs):
    """Observes the number of the state, in a `Discrete` space. Every copy numbers them alike.

    Args:
        state: A spec, a map, or a result's `agent.state`, whose numbers are then the agent's. A
            spec numbers all combinations of the values that its features can take.
        max_states: For a map whose states cannot be listed beforehand, such as one with a count.
            States are then numbered as they are met, so two copies may number them differently.

    Where states can be missing from the list, one more number stands for all of those.
    """

    def __init__(
        self, env: gymnasium.Env[Any, Any], state: Any, max_states: int | None = None
    ) -> None:
        # These load Numba, which the other wrappers do without.
        from nonmarkov.states import as_map
        from nonmarkov.states.follower import Follower
        from nonmarkov.states.listing import MOST_LISTED, listed
        from nonmarkov.states.maps import BoundMap, OpenMap

        RecordConstructorArgs.__init__(self, state=state, max_states=max_states)
        gymnasium.Wrapper.__init__(self, env)
        seen, done = from_gymnasium(env.observation_space), from_gymnasium(env.action_space)
        if not done.is_finite:
            raise InputError("StateObservation needs an environment with finite actions")
        if isinstance(state, BoundMap):
            own = state.interface
            if not (own.observations.fits(seen) and own.actions.fits(done)):
                raise InputError("the state map was made for an environment with other spaces")
            self.state_map = state
        else:
            self.state_map = as_map(state).bind(Interface(seen, done, True, True))
        room = 0 if max_states is None else whole_number("max_states", max_states, most=MOST_LISTED)
        is_open = isinstance(self.state_map, OpenMap)
        if is_open and not (room or self.state_map.size):
            self.state_map = listed(self.state_map)
        room = max(room - self.state_map.size, 0) * is_open
        self.observation_space = gymnasium.spaces.Discrete(self.state_map.size + room + is_open)  # type: ignore[assignment]
        self._follower, self._index = Follower(self.state_map, room), done.index

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return int(self._follower.begin(observation)), info

    def step(self, action: Any) -> tuple[int, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        state = self._follower.advance(self._index(action), observation, float(reward))
        return int(state), reward, terminated, truncated, info
