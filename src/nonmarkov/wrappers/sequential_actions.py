"""Any action space as `Discrete(base)`: the second paper's construction, with the prefix filler.

If the environment is an MDP, so is the wrapped one (Theorem 4.2). A policy that is optimal for it
under the discount `gamma` per digit is optimal for the environment (Theorem 4.6).
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from nonmarkov.actions.codes import Code, code_for
from nonmarkov.actions.masks import NoLegalAction
from nonmarkov.actions.spelling import Speller
from nonmarkov.arrays import Bools
from nonmarkov.errors import InputError, fraction, whole_number
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.mask_forms import MaskFinder
from nonmarkov.wrappers.layouts import layout_for

_BEFORE_RESET = -1


class SequentialActions(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Takes each action as `digits` digits. Train with the discount `gamma` of this wrapper.

    The environment moves, and pays, on the last digit. `info["action_mask"]` and `action_masks()`
    give the digits that lead to a legal action. If they are ignored, the environment gets the
    nearest legal action. Its own mask is read from its `info["action_mask"]` or, failing that,
    its `action_masks()`: a flag for each action, or flags for each field.

    Args:
        gamma: The discount per real step.
        code: From `nonmarkov.codes`. By default each field's index is written in `base`.
        precision: The widest gap between values of a continuous field.
        mask: `mask(observation, chosen)` gives flags for the values of the next field, or None
            for all. `chosen` is a tuple of the values of the fields before it.
        flatten: Whether observations are one vector or a `Dict`. By default they are a `Dict`
            only if the environment's are, or hold an image or a `Discrete` of over 4,096 values.
        max_episode_steps: A limit on real steps. A `TimeLimit` belongs inside this wrapper, as
            this one is: outside, it would count digits.
    """

    spells_actions = True
    """Tells `load` to take the discount and the time limit for each digit."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        gamma: float,
        base: int = 2,
        *,
        code: Code | None = None,
        precision: float | None = None,
        mask: Callable[[Any, tuple[Any, ...]], Any] | None = None,
        flatten: bool | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self,
            _disable_deepcopy=True,
            gamma=gamma,
            base=base,
            code=code,
            precision=precision,
            mask=mask,
            flatten=flatten,
            max_episode_steps=max_episode_steps,
        )
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"a Gymnasium Env is needed, not {type(env).__name__}")
        if mask is not None and not callable(mask):
            raise InputError("mask must be a function of the observation and the fields chosen")
        if max_episode_steps is not None:
            limit = whole_number("max_episode_steps", max_episode_steps)
            if (own := env.spec and env.spec.max_episode_steps) and own < limit:
                raise InputError(f"max_episode_steps is {limit}, but the env stops at {own}")
            env = gymnasium.wrappers.TimeLimit(env, limit)
        gymnasium.Wrapper.__init__(self, env)
        self.code = code_for(from_gymnasium(env.action_space), base, code, precision)
        self.digits = self.code.digits
        self.gamma = self.code.discount(fraction("the discount gamma", gamma))
        self._layout = layout_for(env.observation_space, self.code, flatten)
        self.action_space = gymnasium.spaces.Discrete(self.code.base)
        self.observation_space = self._layout.space
        self._rule, self._speller, self._position = mask, Speller(self.code), _BEFORE_RESET
        self._find_mask = MaskFinder(env, self.code.actions)
        self._digit = {digit: digit for digit in range(self.code.base)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._layout.arrive(observation), self._begin(observation, info, False, False)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        position, speller = self._position, self._speller
        if position == _BEFORE_RESET:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        try:
            digit = self._digit[action]
        except (KeyError, TypeError):
            digit = self._digit_in(action)
        if not speller.push(digit):
            self._position = position + 1
            shown = self._layout.choose(position, digit)
            return shown, 0.0, False, False, {"action_mask": speller.offered()}
        self._position = _BEFORE_RESET  # in case the environment raises
        observation, reward, terminated, truncated, info = self.env.step(speller.action())
        info = self._begin(observation, info, terminated, truncated)
        return self._layout.arrive(observation), reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """For each digit, whether it leads to a legal action."""
        flags: Bools = self._speller.offered().view(np.bool_)
        return flags

    def _digit_in(self, action: Any) -> int:
        if isinstance(action, np.ndarray) and action.size == 1 and action.item() in self._digit:
            return self._digit[action.item()]
        raise InputError(f"the action {action!r} is not a digit from 0 to {self.code.base - 1}")

    def _begin(
        self, observation: Any, info: dict[str, Any], terminated: bool, truncated: bool
    ) -> dict[str, Any]:
        mask = rule = None
        if not terminated:  # values look past a truncation, so its mask still counts
            mask = self._find_mask(info)
            if self._rule is not None:
                rule = partial(self._rule, copy.deepcopy(observation))
        try:
            self._speller.begin(mask, rule)
        except NoLegalAction:
            if not truncated:
                raise
            self._speller.begin()
        self._position = 0
        return {**info, "action_mask": self._speller.offered()}
