from dataclasses import replace

import numpy as np
import pytest

from nonmarkov.errors import InputError
from nonmarkov.processes.model import Model
from nonmarkov.sources.pomdp import read_pomdp, write_pomdp


@pytest.fixture
def reread(tmp_path):
    def reread(model):
        write_pomdp(model, tmp_path / "copy.pomdp")
        return read_pomdp(tmp_path / "copy.pomdp")

    return reread


def random_model(seed, is_mdp=False, **options):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(4, 0.1), (2, 4))
    rewards = rng.normal(size=(2, 4, 4) if seed % 2 else (4, 2)) * 10.0 ** rng.integers(-20, 20)
    shown = None if is_mdp else rng.dirichlet(np.ones(3), (2, 4))
    return Model.from_arrays(moves, rewards, rng.random(), shown, rng.dirichlet([1] * 4), **options)


def assert_same_tables(copy, model):
    assert (copy.gamma, copy.is_mdp) == (model.gamma, model.is_mdp)
    assert np.array_equal(copy.offsets, model.offsets)
    assert np.array_equal(copy.successors, model.successors)
    assert (copy.outcome_rewards is None) == (model.outcome_rewards is None)
    for table in ("probabilities", "start", "rewards", "outcome_rewards"):
        if getattr(model, table) is not None:
            np.testing.assert_allclose(getattr(copy, table), getattr(model, table), rtol=1e-13)
    if not model.is_mdp:
        assert abs(copy.emissions - model.emissions).max() < 1e-15


def value_of_random_play(model):
    size = model.n_states
    moves = model.transitions.toarray().reshape(size, -1, size).mean(axis=1)
    values = np.linalg.solve(np.eye(size) - model.gamma * moves, model.rewards.mean(axis=1))
    return model.start @ values


@pytest.mark.parametrize("is_mdp", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_tables_come_back(reread, seed, is_mdp):
    model = random_model(seed, is_mdp)
    assert_same_tables(reread(model), model)


@pytest.mark.parametrize("is_mdp", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_endings_and_repeated_successors_keep_the_value(reread, seed, is_mdp):
    model = random_model(seed, is_mdp)
    ends = np.random.default_rng(seed).random(len(model.ends)) < 0.4
    model = replace(model, ends=ends, successors=model.successors // 2)
    copy = reread(model)
    assert copy.n_states == model.n_states + 1
    assert value_of_random_play(copy) == pytest.approx(
        value_of_random_play(model), rel=1e-10, abs=0
    )


def test_episodes_still_end_without_a_discount(reread):
    model = Model.from_arrays([[[0.75, 0.25], [0, 1]]], [[1], [0]], 1, start=[1, 0], terminal=[1])
    assert value_of_random_play(reread(model)) == pytest.approx(4)


@pytest.mark.parametrize(
    "names",
    [
        ["a b", "a_b", "a:b", "end"],
        ["x\nR: * : * : * : * 9", "#", "*", ""],
        ["3", "2", "uniform", "s_3"],
        ["é", "è", "T", "start"],
    ],
)
def test_awkward_names_change_nothing_else(reread, names):
    model = random_model(1, state_names=names, action_names=names[:2], terminal=[3])
    copy = reread(model)
    assert len(set(copy.states.names)) == 5
    assert copy.rewards[:4] == pytest.approx(model.rewards, rel=1e-12, abs=0)
    for index, name in enumerate(names):
        assert (copy.states.names[index] == name) == (name in ("a_b", "end", "s_3"))


def test_a_mask_is_refused_and_nothing_is_written(tmp_path):
    model = random_model(0, is_mdp=True, mask=[[1, 0]] * 4)
    with pytest.raises(InputError, match="action mask"):
        write_pomdp(model, tmp_path / "masked.pomdp")
    assert not list(tmp_path.iterdir())


def test_corpus_comes_back(corpus, reread):
    for path in (corpus / "pomdp").iterdir():
        if path.name not in ("reference.tsv", "floatreset.v0.pomdp"):
            model = read_pomdp(path, gamma=0.9)
            assert_same_tables(reread(model), model)
