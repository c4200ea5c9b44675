"""`state_process`."""

from collections.abc import Sequence
from typing import Any

from nonmarkov.api.arguments import map_for
from nonmarkov.errors import playing, whole_number
from nonmarkov.processes.environment import sole_use
from nonmarkov.sources.load import load
from nonmarkov.states import History
from nonmarkov.states.state_process import StateProcess, induced_process


def state_process(
    process: Any,
    observations: Sequence[Any],
    actions: Sequence[Any] = (),
    rewards: Sequence[float] = (),
    *,
    state: Any = None,
    samples: int = 10_000,
    seed: int = 0,
) -> StateProcess:
    """The next states and rewards after one history, for each action: the paper's p_h.

    The history has one more observation than actions; the first is None if episodes open
    unobserved. The answer is exact on a model. A simulator is replayed until it has repeated the
    history `samples` times for each action, which suits short histories only.
    """
    process = load(process)
    history = History(list(observations), list(actions), list(rewards))
    count = whole_number("samples", samples)
    with sole_use(process), playing(process.name):
        return induced_process(process, map_for(process, state), history, count, seed)
