"""Lets kernels step a simulator that runs as Python, and checks all that it returns."""

import math
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.calling import call_python, python_handle
from nonmarkov.compiling import struct
from nonmarkov.errors import InputError
from nonmarkov.processes.choice import Spelling, mask_parts
from nonmarkov.processes.converting import observation_reader, value_maker
from nonmarkov.processes.sampler import (
    GOES_ON,
    TERMINATED,
    TRUNCATED,
    UNOBSERVED,
    Masks,
    masks_of,
)
from nonmarkov.processes.simulator import Simulator
from nonmarkov.processes.spaces import Space

_RESET = -1
_SYMBOL, _REWARD, _STATUS, _HAS_MASK = range(4)


def allowed_actions(actions: Space, mask: Any) -> Bools:
    """One flag for each action, from such flags or from a list of them for each factor."""
    allowed, *others = mask_parts(actions, mask, actions.sizes)
    for part in others:
        allowed = np.logical_and.outer(allowed, part).ravel()
    return allowed


@struct
class PythonSampler(NamedTuple):
    """Has one lane."""

    handle: Ints
    outcome: Floats
    allowed: Bools
    masks: Masks
    fields: Floats

    def mask_row(self, lane: int) -> int:
        return int(self.outcome[_HAS_MASK])

    def reset(self, lane: int) -> int:
        return self.receive(lane, _RESET)[0]

    def send(self, lane: int, action: int) -> None:
        pass

    def receive(self, lane: int, action: int) -> tuple[int, float, int]:
        call_python(self.handle, lane, action)
        if self.outcome[_HAS_MASK]:
            count = 0
            for candidate in range(len(self.allowed)):
                self.masks.barrier[1, candidate] = 0.0 if self.allowed[candidate] else -np.inf
                self.masks.listed[1, count] = candidate
                count += self.allowed[candidate]
            self.masks.counts[1] = count
        return int(self.outcome[_SYMBOL]), self.outcome[_REWARD], int(self.outcome[_STATUS])


def python_sampler(
    simulator: Simulator, seed: np.random.SeedSequence, spelling: Spelling | None = None
) -> PythonSampler:
    """With a `spelling`, actions are read from its ranks and masks go to its offers."""
    actions, session = simulator.actions, simulator.session(seed)
    listed = 1 if spelling else actions.size
    fields = np.zeros((1, len(simulator.observations.fields)))
    read = observation_reader(simulator.observations, fields[0])
    value_of = actions.value if spelling else value_maker(actions)
    outcome, allowed = np.zeros(4), np.ones(listed, dtype=np.bool_)
    shared: Any = outcome.data  # assigns several times faster than the array
    steps = 0

    def fault(complaint: str) -> InputError:
        return InputError(f"{simulator.name}, after {steps:,} steps: {complaint}")

    def act(lane: int, action: int) -> None:
        nonlocal steps
        if action == _RESET:
            (observation, info), status = session.reset(), GOES_ON
        else:
            taken = spelling.action() if spelling else value_of(action)
            observation, reward, terminated, truncated, info = session.step(taken)
            steps += 1
            status = TERMINATED if terminated else TRUNCATED if truncated else GOES_ON
            try:
                shared[_REWARD] = paid = float(reward)
            except (TypeError, ValueError):
                paid = math.nan
            if not math.isfinite(paid):
                raise fault(f"the reward {reward!r} is not a finite number")
        try:
            unseen = action == _RESET and not simulator.observes_start
            shared[_SYMBOL] = UNOBSERVED if unseen else read(observation)
        except InputError as error:
            raise fault(f"the observation {error}") from None
        shared[_STATUS] = status
        mask = None if status == TERMINATED else info.get("action_mask")
        if not (spelling.offer(mask) if spelling else list_allowed(mask)):
            raise fault("the action mask allows no action, yet the episode goes on")

    def list_allowed(mask: Any) -> bool:
        shared[_HAS_MASK] = mask is not None
        if mask is None:
            return True
        is_flat = isinstance(mask, np.ndarray) and mask.shape == allowed.shape
        allowed[:] = mask if is_flat else allowed_actions(actions, mask)
        return bool(np.count_nonzero(allowed))

    masks = masks_of(np.ones((2, listed), dtype=np.bool_))
    return PythonSampler(python_handle(act), outcome, allowed, masks, fields)
