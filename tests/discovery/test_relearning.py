import numpy as np
import pytest

from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery import relearning
from nonmarkov.discovery.relearning import learn_on
from nonmarkov.errors import InputError
from nonmarkov.problems import tiger
from nonmarkov.states import Automaton


@pytest.fixture
def counter():
    """Net growls from -4 to 4, which is Q-uniform for tiger but for the clipping."""
    table = np.full((9, 3, 2), 4)
    table[:, 0] = np.clip(np.arange(9)[:, None] + [1, -1], 0, 8)
    return Automaton(table, start=4).bind(tiger().interface)


@pytest.mark.parametrize("target", [None, 19.37])
def test_it_learns_tiger(counter, target):
    learned = learn_on(tiger(), counter, target=target)
    assert exact_evaluation(tiger(), learned.agent).value == pytest.approx(19.3714, abs=1e-3)
    assert learned.steps <= 10**7


@pytest.mark.parametrize("steps", [1, 1000, 2_500_000, 7_654_321])
def test_steps_are_a_hard_budget_over_all_runs(counter, monkeypatch, steps):
    taken, q_learn = [], relearning.q_learn

    def counted(model, state_map, settings):
        assert np.ndim(settings.initial) == 0
        run = q_learn(model, state_map, settings)
        taken.append(run.visits.sum())
        return run

    monkeypatch.setattr(relearning, "q_learn", counted)
    assert learn_on(tiger(), counter, steps, target=1000).steps == sum(taken) == steps


def test_the_same_seed_gives_the_same_table(counter):
    one, same, other = (learn_on(tiger(), counter, 10_000, seed).q for seed in (1, 1, 2))
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)


def test_a_bad_budget_is_named(counter):
    with pytest.raises(InputError, match="steps"):
        learn_on(tiger(), counter, 0, target=1)
