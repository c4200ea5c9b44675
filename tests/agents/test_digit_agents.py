import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.agents.playing import estimate
from nonmarkov.agents.shared_agent import SharedAgent
from nonmarkov.agents.terms import ONE, ORDER, RAMP, TENT, Terms


@pytest.fixture(scope="module", params=["exact", "shared"])
def learned(request):
    return nm.learn("ordering:products=40", steps=1500, mode=request.param)


def test_a_saved_or_copied_agent_acts_alike(learned, tmp_path):
    learned.agent.save(tmp_path / "agent.npz")
    mask = [[0, 1, 1, 0]] * 40
    for other in (nm.Agent.load(tmp_path / "agent.npz"), pickle.loads(pickle.dumps(learned.agent))):
        assert repr(other) == repr(learned.agent)
        for market in range(3):
            assert np.array_equal(other.reset(market), learned.agent.reset(market))
            masked = other.step(market, 0.0, mask)
            assert np.array_equal(masked, learned.agent.step(market, 0.0, mask))
            assert set(masked) <= {1, 2}


def test_a_file_that_points_outside_its_arrays_is_refused(learned, tmp_path):
    learned.agent.save(path := tmp_path / "agent.npz")
    arrays = dict(np.load(path))
    arrays["pairs" if learned.mode == "exact" else "products"][-1, -1] = (
        255 if learned.mode == "exact" else 10**6
    )
    np.savez(path, **arrays)
    with pytest.raises(nm.InputError, match="damaged"):
        nm.Agent.load(path)


def test_bad_masks_and_actions_are_named(learned):
    with pytest.raises(nm.InputError, match="allows no action"):
        learned.agent.reset(0, [[0, 0, 0, 0]] + [[1, 1, 1, 1]] * 39)
    with pytest.raises(nm.InputError, match="mask"):
        learned.agent.reset(0, [1, 0, 1])
    with pytest.raises(nm.InputError, match="q_of, action"):
        learned.q_of(0, [4] * 40)
    with pytest.raises(nm.InputError, match="too many to list"):
        _ = learned.agent.q


@pytest.mark.parametrize("mode", ["exact", "shared"])
def test_the_exact_value_on_a_model_is_what_playing_earns(mode):
    model = nm.problems.random_mdp(states=4, actions=100, gamma=0.6)
    model = replace(model, mask=np.random.default_rng(0).random((4, 100)) < 0.5)
    agent = nm.learn(model, steps=600, mode=mode).agent
    exact = nm.evaluate(model, agent)
    assert exact.exact
    assert estimate(model, agent, 4000, 0, 200_000).value == pytest.approx(exact.value, abs=0.01)


def _random_agent(seed, counts, terms, with_load):
    rng, fields = np.random.default_rng(seed), len(counts)
    process = nm.Simulator(
        print, reset=print, observations=2, actions=nm.Simulator.factors(*counts)
    )
    atoms = [ONE, *((f, TENT, rank, 1, 0.3) for f in range(fields) for rank in range(counts[f]))]
    atoms += [(fields, TENT, 1, 1, 0), (fields + 2, RAMP, 5, 2, 0)]
    products = np.zeros((terms + 1, ORDER), dtype=np.int64)
    products[:terms, 1:] = rng.integers(len(atoms) - 1, size=(terms, 3))
    products[-1, -1] = with_load * (len(atoms) - 1)
    model = Terms(np.array(atoms), products, rng.normal(size=terms + 1), rng.random((1, fields)))
    state = nm.states.parse("obs").bind(process.interface)
    return SharedAgent(state, nm.codes.Positional(process.actions), model, True)


@pytest.mark.parametrize("seed", range(10))
def test_elimination_finds_the_maximum_with_and_without_masks(seed):
    counts = (2, 3, 1, 4, 2, 3, 2, 2)
    agent, rng = _random_agent(seed, counts, 14, False), np.random.default_rng(seed)
    every = np.array(list(itertools.product(*map(range, counts))))
    by_field = [rng.permutation(count) < max(count - 1, 1) for count in counts]
    joint = np.all([flags[ranks] for flags, ranks in zip(by_field, every.T, strict=True)], axis=0)
    flat = rng.random(len(every)) < 0.1
    for state in range(2):
        for mask, allowed in ((None, slice(None)), (by_field, joint), (flat, flat)):
            found = agent.value_of(state, agent.reset(state, mask))
            assert found == pytest.approx(agent.q[state, allowed].max(), abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_tangents_come_near_the_maximum_behind_a_gate(seed):
    plain, stake = _random_agent(seed, (2,) * 12, 40, False), (-1) ** seed * 3.0
    gates = np.arange(41) % 2
    terms = replace(plain.terms, weights=plain.terms.weights * (1 + 5 * gates))
    plain_part, odds = (
        SharedAgent(plain.state, plain.code, replace(terms, weights=terms.weights * own), True).q
        for own in (1 - gates, gates)
    )
    gated = replace(terms, gates=gates, stakes=np.array([stake]))
    agent = SharedAgent(plain.state, plain.code, gated, True)
    assert agent.q == pytest.approx(plain_part + stake / (1 + np.exp(-odds)))
    assert agent.value_of(0, agent.reset(0)) > agent.q[0].max() - 0.15 * agent.q[0].std()


@pytest.mark.parametrize("seed", range(5))
def test_local_search_copes_with_dense_couplings_and_a_load(seed):
    agent = _random_agent(seed, (2,) * 16, 300, True)
    found = agent.value_of(0, agent.reset(0))
    assert found > agent.q[0].max() - 0.05 * agent.q[0].std()
