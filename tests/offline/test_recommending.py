import json
import pickle

import memory_tasks as tasks
import numpy as np
import polars as pl
import pytest

import nonmarkov as nm
from nonmarkov.processes.log import Log
from nonmarkov.report.data import as_json
from nonmarkov.report.offline_files import write_tables
from nonmarkov.report.offline_text import recommendations
from nonmarkov.report.text import as_text


def ward(rows=3000, seed=0):
    """Dose b suits the sick and a the well. Dose c is given five times, and is lucky each time."""
    rng = np.random.default_rng(seed)
    state = rng.choice(["sick", "well", "=rare"], rows, p=[0.497, 0.497, 0.006])
    dose = np.where(state == "=rare", "b", rng.choice(["a", "b"], rows, p=[0.7, 0.3]))
    reward = ((state == "sick") == (dose == "b")) + rng.normal(0, 0.1, rows)
    lucky = np.flatnonzero(state == "well")[:5]
    dose[lucky], reward[lucky] = "c", 9
    table = {"episode": np.arange(rows) // 10, "step": np.arange(rows) % 10, "state": state}
    return pl.DataFrame(table | {"action": dose, "reward": reward}).sample(
        rows, shuffle=True, seed=1
    )


@pytest.fixture(scope="module")
def learned():
    return nm.learn(nm.load(ward(), gamma=0.5))


def test_it_recommends_only_what_the_data_supports(learned):
    table = learned.states_table().sort("meaning")
    assert table["meaning"].to_list() == ["state = =rare", "state = sick", "state = well"]
    assert table["recommendation"].to_list() == ["b", "b", "a"]
    assert table["fallback"].to_list() == [True, False, False]
    assert table["usual_action"].to_list() == ["b", "a", "a"]
    assert (
        table["visits"].to_list() == ward()["state"].value_counts().sort("state")["count"].to_list()
    )
    assert table["value: c"][2] > table["value: a"][2]
    assert table["value: c"][1] is None
    assert learned.comparison == "better"
    assert "b (fallback)" in "\n".join(recommendations(learned))
    assert json.loads(as_json(learned))["comparison"] == "better"


def test_annotating_keeps_the_users_rows_and_columns(learned):
    other = ward(200, seed=2).filter(pl.col("state") == "well").drop("step")
    for table, marked in ((ward(), learned.annotate()), (other, learned.annotate(other))):
        assert marked.select(table.columns).equals(table)
        assert (marked["state_meaning"] == "state = " + table["state"]).all()
        assert ((marked["recommendation"] == "a") == (table["state"] == "well")).all()
        assert "state_2" in marked.columns


def test_the_files_keep_text_as_text(learned, tmp_path):
    write_tables(tmp_path, learned)
    assert pl.read_csv(tmp_path / "states.csv").height == 3
    marked = pl.read_csv(tmp_path / "annotated.csv")
    assert marked.height == 3000
    assert not marked["state"].str.starts_with("=").any()


def test_a_state_never_seen_gets_the_commonest_action(tmp_path):
    steps = np.arange(600)
    log = Log.from_arrays(steps % 3, 1 + (steps % 5 > 0), 0 * steps, truncated=steps % 30 == 29)
    agent = nm.learn(log, "obs, lag(obs, 1)").agent
    agent.save(tmp_path / "agent.npz")
    for each in (agent, pickle.loads(pickle.dumps(agent)), nm.Agent.load(tmp_path / "agent.npz")):
        assert each.reset(1) == each.step(1, 0.0) == 2


@pytest.mark.parametrize(
    ("task", "state"), [(tasks.echo(3), "lag(obs, 3)"), (tasks.exclusive_or(), None)]
)
def test_solve_finds_a_memory_that_works_in_the_live_process(task, state, tmp_path):
    result = nm.solve(nm.record(task, steps=9000))
    assert state in (None, str(result.agent.state))
    result.agent.save(tmp_path / "agent.npz")
    agent = nm.Agent.load(tmp_path / "agent.npz")
    live = nm.record(task, agent, episodes=30)["reward"].sum() / 30
    assert live > 0.97
    assert result.episode_return == pytest.approx(live, abs=0.03)
    assert (result.comparison, result.verdict.status) == ("better", "not_uniform")
    assert result.memoryless_value < result.interval[0]


def test_a_last_reward_counts_though_no_end_is_flagged():
    table = nm.record(tasks.t_maze(3), steps=20_000).filter(pl.col("action").is_not_null())
    found = nm.discover(table.drop("terminated", "truncated", strict=False))
    assert any("taken as final" in note for note in found.notes)
    live = nm.record(tasks.t_maze(3), found.agent, episodes=20)["reward"].sum() / 20
    assert live == pytest.approx(tasks.t_maze(3).unwrapped.best)


def test_idle_columns_are_dropped_and_continuous_ones_binned():
    rng = np.random.default_rng(0)
    level, dose, pump = rng.normal(size=5000), *rng.integers(0, 2, (2, 5000))
    table = {"episode": np.arange(5000) // 20, "level": level, "ward": rng.integers(0, 5, 5000)}
    table |= {"dose": dose, "pump": pump, "reward": 1.0 * (dose == (level > 0)) + pump}
    log = nm.load(pl.DataFrame(table), action=["dose", "pump"])
    found = nm.discover(log)
    assert "ward" not in str(found.state)
    rows = found.annotate().filter(pl.col("level") > 0.3)
    assert set(rows["recommendation"]) == {"dose = 1, pump = 1"}
    assert nm.discover(log, max_states=1).states == 1


def test_a_function_can_be_the_state():
    log = nm.load(nm.record(tasks.echo(1), steps=3000))
    result = nm.learn(log, lambda history: history.observations[-2:][0])
    assert result.episode_return > 0.95
    assert result.states_table().height == 3


def test_recent_choices_and_outcomes_matter_in_the_reversal_task(corpus):
    path = corpus / "logs" / "human_reversal_3arm.csv"
    log = nm.load(path, action="choice", reward="outcome", step="trial", ignore="correct")
    result = nm.solve(log)
    assert (result.verdict.status, result.shift) == ("not_uniform", None)
    assert all(word in str(result.agent.state) for word in ("action", "reward"))
    assert result.behaviour_return == pytest.approx(log.rewards.sum() / 406)
    assert "nothing that the log leaves out" in " ".join(as_text(result).split())


def test_the_smallest_memory_wins_a_tie():
    """Repeating the last action until a bell rings earns as much, with 13 times the states."""
    rng, rows = np.random.default_rng(2), np.arange(100_000)
    dish, served = rng.integers(0, 3, (2, len(rows)))
    bell = (rng.random(len(rows)) < 0.25) | (rows % 40 == 0)
    table = {
        "episode": rows // 40,
        "dish": dish,
        "bell": 1 * bell,
        "weather": rng.integers(0, 4, len(rows)),
        "action": served,
        "reward": 1.0 * (served == dish[np.maximum.accumulate(rows * bell)]),
        "terminated": rows % 40 == 39,
    }
    found = nm.discover(nm.load(pl.DataFrame(table), gamma=0.97), seconds=1000)
    assert (found.states, found.value) == (3, pytest.approx((1 - 0.97**40) / 0.03, rel=0.02))
