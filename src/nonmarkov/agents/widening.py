"""Teaches an agent from a log that more labels exist. A state that holds one is a state never seen.

In every other state the agent acts as before.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.errors import InputError
from nonmarkov.processes.column_spaces import Listed
from nonmarkov.processes.spaces import Group, Space
from nonmarkov.states.automata import LastObservation
from nonmarkov.states.specs import BoundSpec, Spec


def widened(agent: Agent, labels: Sequence[Sequence[Any]]) -> Agent:
    """`labels` is for each observed field. A map that lists the labels itself stays as it is."""
    state, own = agent.state, agent.state.interface.observations
    seen = _with_labels(own, iter(labels))
    if seen == own or not isinstance(state.source, Spec):
        return agent
    try:
        wider = state.source.bind(replace(state.interface, observations=seen))
    except InputError:
        return agent
    if isinstance(state, BoundSpec) and isinstance(wider, BoundSpec):
        return Agent(wider.knowing(state.keys), agent.q, agent.unknown)
    if not isinstance(wider, LastObservation):
        return agent
    q = np.tile(agent.unknown, (wider.size, 1))
    known = np.ravel_multi_index(np.unravel_index(np.arange(own.size), own.sizes), seen.sizes)
    q[known], q[seen.size :] = agent.q[: own.size], agent.q[own.size :]
    return Agent(wider, q, agent.unknown)


def _with_labels(space: Space, labels: Iterator[Sequence[Any]]) -> Space:
    if isinstance(space, Group):
        return replace(space, parts=tuple(_with_labels(part, labels) for part in space.parts))
    given = [next(labels) for _ in space.fields]
    if not isinstance(space, Listed) or not space.has_text:
        return space
    known = set(space.names or ())
    new = [label for label in given[0] if isinstance(label, str) and label not in known]
    # With no label in common, the process is not the one that was logged.
    is_akin = len(new) < len(given[0])
    return Listed.of_values([*space.values, *new], space.takes_nearest) if is_akin else space
