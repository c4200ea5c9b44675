import numpy as np
import pytest

from nonmarkov.planning.mdp_banded import iterate_banded
from nonmarkov.planning.mdp_table import Backup, table_of
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline


@pytest.mark.parametrize("gamma", [0, 0.9, 0.999])
@pytest.mark.parametrize(("below", "above"), [(0, 0), (0, 3), (3, 0), (1, 1), (2, 6), (6, 2)])
def test_banded_solves_alone_reach_the_values_of_dense_policy_iteration(gamma, below, above):
    rng, size = np.random.default_rng(below + 10 * above), 90
    states = np.arange(size)
    moves = np.triu(np.tril(rng.random((3, size, size)), above), -below)
    moves = moves * (rng.random(moves.shape) < 0.6) + 0.01 * np.eye(size)
    moves /= moves.sum(axis=2, keepdims=True)
    rewards, mask = rng.normal(size=(size, 3)), rng.random((size, 3)) < 0.7
    mask[:, 1] = True
    model = Model.from_arrays(moves, rewards, gamma, terminal=[40], mask=mask)
    moves[:, 40], rewards[40], expected = 0, 0, np.zeros(size)
    for _ in range(40):
        policy = np.where(mask, rewards + gamma * (moves @ expected).T, -np.inf).argmax(axis=1)
        system = np.eye(size) - gamma * moves[policy, states]
        expected = np.linalg.solve(system, rewards[states, policy])

    backup = Backup(table_of(model))
    iterate_banded(np.zeros(size + 1), backup, 1e-7, Deadline())
    q, error, _ = backup.solution()
    assert error <= 1e-7
    assert q.reshape(size, 3).max(axis=1) == pytest.approx(expected, abs=1e-7)
