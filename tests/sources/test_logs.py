"""What a table's columns mean, whatever file they came from."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nonmarkov as nm
from nonmarkov.processes.log import OPEN_ENDS_NOTE
from nonmarkov.processes.spaces import Interval
from nonmarkov.sources.logs import fields, sheet


def table(**columns):
    plain = {
        "episode": [1, 1, 1, 2, 2],
        "obs": [0, 1, 2, 0, 1],
        "action": [1, 0, 1, 1, 0],
        "reward": [0.5, 0.0, 1.0, -2.0, 3.0],
    }
    return pl.DataFrame({k: v for k, v in (plain | columns).items() if v is not None})


def steps(log):
    return [
        each.tolist() for each in (log.seen, log.taken, log.rewards, log.terminated, log.offsets)
    ]


def refused(frame, message, **options):
    with pytest.raises(nm.InputError, match=message):
        nm.load(frame, **options)


@pytest.mark.parametrize("column", ["obs", "action"])
@pytest.mark.parametrize("twin", ["High", "HIGH ", "high.", "\uff48\uff49\uff47\uff48"])
def test_a_word_is_one_label_however_it_is_spelled(column, twin):
    clean, typed = (
        nm.load(table(**{column: [first, "no", "high", "no", "high"]})) for first in ("high", twin)
    )
    assert (steps(typed), typed.interface) == (steps(clean), clean.interface)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("obs", ["Aa", "Aa", "aa", "b", "b"]),
        ("obs", ["AaBb", "AaBb", "aabb", "b", "b"]),
        ("episode", ["ann", "ann", "Ann", "bob", "bob"]),
    ],
)
def test_letter_case_that_may_carry_meaning_is_not_guessed_at(column, cells):
    refused(table(**{column: cells}), f"row 2, column '{column}': '{cells[2]}' is nearly")
    declared = pl.Series(cells, dtype=pl.Enum(sorted(set(cells))))
    log = nm.load(table(**{column: declared}))
    assert (log.observations.size if column == "obs" else log.n_episodes) == 3


@pytest.mark.parametrize("column", ["episode", "obs", "action"])
@pytest.mark.parametrize("word", ["NA", "n/a", "#REF!"])
def test_a_word_for_a_missing_cell_is_no_label(column, word):
    refused(table(**{column: ["x", "x", word, "y", "y"]}), f"row 2, column '{column}'")


def long_table(**columns):
    rng, rows = np.random.default_rng(0), np.arange(120)
    obs, action, reward = rng.integers(0, 3, (3, 120))
    return table(episode=rows // 10, obs=obs, action=action, reward=reward).with_columns(**columns)


@pytest.mark.parametrize("slip", ["O", "about 1", "None", "obs"])
def test_a_slip_does_not_turn_numbers_into_labels(slip):
    cells = long_table()["obs"].cast(pl.String).scatter(7, slip)
    refused(long_table(obs=cells), f"row 7, column 'obs': '{slip}' is not a number")


def test_measurements_with_units_are_not_dropped_as_free_text():
    refused(long_table(weight=pl.Series([f"{at / 2} kg" for at in range(120)])), "has a unit")


@pytest.mark.parametrize("form", ["{},0", "{}.0", " {}"])
def test_ids_mean_the_same_however_they_are_saved(form):
    ids = pl.Series([form.format(at // 10) if at != 15 else "1" for at in range(120)])
    assert steps(nm.load(long_table(episode=ids))) == steps(nm.load(long_table()))


def test_a_row_of_totals_is_no_episode():
    refused(table(episode=["1", "1", "2", "2", "Total"]), "row 4, column 'episode': 'Total'")


@pytest.mark.parametrize("name", ["Trial no", "seen on"])
def test_rows_out_of_the_order_of_an_unnamed_column(name):
    times = pl.Series(np.arange(120) % 10)
    frame = long_table(
        **{name: times if name == "Trial no" else times.cast(pl.Int32).cast(pl.Date)}
    )
    nm.load(frame)
    refused(frame.reverse(), f"Pass step='{name}'")
    assert steps(nm.load(frame.reverse(), step=name)) == steps(nm.load(long_table()))


def test_an_unnamed_column_of_episodes_is_not_observed():
    frame = long_table().rename({"episode": "episode_id"})
    refused(frame, "Pass episode='episode_id'")
    assert nm.load(frame, ignore="episode_id").n_episodes == 1
    assert nm.load(long_table().drop("episode").rename({"obs": "subject"})).n_episodes == 1


@pytest.mark.parametrize(
    "total",
    [pl.col("reward").sum(), pl.col("reward").cum_sum(), pl.col("reward").cum_sum(reverse=True)],
)
def test_sums_of_rewards_to_come_are_not_observed(total):
    earned = (pl.col("reward").cum_sum() - pl.col("reward")).over("episode")
    log = nm.load(long_table(earned=earned, score=total.over("episode")))
    assert log.observations.keys == ("obs", "earned")
    assert "left out: 'score'" in log.notes[0]


def test_a_closing_row_may_hold_the_action_minus_one():
    def closed(action, reward):
        last = pl.when(pl.int_range(120) % 10 == 9)
        cells = {"action": action, "reward": reward}
        return long_table(**{key: last.then(cell).otherwise(key) for key, cell in cells.items()})

    assert steps(nm.load(closed(-1, 0))) == steps(nm.load(closed(None, None)))
    assert nm.load(closed(-1, 5)).n_steps == 120
    refused(closed(1, None), "row 9.*rewards may be a row early")


def test_the_default_layout():
    log = nm.load(table())
    assert steps(log) == [
        [[0], [1], [2], [0], [1]],
        [[1], [0], [1], [1], [0]],
        [0.5, 0, 1, -2, 3],
        [False] * 5,
        [0, 3, 5],
    ]
    assert log.notes[0] == (
        "Read 5 steps in 2 episodes by 'episode', in the order of the rows; "
        "seen: 'obs' (3 values); action: 'action' (2 values); reward: 'reward'."
    )


def test_an_end_is_terminal_only_when_the_user_says_so():
    assert OPEN_ENDS_NOTE in nm.load(table()).notes
    for source in (table(), nm.load(table())):
        log = nm.load(source, finite_horizon=True)
        assert log.terminated.tolist() == [0, 0, 1, 0, 1]
        assert not log.truncated.any()
        assert OPEN_ENDS_NOTE not in log.notes
    log = nm.load(table(terminated=["no", "", "Yes", "no", "no"]))
    assert (log.terminated.tolist(), log.truncated.tolist()) == ([0, 0, 1, 0, 0], [0, 0, 0, 0, 1])


def test_a_done_column_is_neither_guessed_at_nor_observed():
    frame = table(done=[0, 0, 1, 0, 1])
    refused(frame, "terminated='done'.*truncated='done'")
    assert nm.load(frame, terminated="done").terminated.sum() == 2
    assert nm.load(table(done=[1, 0, 0, 0, 1])).seen.shape == (5, 2)


def test_flags_divide_a_table_without_episodes():
    assert nm.load(table(episode=None)).offsets.tolist() == [0, 5]
    assert nm.load(table(episode=None, terminated=[0, 1, 0, 0, 0])).offsets.tolist() == [0, 2, 5]
    refused(table(terminated=[0, 1, 0, 0, 0]), "row 1, column 'terminated': the episode ends here")


@pytest.mark.parametrize("ids", [lambda e: e - 7, lambda e: e / 4, lambda e: e.astype(str)])
@pytest.mark.parametrize("times", [lambda t: t, lambda t: t * 0.3, lambda t: t * 2**55 - 2**60])
def test_the_order_of_rows_makes_no_difference(ids, times):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 30, size=40)
    rewards = rng.normal(size=lengths.sum())
    frame = pl.DataFrame(
        {
            "episode": ids(np.repeat(np.arange(40), lengths)),
            "step": times(np.concatenate([np.arange(length) for length in lengths])),
            "action": rng.choice(["b", "a"], size=len(rewards)),
            "reward": rewards,
        }
    ).sample(fraction=1, shuffle=True, seed=1)
    log = nm.load(frame)
    assert log.rewards.tolist() == rewards.tolist() == log.table()["reward"][log.rows].to_list()
    assert np.diff(log.offsets).tolist() == lengths.tolist()
    assert log.table().equals(frame)


def test_interleaved_episodes_keep_their_rows_in_order():
    assert steps(nm.load(table()[[3, 0, 1, 4, 2]])) == steps(nm.load(table()))


def test_several_columns_may_name_an_episode_and_a_step():
    frame = table(episode=None, who=list("aabbb"), day=[1, 2, 1, 1, 1], block=[1, 1, 2, 1, 1])
    log = nm.load(
        frame.with_columns(n=pl.Series([1, 1, 1, 2, 1])), episode="who,day", step=["block", "n"]
    )
    assert (log.offsets.tolist(), log.rows.tolist()) == ([0, 1, 2, 5], [0, 1, 4, 3, 2])


def test_repeated_and_missing_steps():
    refused(table(step=[0, 1, 1, 0, 1]), "row 2, column 'step': row 1 is step 1 of the same")
    refused(table(episode=None, step=[0, 1, 2, 0, 1]), "tells episodes apart")
    gappy = table(step=[0, 1, 3, 0, 1])
    refused(gappy, "row 2, column 'step': step 3 follows step 1")
    assert nm.load(gappy, gaps="join").offsets.tolist() == [0, 3, 5]
    assert nm.load(gappy, gaps="cut").offsets.tolist() == [0, 2, 3, 5]
    assert nm.load(table(step=[0, 7, 21, 0, 14])).offsets.tolist() == [0, 3, 5]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%b %d, %Y",
        "%Y-%m-%dT%H:%M:%S+01:00",
        None,
    ],
)
def test_dates_give_the_order(form):
    days = [datetime.datetime(*day) for day in [(2024, 2, 1), (2023, 12, 25), (2024, 1, 2)] * 2][:5]
    frame = table(when=[day.strftime(form) if form else day for day in days])
    assert nm.load(frame, step="when").rows.tolist() == [1, 2, 0, 4, 3]


def test_a_day_that_could_be_a_month_is_refused_only_if_it_matters():
    frame = table(step=["01/02/2024", "02/01/2024", "03/03/2024", "01/01/2024", "02/01/2024"])
    refused(frame, "day or the month first")
    assert nm.load(frame, date_format="%d/%m/%Y").rows.tolist() == [1, 0, 2, 3, 4]
    assert nm.load(frame, date_format="%m/%d/%Y").rows.tolist() == [0, 1, 2, 3, 4]
    assert nm.load(frame[1:]).n_steps == 4
    refused(table(step=["2024-01-01"] * 4 + ["soon"]), "row 4, column 'step': 'soon' is neither")


def test_a_closing_row_holds_the_last_observation():
    frame = table(
        action=[1, 0, None, 1, None],
        reward=[0.5, 0.0, None, -2.0, None],
        terminated=[0, 0, 1, 0, 0],
    )
    log = nm.load(frame)
    assert steps(log) == [[[0], [1], [0]], [[1], [0], [1]], [0.5, 0, -2], [0, 1, 0], [0, 2, 3]]
    assert (log.last_seen.tolist(), log.rows.tolist()) == ([[2], [1]], [0, 1, 3])


def test_only_cut_episodes_need_a_closing_row():
    log = nm.load(
        table(action=[1, 0, 1, 1, None], reward=[1, 1, 1, 1, None], terminated=[0, 0, 1, 0, 0])
    )
    assert (log.offsets.tolist(), log.last_seen[1].tolist()) == ([0, 3, 4], [1])


def test_rewards_a_row_late_are_pointed_out():
    refused(table(action=[1, 0, None, 1, None], reward=[None, 1, 0, None, 1]), "a row late")
    refused(table(action=[1, 0, None, 1, None], reward=[0, 1, 2, 0, 1]), "row 2.*a row late")


def test_the_next_observation_is_not_seen_early():
    log = nm.load(table(next_obs=[1, 2, 7, 1, 4]))
    assert steps(log) == steps(nm.load(table()))
    assert log.last_seen.tolist() == [[7], [4]]


@pytest.mark.parametrize("column", ["episode", "obs", "action", "reward"])
@pytest.mark.parametrize("row", [1, 4])
@pytest.mark.parametrize("gap", [None, float("nan")])
def test_a_missing_cell_is_named(column, row, gap):
    cells = table()[column].cast(float).scatter(row, gap)
    refused(table(**{column: cells}), f"row {row}, column '{column}': the cell is empty")


def test_actions_are_the_users_own_values():
    assert steps(nm.load(table(action=[1.0, 0.0, 1.0, 1.0, 0.0]))) == steps(nm.load(table()))
    for cells in (
        ["go", "stay", "go", "go", "go"],
        [0, 250, 1000, 0, 0],
        [2, 1, 1, 1, 2],
        [0.5, 1.0] * 2 + [1.0],
    ):
        log = nm.load(table(action=cells))
        assert log.actions.size == len(set(cells))
        assert [log.actions.value(index) for index in log.taken[:, 0]] == cells
    log = nm.load(table(drug=list("abaab")), action=["drug", "action"])
    assert log.actions.value(log.actions.index(("b", 0))) == {"drug": "b", "action": 0}


def test_labels_that_look_the_same_are_the_same():
    log = nm.load(table(action=["é a", "e\u0301 a", "é\u00a0a ", "b", "b"]))
    assert log.taken[:, 0].tolist() == [1, 1, 1, 0, 0]


def test_kinds_of_observation():
    rng, rows = np.random.default_rng(0), 3000
    frame = pl.DataFrame(
        {
            "episode": np.arange(rows) // 10,
            "age": rng.integers(18, 90, rows),
            "income": rng.integers(10**4, 10**6, rows),
            "code": rng.choice([10001, 94110], rows),
            "weight": rng.normal(size=rows),
            "ticket": [f"t{row}" for row in rng.permutation(rows)],
            "number": np.arange(rows),
            "day": ["2024-01-01"] * rows,
            "action": rng.integers(2, size=rows),
            "reward": 1,
        }
    )
    log = nm.load(frame)
    assert log.observations.keys == ("age", "income", "code", "weight")
    age, income, code, weight = log.observations.fields
    assert (age.start, age.count, code.values) == (18, 72, (10001, 94110))
    assert isinstance(income, Interval)
    assert isinstance(weight, Interval)
    assert "'ticket' (ids or free text), 'number' (row numbers), 'day' (dates)" in log.notes[0]
    assert log.observations.flatten(frame.row(5, named=True)) == log.seen[5].tolist()
    assert log.observations.assemble(iter(log.seen[5]))["code"] == frame["code"][5]
    assert nm.load(frame, observe="ticket").observations.size == rows


def agent_for(log, spec, *keys):
    """Takes action 1 in the states listed, and 0 elsewhere."""
    bound = nm.states.parse(spec).bind(log.interface).knowing(np.array(keys, dtype=float))
    return nm.Agent(bound, [[0, 1]] * len(keys))


def test_specs_and_agents_use_the_columns_names_and_labels():
    moods = ["low", "high", "low", "low", "high"]
    columns = {"obs": None, "my mood": moods, "clock": [3, 4, 5, 3, 3], "action": list("yxyyx")}
    log = nm.load(table(**columns))
    assert "obs['my mood'], obs['clock']" in log.notes[1]
    agent = agent_for(log, "obs['my mood'] == 'low', obs['clock'], clock", [1, 4, 0])
    assert agent.reset({"my mood": "low", "clock": 4}) == agent.reset(("low", 4)) == "y"
    assert agent.step(("low", 4), 0.0, action="x") == agent.reset(("high", 4)) == "x"
    with pytest.raises(nm.InputError, match="Did you mean 'low'"):
        agent.reset(("lwo", 4))


def test_the_search_may_compare_labels_by_position():
    agent = agent_for(nm.load(table(obs=list("abcab"))), "obs == 2", [1])
    assert [agent.reset(seen) for seen in "abc"] == [0, 0, 1]


def test_one_column_is_a_plain_value_and_none_is_nothing():
    agent = agent_for(nm.load(table(obs=None, age=[30, 31, 32, 30, 31])), "age", [32])
    assert [agent.reset(seen) for seen in (31, 32, {"age": 32}, 95)] == [0, 1, 1, 1]
    log = nm.load(table(), ignore="obs")
    assert log.observations.size == 1
    assert agent_for(log, "obs, clock", [0, 0]).reset() == 1


def test_lists_and_records_become_fields():
    cells = [{"at": [row, 1], "lit": row > 2} for row in range(5)]
    log = nm.load(table(obs=cells))
    assert [log.observations.flatten(cell) for cell in cells] == log.seen.tolist()
    assert log.seen[4].tolist() == [4, 1, 1]
    refused(table(obs=[[1], [1], [1, 2], [1], [1]]), "row 2, column 'obs': a list of 2")


def test_pandas_frames():
    frame = table(obs=list("abcab"), step=[0, 1, 2, 0, 1]).to_pandas()
    frame = frame.astype({"obs": "category", "action": "Int64"})
    frame["step"] = pd.to_datetime(frame["step"], unit="D", utc=True)
    log = nm.load(frame.iloc[::-1].set_index("episode"))
    assert steps(log) == steps(nm.load(table().lazy()))
    frame.loc[:, "reward"] = 9.0
    assert log.rewards.max() == log.table()["reward"].max() == 3
    refused(pd.concat([frame, frame["obs"]], axis=1), "columns 2 and 6 are both named 'obs'")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": "rewrad"}, "no column 'rewrad' for reward. Did you mean 'reward'"),
        ({"ignore": "action"}, "no column 'action'. Name the one to use with action="),
        ({"action": "obs", "observe": "obs"}, "both as action and as observe"),
        ({"terminated": True}, "finite_horizon=True"),
        ({"terminated": "obs"}, "row 2, column 'obs': 2 is not true or false"),
        ({"gaps": "skip"}, "'join' or 'cut'"),
        ({"sheet": "one"}, "sheet does not apply"),
    ],
)
def test_faulty_options(options, message):
    refused(table(), message, **options)


def test_other_sources_take_no_log_options():
    for source in ("tiger", nm.load(table())):
        refused(source, "the option action does not apply", action="choice")


def test_limits(monkeypatch):
    monkeypatch.setattr(fields, "MOST_LABELS", 2)
    refused(table(action=list("abcab")), "3 labels; the limit is 2")
    monkeypatch.setattr(sheet, "MOST_ROWS", 4)
    refused(table(), "5 rows; the limit is 4")


def test_a_log_from_arrays_has_a_table_that_loads():
    log = nm.Log.from_arrays([[0, 1], [2, 0], [1, 1]], [0, 1, 0], [1, 2, 3], [0, 1, 0])
    assert log.rows is None
    assert steps(nm.load(log.table())) == steps(log)


def test_the_real_logs(corpus):
    people = nm.load(
        corpus / "logs/human_reversal_3arm.csv", action="choice", reward="outcome", observe=[]
    )
    assert (people.n_episodes, people.n_steps, people.actions.size) == (406, 406 * 90, 3)
    rat = nm.load(
        corpus / "logs/rat_psytrack.csv",
        step="trial",
        action="choice",
        reward="correct",
        ignore="answer",
    )
    assert (rat.n_episodes, rat.observations.keys, rat.actions.value(0)) == (80, ("s1", "s2"), 1)


def test_an_agent_from_a_log_opens_again(tmp_path):
    log = nm.load(table(obs=None, mood=list("abaab"), age=[3, 4, 5, 3, 3], action=list("yxyyx")))
    agent_for(log, "mood == 'a', age", [1, 5]).save(tmp_path / "agent.npz")
    agent = nm.Agent.load(tmp_path / "agent.npz")
    assert agent.state.interface == log.interface
    assert [agent.reset(seen) for seen in [("a", 9), ("b", 5)]] == ["y", "x"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("code == 5000", [0, 1, 0]),
        ("code > 100", [0, 1, 1]),
        ("code <= 5000", [1, 1, 0]),
        ("100 < code", [0, 1, 1]),
        ("bins(code, [100])", [0, 1, 1]),
        ("bins(code, 2)", [0, 0, 1]),
        ("bins(code, 2, 0, 9000)", [0, 1, 1]),
        ("code + 5 == 15", [1, 0, 0]),
        ("code % 9 == 0", [0, 0, 1]),
        ("min(code, 6000) == 5000", [0, 1, 0]),
        ("total(code) > 4000", [0, 1, 1]),
    ],
)
def test_specs_compare_listed_numbers_by_value(spec, expected):
    frame = table(obs=None, code=[10, 5000, 90000, 10, 10])
    agent = agent_for(nm.load(pl.concat([frame] * 2)), spec, [1])
    assert [agent.reset(code) for code in (10, 5000, 90000)] == expected
