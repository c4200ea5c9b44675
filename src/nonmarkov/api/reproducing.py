"""The first paper's experiments, run as it describes them."""

from dataclasses import dataclass, field

import numpy as np

from nonmarkov.api.learning import learn
from nonmarkov.arrays import Floats
from nonmarkov.learning.result import Learning
from nonmarkov.problems.keys import keys, keys_values
from nonmarkov.problems.non_markov_reward import non_markov_reward, non_markov_reward_values


@dataclass(frozen=True, eq=False)
class Convergence:
    figure: int
    name: str
    q: Floats
    """The mean table of the runs."""
    q_star: Floats
    error: float
    """The largest difference between the two."""
    first_q: Floats
    learning: Learning = field(repr=False, metadata={"json": False})


def convergence_experiments(gamma: float = 0.9, seed: int = 0) -> tuple[Convergence, ...]:
    """Figures 3 and 4: one unbroken history a run, with actions chosen at random."""
    setups = [
        (3, non_markov_reward(gamma), non_markov_reward_values, [[8.0], [3.0]], 40, 2_000),
        (4, keys(gamma), keys_values, np.zeros((3, 2)), 50, 10_000),
    ]
    results = []
    for figure, process, values, first, runs, steps in setups:
        first_q, q_star = np.array(first), values(gamma)
        learning = learn(
            process, None, steps, runs, seed, exploration=1, restart=False, initial=first_q
        )
        assert learning.q is not None
        error = float(np.abs(learning.q - q_star).max())
        results.append(
            Convergence(figure, process.name, learning.q, q_star, error, first_q, learning)
        )
    return tuple(results)
