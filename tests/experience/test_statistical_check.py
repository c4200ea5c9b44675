import memory_tasks as tasks
import pytest

import nonmarkov as nm
from nonmarkov.experience import testing
from nonmarkov.report.text import as_text


def rejections(process, seeds=20):
    verdicts = [nm.check(process, steps=8000, seed=seed) for seed in range(seeds)]
    assert all(verdict.status != "uniform" for verdict in verdicts)
    return sum(verdict.status == "not_uniform" for verdict in verdicts)


@pytest.mark.parametrize("example", [tasks.first_example, tasks.second_example])
def test_uniform_but_not_markov_passes_and_moved_rewards_do_not(example):
    assert rejections(example()) <= 3
    assert rejections(example(0.3), seeds=5) == 5


def test_sparse_markov_data_passes():
    assert rejections(nm.load("FrozenLake8x8-v1", tables=False)) <= 3


def test_it_names_the_feature_two_histories_and_the_gain():
    verdict = nm.check(tasks.echo(3), steps=40_000)
    assert (verdict.status, verdict.feature) == ("not_uniform", "lag(obs, 3)")
    witness = verdict.witness
    low, high = (history.observations for history in witness.histories)
    assert low[-1] == high[-1] == witness.state
    assert low[-4:-3] != high[-4:-3]
    assert witness.values[0] < witness.values[1]
    # Guessing earns a third of each reward after the first three, and remembering earns all.
    gain = sum(0.99**step for step in range(3, 30)) / 30 * 2 / 3
    assert verdict.gain == pytest.approx(gain, abs=0.05)
    assert verdict.gain_interval[0] < verdict.gain < verdict.gain_interval[1]
    assert "lag(obs, 3)" in as_text(verdict)


def test_a_gain_is_measured_for_a_map_that_is_no_spec():
    verdict = nm.check(tasks.echo(1), nm.states.Table([0, 0, 1]), steps=40_000)
    assert verdict.gain_interval[0] > 0.4


def test_less_data_could_miss_more():
    process = tasks.first_example()
    little, much = (nm.check(process, steps=steps).detectable for steps in (2000, 200_000))
    assert little == pytest.approx(10 * much, rel=0.3)


def test_a_gap_within_the_tolerance_does_not_count():
    process = tasks.first_example(0.1)
    assert nm.check(process, steps=40_000).status == "not_uniform"
    assert nm.check(process, tolerance=0.2, steps=40_000).status == "undecided"


def test_p_values_are_even_under_the_null(monkeypatch):
    monkeypatch.setattr(testing, "_SUSPECTS", 1)
    process = tasks.first_example()
    chances = [nm.check(process, steps=4000, seed=seed).p_value for seed in range(60)]
    assert 5 <= sum(chance < 0.25 for chance in chances) <= 25
