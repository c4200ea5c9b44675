"""Lets solvers that start from one belief work on a POMDP that shows its first state."""

import numpy as np
from scipy import sparse

from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite


def with_opening(model: Model) -> Model:
    """The model behind one more step, whose only use is to show the first observation.

    The new start is the last state. Every value there is gamma times that at the old start.
    """
    assert model.emissions is not None
    assert model.mask is None
    n_states, n_actions, first = model.n_states, model.n_actions, np.flatnonzero(model.start)
    entered, paid = np.tile(first, n_actions), model.outcome_rewards
    rows = np.arange(n_actions)[:, None] * n_states + np.append(np.arange(n_states), 0)
    return Model(
        states=Finite(n_states + 1),
        observations=model.observations,
        actions=model.actions,
        gamma=model.gamma,
        name=model.name,
        notes=model.notes,
        hides_rewards=model.hides_rewards,
        offsets=np.append(
            model.offsets, model.offsets[-1] + len(first) * np.arange(1, n_actions + 1)
        ),
        successors=np.append(model.successors, entered).astype(np.int32),
        probabilities=np.append(model.probabilities, model.start[entered]),
        ends=np.append(model.ends, np.zeros(len(entered), dtype=np.bool_)),
        rewards=np.vstack([model.rewards, np.zeros(n_actions)]),
        outcome_rewards=None if paid is None else np.append(paid, np.zeros(len(entered))),
        emissions=sparse.csr_array(model.emissions[rows.ravel()]),
        start=np.append(np.zeros(n_states), 1.0),
    )
