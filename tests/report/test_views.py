import html
import io
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.report.answers import estimate
from nonmarkov.report.charts import charts_of
from nonmarkov.report.drawing import drawing_of
from nonmarkov.report.forecast import forecast_for
from nonmarkov.report.memory import memory_view
from nonmarkov.report.tables import advice_of
from nonmarkov.report.text import answer, as_text
from nonmarkov.report.timelines import contrast_of
from nonmarkov.report.words import margins


def prose(result):
    return " ".join(as_text(result).split())


def test_the_text_is_a_screenful_of_the_pages_sentences(result):
    text, page = as_text(result), html.unescape(result._repr_html_())
    assert len(text.partition("\nNote:")[0].splitlines()) <= 26
    assert text.replace("\n", "").isprintable()
    told = answer(result)
    for sentence in [told.headline, *list(told.points.values())[:1]]:
        assert sentence in prose(result)
        assert sentence in page


def test_the_headline_follows_the_facts(made):
    solved = made("solve")
    assert answer(solved).headline.endswith("not good enough. A memory of 5 states fixes it.")
    assert answer(replace(solved, converged=False)).headline.endswith("does better.")
    assert "up to 10.6 may be left" in prose(replace(solved, converged=False, upper=30.0))
    assert "proved" not in prose(replace(solved, converged=False, upper=None))
    assert answer(nm.check("non-markov-reward")).headline.endswith("is good enough.")
    one_action = nm.check("non-markov-reward", nm.states.Table([0, 0, 0, 0]))
    assert answer(one_action).headline.endswith("at no cost here.")


def test_a_bound_names_the_agents_that_it_covers(made):
    for result in (made("maze"), nm.discover("t-maze:2")):
        assert "proved that no agent that remembers no rewards can beat" in prose(result)
    for result in (made("solve"), made("discover"), nm.solve("non-markov-reward", steps=99)):
        assert "proved that no agent can beat" in prose(result)


@pytest.mark.parametrize("name", ["played check", "played solve", "played discover", "log solve"])
def test_data_proves_nothing(made, name):
    assert "proved" not in made(name)._repr_html_().casefold()


def test_a_long_witness_keeps_the_step_that_matters(made):
    histories = made("check").witness.histories
    for (steps, _), history in zip(contrast_of(made("check")).lines, histories, strict=True):
        assert len(steps) + sum(step.skipped for step in steps) == len(history) + 1
        assert len(steps) < 8
        assert [step.observation[:5] for step in steps if step.sees_otherwise] == ["sign-"]


def test_the_diagram_has_only_what_can_happen(made):
    maze = made("maze")
    arrows = memory_view(maze.agent, maze.origin.model).diagram.arrows
    seen = sorted(line for arrow in arrows for line in arrow.lines)
    assert seen == ["junction", "junction", "sign-north", "sign-south"]


def test_a_large_memory_is_told_by_its_first_rules():
    counter = nm.states.Automaton((np.arange(1000)[:, None] + [0, 1]) % 1000)
    agent = nm.Agent(counter.bind(nm.load("tiger").interface), np.zeros((1000, 3)))
    rows = memory_view(agent, None).rows
    assert rows[1:] == [(f"state {n}", "listen", f"hear-right → {n + 1}") for n in range(12)]


def test_curves_are_drawn_against_the_closed_form(made):
    learned = made("learn")
    start, entries, _ = charts_of(learned, forecast_for(learned))
    truth = [0.9 / (1 - 0.9**2), 1 / (1 - 0.9**2)]
    assert [series.limit for series in entries.series] == pytest.approx(truth)
    assert start.levels[0][1] == pytest.approx(np.mean(truth))
    for series, stroke in zip(entries.series, drawing_of(entries).strokes, strict=True):
        assert (series.band[0] < series.band[1]).all()
        assert float(stroke.line.rpartition(",")[2]) == pytest.approx(stroke.limit, abs=2)


def test_the_limit_is_that_of_the_runs_own_behaviour():
    runs = [nm.learn("tiger", steps=10**6, gamma=0.5, exploration=each) for each in (1.0, 0.3)]
    assert abs(runs[0].q - runs[1].q).max() > 15
    for run in runs:
        assert run.q == pytest.approx(forecast_for(run).limit, abs=4)


def test_ticks_are_where_their_values_are(made):
    chart, _ = charts_of(made("solve"), None)
    drawing = drawing_of(chart)
    across, down = ({text: at for at, text in each} for each in (drawing.x_ticks, drawing.y_ticks))
    assert drawing.strokes[0].dots[0] == (across["1"], down["-20"])
    assert down["20"] < drawing.levels[0] < down["10"]


@pytest.mark.parametrize(
    ("interval", "text"),
    [
        ((1.12753, 1.17416), "1.128 to 1.174"),
        ((-12345.6, 54321.2), "-12346 to 54321"),
        ((1000.001, 1000.002), "1000.001 to 1000.002"),
        ((0.0042, 1.234), "0.004 to 1.2"),
        ((-np.inf, np.inf), "-inf to inf"),
    ],
)
def test_an_interval_has_the_digits_it_needs(interval, text):
    assert margins(interval) == text


def test_an_estimate_has_the_digits_of_its_interval():
    assert estimate(12.28563, (11.9087, 12.6626)) == "12.29 (95% interval 11.91 to 12.66)"
    assert estimate(26.03, (26.03 - 1e-14, 26.03)) == "26.03 (the episodes showed no spread)"


@pytest.mark.parametrize("width", range(20, 60, 7))
def test_a_spec_is_never_broken_across_lines(made, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    assert "obs, lag(obs, 1)" in as_text(made("log learn"))


def test_overlapping_intervals_show_no_difference(made):
    verdict = made("log check")
    for intervals, words in ((((0, 1), (2, 3)), "differs"), (((0, 2), (1, 3)), "may differ")):
        witness = replace(verdict.witness, intervals=intervals)
        assert words in contrast_of(replace(verdict, witness=witness)).lead


def test_every_result_plots_and_changes_no_setting(result):
    before, had_pyplot = dict(matplotlib.rcParams), "matplotlib.pyplot" in sys.modules
    assert any(axes.has_data() for axes in result.plot().axes)
    assert dict(matplotlib.rcParams) == before
    assert ("matplotlib.pyplot" in sys.modules) == had_pyplot


@pytest.mark.parametrize("name", ["odd check", "odd learn"])
def test_a_name_with_dollars_is_no_formula(made, names, name):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        made(name).plot().savefig(picture := io.StringIO(), format="svg")
    assert names.actions[1] in picture.getvalue()


def test_every_result_has_frames(result):
    assert len(result.to_frame()) >= 1
    assert len(result.to_frame("summary")) == 1


def test_frames_hold_the_results_own_numbers(made, names):
    learned, solved = made("odd learn"), made("solve")
    frame = learned.to_frame()
    assert frame["action"].unique(maintain_order=True).to_list() == names.actions
    for state, action, q, *_ in frame.filter(frame["state"] != "start").iter_rows():
        assert q == learned.q_of(state, action)
    assert frame["visits"].sum() == 1_000
    curve = made("learn").to_frame("curve")
    assert curve.filter(run=3)["reward"].to_list() == made("learn").curve.reward[3].tolist()
    assert solved.to_frame("frontier").row(-1) == (5, pytest.approx(19.3714, abs=1e-4))
    assert solved.to_frame("summary")["interval_low"].item() == solved.interval[0]
    assert solved.to_frame("witness")["observation"][-1] == solved.verdict.witness.state_name
    assert made("plan").to_frame()["state"].to_list() == ["00", "01", "10", "11"]
    with pytest.raises(nm.InputError, match="Did you mean 'frontier'"):
        solved.to_frame("frontire")


def test_a_logs_page_and_frame_give_its_advice(made):
    learned = made("log learn")
    assert learned.to_frame().equals(learned.states_table())
    rows = advice_of(learned, 20, 10, 200).rows
    assert len(rows) == 12
    for meaning, advice, *_ in rows:
        assert advice == ("=coupon" if "script" in meaning.partition("previous")[2] else "nothing")
    assert "better than the logged behaviour" in learned._repr_html_()


def test_a_long_spec_is_abridged_in_sentences_but_given_whole(made):
    spec = f"obs, bins(reward, {list(range(40))})"
    solved = made("played solve")
    state = nm.states.parse(spec).bind(solved.agent.state.interface)
    solved = replace(solved, agent=nm.Agent(state, np.zeros((0, 2))))
    assert "uses obs, bins(reward, […])" in prose(solved)
    assert spec in prose(solved)
    assert spec in solved._repr_html_()


def test_among_a_billion_actions_the_one_shown_is_the_agents(made):
    learned = made("many actions")
    for state, (_, action, q) in enumerate(learned.to_frame().head(20).iter_rows()):
        label = learned.agent.state.label(state)
        advised = learned.agent.reset(np.array(label))
        assert (action, q) == (str(advised), pytest.approx(learned.q_of(label, advised)))


def test_a_page_that_cannot_be_written_is_refused_by_name(made, tmp_path):
    with pytest.raises(nm.InputError, match=r"cannot write .*missing"):
        made("plan").report(tmp_path / "missing" / "report.html")
