import logged_tasks as tasks
import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import nonmarkov as nm
from nonmarkov.offline.phrases import parsed, subject_of

ROWS = 6000
AGES = np.arange(ROWS) % 10


def log_of(is_final=True, **columns):
    table = pl.DataFrame({"episode": np.arange(ROWS) // 10} | columns)
    return nm.load(table, gamma=1 if is_final else 0.9, finite_horizon=is_final)


def before(column):
    return np.roll(column, 1) * (AGES > 0)


def test_an_easy_log_gets_a_plain_state_and_a_narrow_interval():
    rng = np.random.default_rng(0)
    fever, high = rng.random(ROWS) < 0.4, rng.random(ROWS) < 0.3
    relief = (1 - 2 * before(fever)) * high + rng.normal(0, 0.5, ROWS)
    result = nm.solve(log_of(fever=np.where(fever, "yes", "no"), action=1 * high, reward=relief))
    advice = dict(result.states_table().select("meaning", "recommendation").rows())
    assert (advice["previous fever = yes"], advice["previous fever = no"]) == (0, 1)
    low, top = result.interval
    assert low < 1 + 9 * 0.6 < top < low + 2.5


def test_features_speak_of_the_logs_own_values():
    rng = np.random.default_rng(0)
    dose = rng.choice([1, 50, 900], ROWS)
    given = ((dose == 50).reshape(-1, 10).cumsum(axis=1).ravel() - (dose == 50)) % 2
    verdict = nm.check(log_of(action=dose, reward=1.0 * given))
    assert verdict.feature == "count(action == 50) % 2"


def test_whole_numbers_with_many_values_are_cut_where_it_matters():
    rng = np.random.default_rng(0)
    age, done = rng.integers(20, 90, ROWS), rng.integers(0, 2, ROWS)
    paid = (done == (age > 60)) + rng.normal(0, 0.3, ROWS)
    found = nm.discover(log_of(age=age, action=done, reward=paid))
    assert set(found.states_table()["meaning"]) == {"age < 60.5", "age ≥ 60.5"}


def test_idle_continuous_columns_take_no_bins_from_the_one_that_matters():
    rng = np.random.default_rng(0)
    (level, one, other, noise), done = rng.normal(size=(4, ROWS)), rng.integers(0, 2, ROWS)
    paid = level * done + noise / 2
    log = log_of(False, level=level, one=one, other=other, action=done, reward=paid)
    verdict = nm.check(log)
    assert verdict.status == "undecided"
    assert verdict.states_table()["visits"].min() > 1000


def test_shifted_rewards_are_pointed_at_though_they_need_memory():
    rng = np.random.default_rng(0)
    seen, done = rng.integers(0, 2, (2, ROWS))
    paid = (2 * (done == before(seen)) - 1) * (AGES > 0) + rng.normal(0, 0.3, ROWS)
    assert nm.check(log_of(seen=seen, action=done, reward=paid)).shift is None
    assert nm.check(log_of(seen=seen, action=done, reward=before(paid))).shift == "late"
    assert nm.check(log_of(seen=seen, action=done, reward=np.roll(paid, -1))).shift == "early"


def test_a_harm_that_builds_up_slowly_is_not_called_a_gain():
    world = tasks.tiring_world(0)
    log = world.log(lambda seen, done, paid, actions, rng: int(rng.random() < 0.3))
    pushing = nm.learn(log, "action, lag(action, 1)").agent
    pushing = nm.Agent(pushing.state, np.tile([0, 1], (pushing.states, 1)))
    result, truth = nm.evaluate(log, pushing), world.truth(pushing, 2000)
    assert result.interval[0] < truth < result.interval[1]
    assert max(truth, result.value) < result.behaviour_value


def test_a_slow_harm_is_measured_though_the_logged_actions_come_in_runs():
    def returns(pushes):
        return pushes - lfilter([0, 0.15], [1, -0.92], pushes)

    rng = np.random.default_rng(0)
    done = (rng.random((300, 60)) < np.r_[0.5, [0.15] * 59]).cumsum(axis=1) % 2
    paid = returns(done) + rng.normal(0, 0.5, done.shape)
    table = {"episode": np.arange(done.size) // 60, "action": done.ravel(), "reward": paid.ravel()}
    log = nm.load(pl.DataFrame(table))
    result = nm.evaluate(log, nm.Agent(nm.states.parse("obs").bind(log.interface), [[0, 1]]))
    truth = returns(np.ones(60)) @ 0.99 ** np.arange(60)
    assert truth - 30 < result.interval[0] < truth < result.interval[1]
    assert result.value == pytest.approx(truth, abs=10)


@pytest.mark.parametrize("is_measured", [False, True])
def test_an_action_is_not_advised_where_a_column_ruled_it_out(is_measured):
    """The column tells nothing of rewards, and the logged actions follow another more."""
    rng = np.random.default_rng(0)
    risk, stage = rng.random(ROWS // 10).repeat(10), rng.integers(0, 3, ROWS)
    drug = (rng.random(ROWS) < 0.4 + 0.25 * stage) & (risk < 0.9)
    log = log_of(
        stage=np.array(["early", "middle", "late"])[stage],
        risk=risk if is_measured else np.where(risk < 0.9, "low", "high"),
        noise=rng.normal(size=ROWS),
        action=np.where(drug, "drug", "wait"),
        reward=drug + rng.normal(size=ROWS),
    )
    for result in (nm.learn(log), nm.discover(log)):
        advised = (result.annotate()["recommendation"] == "drug").to_numpy()
        assert not advised[risk >= 0.9].any()
        assert advised[risk < 0.85].mean() > 0.9
        assert log.actions.value(result.agent.policy[-1]) == "wait"


def test_a_live_agent_reads_values_as_the_log_did():
    rng = np.random.default_rng(0)
    done, seen = rng.integers(0, 2, ROWS), rng.integers(0, 3, ROWS)
    for values, asked in ((["mild", "severe", "well"], " Severe"), ([-9, 3, 10**7], 2)):
        log = log_of(obs=np.array(values)[seen], action=done, reward=1.0 * (done == (seen == 1)))
        agent = nm.learn(log).agent
        assert [agent.reset(each) for each in (*values, asked)] == [0, 1, 0, 1]
    log = log_of(dose=np.array([1, 2, 5000])[seen], action=done, reward=1.0 * (done == (seen == 1)))
    assert [nm.learn(log).agent.reset({"dose": each}) for each in (1, 2, 5000)] == [0, 1, 0]


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("lag(obs['fever'], 1) == 'yes'", "(previous fever = yes)"),
        ("count(action == 'push') % 2", "((times so far that action = push) modulo 2)"),
        ("clock - last(clock, where=bins(reward, [0.5]) == 1)", "(steps since reward ≥ 0.5)"),
        ("last(obs['mood'], where=action == 2)", "(last mood when previous action = 2)"),
    ],
)
def test_features_are_put_in_words(feature, words):
    assert subject_of(parsed(feature)) == words


def test_an_automatons_states_are_named_by_a_history():
    item = np.random.default_rng(0).choice(["door", "key"], ROWS)
    log = log_of(item=item, action=AGES % 2, reward=1.0 * AGES)
    result = nm.learn(log, "automaton(item, [[0, 1], [2, 1], [2, 2]])")
    assert "memory of item = 2 (as after key → door)" in result.states_table()["meaning"]


@pytest.mark.parametrize("state", ["obs", "obs, lag(obs, 1)"])
def test_a_model_may_have_labels_that_the_log_lacks(state):
    moves = np.tile(np.eye(3)[[1, 2, 2]], (2, 1, 1))
    pays, names = [[1, 0], [0, 1], [0, 1]], ["mild", "severe", "cured"]
    model = nm.Model.from_arrays(moves, pays, 0.5, start=[1, 0, 0], state_names=names)
    done = 1 * (np.random.default_rng(0).random(400) < 0.7)
    table = {"episode": np.arange(400) // 2, "obs": names[:2] * 200, "action": done}
    log = nm.load(pl.DataFrame(table | {"reward": 1 * (done == np.arange(400) % 2)}), gamma=0.5)
    assert nm.evaluate(model, nm.learn(log, state).agent).value == pytest.approx(2)
