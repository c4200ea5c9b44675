"""Picks the sampler for a process."""

from typing import Any

import numpy as np

from nonmarkov.errors import whole_number
from nonmarkov.processes.choice import Spelling
from nonmarkov.processes.compiled_sampler import Compiled, compiled, compiled_sampler
from nonmarkov.processes.environment import Environment
from nonmarkov.processes.model import Model
from nonmarkov.processes.model_sampler import ModelSampler, model_sampler
from nonmarkov.processes.process import Process
from nonmarkov.processes.python_sampler import python_sampler
from nonmarkov.processes.sampler import Sampler
from nonmarkov.processes.simulator import Simulator

LEARNING, EVALUATING, INSPECTING = range(3)
"""Purposes. With one seed, each still gets its own random numbers."""


def seeds_for(purpose: int, seed: int, count: int = 1) -> list[np.random.SeedSequence]:
    root = np.random.SeedSequence(whole_number("seed", seed, least=0), spawn_key=(purpose,))
    return root.spawn(count)


def sampler_for(
    process: Process, seed: np.random.SeedSequence, lanes: int = 1, spelling: Spelling | None = None
) -> Sampler:
    """Only a model can have more than one lane.

    With a `spelling`, an action of several fields is taken from its ranks, not from its index.
    """
    if isinstance(process, Model):
        return model_sampler(process, seed, lanes)
    assert isinstance(process, Simulator)
    assert lanes == 1
    code = compiled(process, with_arrays=True)
    if isinstance(code, Compiled):
        return compiled_sampler(code, process, seed, spelling)
    return python_sampler(process, seed, spelling)


def fixed_parts(sampler: Sampler) -> tuple[Any, ...]:
    """A model's tables, which no step changes."""
    if isinstance(sampler, ModelSampler):
        return sampler.moves, sampler.starts, sampler.emissions, sampler.rewards, sampler.masks
    return ()


def runs_as_python(process: Process) -> bool:
    return isinstance(process, Simulator) and not isinstance(
        compiled(process, with_arrays=True), Compiled
    )


def notes_on(process: Process) -> tuple[str, ...]:
    """What a result from sampling should say of the process."""
    if isinstance(process, Simulator) and not isinstance(process, Environment):
        reason = compiled(process, with_arrays=True)
        if isinstance(reason, str):
            return (*process.notes, f"The simulator ran as Python, because {reason}.")
    return process.notes
