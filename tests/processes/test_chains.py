import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import bicgstab

from nonmarkov.problems.random_mdp import random_mdp
from nonmarkov.processes.chains import can_reach, chain_values, resolve
from nonmarkov.processes.sweeps import SweptSystem


def walk(size):
    return sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size), format="csr")


@pytest.mark.parametrize("size", [5, 3000])
def test_a_slow_walk_has_its_closed_form(size):
    steps, error = chain_values(walk(size), np.ones(size), 1)
    places = np.arange(1, size + 1)
    assert np.abs(steps - places * places[::-1]).max() <= error < 1e-7 * steps.max()


@pytest.mark.parametrize("successors", [1, 2, 5])
@pytest.mark.parametrize("gamma", [0, 0.9, 0.9999])
def test_random_chains_agree_with_a_dense_solve(successors, gamma):
    model = random_mdp(700, 1, successors)
    rewards = model.rewards[:, 0]
    expected = np.linalg.solve(np.eye(700) - gamma * model.transitions.toarray(), rewards)
    values, error = chain_values(model.transitions, rewards, gamma)
    assert values == pytest.approx(expected, rel=1e-7)
    assert error < 1e-6 * expected.max()


def test_nothing_paid_is_worth_nothing():
    assert not resolve(walk(4), np.zeros(4)).any()


@pytest.mark.parametrize(
    ("loop", "worth"), [((0, 0), 3), ((2, -1), np.inf), ((1, -2), -np.inf), ((1, -1), np.nan)]
)
def test_endless_loops(loop, worth):
    chain = sparse.csr_array(np.eye(4)[[1, 2, 1, 3]] * [[1], [1], [1], [0.5]])
    values, _ = chain_values(chain, np.array([3.0, *loop, 1]), 1)
    assert values[[0, 3]] == pytest.approx([worth, 2], nan_ok=True)


def test_can_reach_follows_the_arrows():
    line = sparse.eye_array(4, k=1, format="csr")
    assert can_reach(line, np.arange(4) == 2).tolist() == [True, True, True, False]


def test_entries_may_repeat():
    chain = sparse.csr_array(([0.25, 0.75, 0.25, 0.25], [1, 1, 0, 0], [0, 2, 4]), shape=(2, 2))
    assert chain_values(chain, np.ones(2), 1)[0] == pytest.approx([4, 3])


def test_a_chain_too_slow_to_end_for_float64_has_no_value():
    size = 60  # each step forward is ten times less likely than falling back to the first state
    chain = sparse.diags_array([np.full(size - 1, 0.1)], offsets=[1]).tolil()
    chain[:, 0] = 0.9
    values, error = chain_values(chain.tocsr(), -np.ones(size), gamma=1)
    assert np.isnan(values).all()
    assert error == np.inf


def test_a_long_chain_in_no_order_is_not_taken_for_a_band():
    size = 40_000  # The area of its band overflows 32 bits.
    order = np.random.default_rng(0).permutation(size).astype(np.int32)
    line = sparse.csr_array((np.ones(size - 1), (order[1:], order[:-1])), shape=(size, size))
    assert resolve(line, np.ones(size))[order] == pytest.approx(np.arange(1, size + 1))


@pytest.mark.parametrize("width", [1, 3, 30])
def test_sweeps_solve_chains_with_self_loops_repeats_and_empty_rows(width):
    rng, size = np.random.default_rng(width), 60
    offsets = np.append(0, rng.integers(0, width + 1, size).cumsum())
    entries = (rng.random(offsets[-1]) / width, rng.integers(0, size, offsets[-1]), offsets)
    chain = sparse.csr_array(entries, shape=(size, size))
    chain.indices[offsets[:-1][np.diff(offsets) > 0][::3]] = np.flatnonzero(np.diff(offsets))[::3]
    source = rng.normal(size=size)
    found, _ = SweptSystem(chain).solve(bicgstab, source, rtol=1e-12)
    assert found == pytest.approx(np.linalg.solve(np.eye(size) - chain.toarray(), source))
