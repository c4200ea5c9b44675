"""Looks for a memory where actions are too many to list, one field of the action at a time.

It finds only what sways the next reward under random play. Learning in digits does the rest.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.errors import InputError
from nonmarkov.experience.batch import OPENING, Batch, Rows
from nonmarkov.experience.selecting import MOST_FEATURES, Features, Selector
from nonmarkov.processes.choice import mask_parts
from nonmarkov.processes.converting import observation_reader
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, TRUNCATED, UNOBSERVED
from nonmarkov.processes.sampling import INSPECTING, seeds_for
from nonmarkov.processes.simulator import Simulator
from nonmarkov.processes.spaces import Finite, Space
from nonmarkov.progress import Deadline

_LEVELS = 16
"""A field with more values is split into this many ranges."""
_MOST_FIELDS = 32
_LONGEST_EPISODE = 1_000


def scout(process: Simulator, steps: int, seed: int, deadline: Deadline) -> tuple[Features, int]:
    """Features that bear on the reward, and how many steps it took, at most `steps`."""
    batch, levels = _play(process, steps, seed, deadline)
    features: Features = ()
    if not len(batch):
        return features, 0
    selector = Selector(batch, deadline)
    for column in levels.T[:_MOST_FIELDS]:
        while len(features) < MOST_FEATURES and not deadline.passed:
            addition = selector.addition(selector.cells(features, column), batch.rewards, False)
            if addition is None:
                break
            features += addition.features
    return features, len(batch)


def _play(process: Simulator, steps: int, seed: int, deadline: Deadline) -> tuple[Batch, Ints]:
    """A batch that records no actions, and the range that each field's value fell in."""
    for_process, for_actions = seeds_for(INSPECTING, seed, 2)
    session, rng = process.session(for_process), np.random.default_rng(for_actions)
    seen, actions = process.observations, process.actions
    fields = np.zeros(0 if isinstance(seen, Finite) else len(seen.fields))
    read, longest = observation_reader(seen, fields), process.time_limit or _LONGEST_EPISODE
    rows: list[tuple[Any, ...]] = []
    shares: list[Any] = []
    while len(shares) < steps and not deadline.passed:
        observation, info = session.reset()
        symbol = read(observation) if process.observes_start else UNOBSERVED
        rows.append((OPENING, 0.0, symbol, fields.copy(), GOES_ON))
        for _ in range(min(longest, steps - len(shares))):
            ranks = _random_ranks(actions, info.get("action_mask"), rng)
            shares.append(np.divide(ranks, actions.sizes))
            outcome = session.step(actions.assemble(iter(ranks)))
            observation, reward, terminated, truncated, info = outcome
            if not math.isfinite(reward):
                raise InputError(f"{process.name}: the reward {reward!r} is not a finite number")
            status = TERMINATED if terminated else TRUNCATED if truncated else GOES_ON
            rows.append((0, float(reward), read(observation), fields.copy(), status))
            if status != GOES_ON:
                break
    rows = rows or [(OPENING, 0.0, 0, fields, GOES_ON)]
    done, paid, symbols, values, ends = map(np.array, zip(*rows, strict=True))
    table = Rows(done, paid, symbols, values, ends.astype(np.int8), np.zeros((len(rows), 0), bool))
    batch = Batch(replace(process.interface, actions=Finite(1)), table)
    return batch, (np.array(shares) * _LEVELS).astype(np.int64)


def _random_ranks(actions: Space, mask: Any, rng: np.random.Generator) -> list[int]:
    if mask is None:
        return [int(size * rng.random()) for size in actions.sizes]
    parts = mask_parts(actions, mask, actions.sizes)
    if not all(part.any() for part in parts):
        raise InputError("the action mask allows no action, yet the episode goes on")
    picks = [int(rng.choice(np.flatnonzero(part))) for part in parts]
    return picks if len(picks) == len(actions.sizes) else actions.flatten(actions.value(picks[0]))
