"""Example 2 of the first paper: Q-uniform on three states, though no finite POMDP describes it."""

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import kernel_with
from nonmarkov.errors import InputError, fraction
from nonmarkov.processes.simulator import Simulator
from nonmarkov.states import Automaton

_ACCEPTED, _REJECTED = range(2)
_STEPS, _ACCEPTANCES, _REJECTIONS, _GAMMA, _LEAST_CHANCE = range(5)


@kernel_with(_nrt=False)
def _try_key(memory: Floats, key: int, rng: np.random.Generator) -> tuple[float, float, bool]:
    state, gamma = memory[_REJECTIONS], memory[_GAMMA]
    chance = max(memory[_LEAST_CHANCE], memory[_ACCEPTANCES] / max(memory[_STEPS], 1.0))
    memory[_STEPS] += 1
    reward, accepted = -3.0, False
    if key == (state == 2):
        accepted = rng.random() < chance
        reward = 3 - gamma - 2 * gamma * chance if state == 0 else 2 - state - 3 * gamma * chance
    memory[_ACCEPTANCES] += accepted
    memory[_REJECTIONS] = 0.0 if accepted else min(state + 1, 2.0)
    return float(_ACCEPTED if accepted else _REJECTED), reward, False


def keys(gamma: float = 0.9, least_chance: float = 0.01) -> Simulator:
    """The right key is accepted as often as keys have been so far, or with `least_chance`.

    The default state counts the rejections in a row, up to 2. The right keys are x, x and y.
    """
    if fraction("the discount gamma", gamma) == 1:
        raise InputError("keys never ends, so it needs a discount below 1")
    return Simulator(
        _try_key,
        observations=("accepted", "rejected"),
        actions=("x", "y"),
        gamma=gamma,
        memory=(0.0, 0.0, 0.0, float(gamma), fraction("least_chance", least_chance)),
        name="keys",
        default_state=Automaton([[0, 1], [0, 2], [0, 2]]),
    )


def keys_values(gamma: float = 0.9) -> Floats:
    """Q* in closed form, [state, action]."""
    return np.array([[3, gamma - 3], [1, -3], [-3, 0]], dtype=np.float64)
