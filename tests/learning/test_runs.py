import _thread
import signal
import threading

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.learning import run


@pytest.mark.parametrize(
    ("source", "state"), [("random-mdp", None), ("keys", None), ("tiger", "window(6, obs, action)")]
)
def test_threads_do_not_change_the_result(source, state):
    one, several = (nm.learn(source, state, 200_003, runs=5, threads=n) for n in (1, 3))
    assert np.array_equal(one.tables, several.tables)
    assert one.visits.sum() == 5 * 200_003
    assert not np.array_equal(one.tables[0], one.tables[1])
    assert not np.array_equal(one.q, nm.learn(source, state, 200_003, runs=5, seed=1).q)


def test_a_table_that_grows_equals_one_that_was_listed():
    model = nm.problems.random_mdp(states=2000)
    listed, grown = (
        nm.learn(model, spec, 10**5, runs=2, exploration=0.5) for spec in ("obs", "obs + 0")
    )
    met = [grown.agent.state.label(state) for state in range(grown.agent.states)]
    assert len(met) > 1000
    assert np.array_equal(listed.tables[:, met], grown.tables)


def test_the_curve_follows_the_table():
    result = nm.learn("keys", steps=10**5, runs=3, restart=True)
    assert result.curve.steps[[0, -1]].tolist() == [1000, 10**5]
    assert np.array_equal(result.curve.q[:, -1], result.tables)
    assert result.curve.start_value[:, -1] == pytest.approx(3, abs=0.1)
    constant = nm.Model.from_arrays([[[1]]], [[2.5]], 0.5)
    assert nm.learn(constant, steps=7).curve.reward.tolist() == [[2.5] * 7]


def test_values_are_looked_up_by_the_users_labels():
    result = nm.learn("tiger", "obs, lag(obs, 1)", steps=10**4)
    row = result.agent.state.number((0, 1))
    assert result.q_of(("hear-left", "hear-right"), "open-left") == result.q[row, 1]
    with pytest.raises(nm.InputError, match="Did you mean 'listen'"):
        result.q_of((0, 1), "lisen")
    with pytest.raises(nm.InputError, match="never met"):
        result.q_of((None, 1), 0)


@pytest.mark.parametrize("runs", [1, 4])
def test_ctrl_c_stops_and_keeps_the_tables(runs, request, monkeypatch):
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    learn_until, once = run.learn_until, threading.Lock()

    def interrupting(*arguments):
        learn_until(*arguments)
        if arguments[-1] > 10**6 and once.acquire(blocking=False):
            _thread.interrupt_main()

    monkeypatch.setattr(run, "learn_until", interrupting)
    with pytest.raises(KeyboardInterrupt) as caught:
        nm.learn("keys", steps=10**9, runs=runs)
    assert 0 < caught.value.result.steps < 10**9
    assert caught.value.result.q_of(0, "x") == pytest.approx(3, abs=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"steps": float("nan")}, "steps must be a whole number"),
        ({"runs": -1}, "runs must be at least 1"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"exploration": 0}, "must stay above 0"),
        ({"exploration": 2}, "from 0 to 1"),
        ({"restart": 1.5}, "from 0 to 1"),
        ({"initial": [1, 2, 3]}, r"shape \(3, 2\)"),
        ({"initial": float("inf")}, "finite"),
        ({"gamma": 1.5}, "discount"),
        ({"step_size": 0.1}, "StepSize"),
        ({"state": 3}, "state must be"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(nm.InputError, match=message):
        nm.learn("keys", **settings)


@pytest.mark.parametrize("power", [0.5, 1.1])
def test_step_sizes_outside_the_theorem_are_refused(power):
    with pytest.raises(nm.InputError, match="need not converge"):
        nm.StepSize(power=power)
