"""Splits a controller's nodes until Q-learning does well on them.

A controller with the fewest nodes lumps beliefs of unlike value. Its plan does not mind, but
Q-learning may. Short runs of Q-learning are the judge, as they also show where it gets stuck.
"""

from collections.abc import Iterator

from nonmarkov.arrays import Ints
from nonmarkov.discovery.controllers.beliefs import check
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.memory import Memory, completed, explored, split
from nonmarkov.discovery.relearning import STYLES, attempt, first_steps
from nonmarkov.learning.q_learning import q_learn
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

_SHORTFALL = 0.003
_MOST_TRIAL_STEPS = 10_000_000
_DEFAULT_STYLE_WEIGHT = 0.3
_PATIENCE = 6
_PRECISION = 1e-5
_TRIAL_SEEDS = 1 << 48
"""Trials draw on seeds of their own, so that a later run is no replay of one."""


def learnable(
    model: Model, plan: Controller, most: int, tolerance: float, seed: int, deadline: Deadline
) -> Iterator[Memory]:
    """Maps of up to `most` states that carry `plan`, each better to learn on than the last."""
    yield (first := completed(plan, deadline))
    memory: Memory | None = explored(first, deadline)
    allowed, least, failures = max(_SHORTFALL * abs(plan.value), tolerance), float("inf"), 0
    while memory is not None and memory.states <= most and failures < _PATIENCE:
        if least == float("inf"):
            yield memory
        shortfall = _shortfall(model, memory, seed + _TRIAL_SEEDS, least, deadline)
        failures += 1
        if shortfall < 0.8 * least or shortfall <= allowed:
            least, failures = shortfall, 0
            yield memory
        if shortfall <= allowed or memory.states == most:
            return
        memory = split(memory, min(memory.states // 3 + 1, most - memory.states), deadline)


def _shortfall(model: Model, memory: Memory, seed: int, enough: float, deadline: Deadline) -> float:
    """How far Q-learning falls short of the plan: tuned, and to a lesser degree as by default."""
    state_map = memory.agent(model.interface).state
    steps = min(first_steps(model, state_map), _MOST_TRIAL_STEPS)

    def short_by(policy: Ints) -> float:
        return memory.plan.value - memory.following(policy[:-1]).visited(deadline, _PRECISION).value

    check(deadline)
    tuned = short_by(attempt(model, state_map, steps, seed, STYLES[0]).agent.policy)
    if tuned >= enough or steps == _MOST_TRIAL_STEPS:
        return tuned
    plain = short_by(q_learn(model, state_map, steps, seed=seed).agent.policy)
    return max(tuned, _DEFAULT_STYLE_WEIGHT * plain)
