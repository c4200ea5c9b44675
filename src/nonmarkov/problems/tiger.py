"""The tiger problem (Kaelbling, Littman and Cassandra, 1998)."""

from dataclasses import replace

import numpy as np

from nonmarkov.errors import fraction
from nonmarkov.processes.model import Model


def tiger(accuracy: float = 0.85, gamma: float = 0.95) -> Model:
    """A tiger is behind one of two doors. Listening costs 1, and is right with `accuracy`.

    Opening its door costs 100, and the other pays 10. Either way the tiger is then placed anew.
    """
    right = fraction("accuracy", accuracy)
    anew = np.full((2, 2), 0.5)
    model = Model.from_arrays(
        [np.eye(2), anew, anew],
        [[-1, -100, 10], [-1, 10, -100]],
        gamma,
        observations=[[[right, 1 - right], [1 - right, right]], anew, anew],
        state_names=["tiger-left", "tiger-right"],
        action_names=["listen", "open-left", "open-right"],
        observation_names=["hear-left", "hear-right"],
        name="tiger",
    )
    return replace(model, hides_rewards=True)
