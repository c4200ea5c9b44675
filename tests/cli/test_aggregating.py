import json
import math

import pytest

import nonmarkov as nm


@pytest.mark.parametrize("source", ["random-mdp", "tiger"])
@pytest.mark.parametrize("flags", [(), ("--binary",)])
def test_aggregate_saves_an_agent_of_the_value_it_reports(run, source, flags):
    result = json.loads(run("aggregate", source, "--epsilon", 0.1, *flags, "--json")[1])
    assert result["loss"] <= 0.1
    assert result["binary"] == bool(flags)
    code, text, _ = run("aggregate", source, "--epsilon", 0.1, *flags, "--out", "out")
    assert (code, f"{result['states']} states" in text) == (0, True)
    value = nm.evaluate(source, nm.Agent.load("out/agent.npz")).value
    assert value == pytest.approx(result["value"])


def test_aggregate_takes_a_width_or_the_theorems(run):
    command = "aggregate", "random-mdp", "--epsilon", 0.1, "--gamma", 0.9, "--json", "--grid"
    assert json.loads(run(*command, 0.25)[1])["width"] == 0.25
    assert json.loads(run(*command, "theorem")[1])["width"] == pytest.approx(0.1 * 0.01 / 2)


@pytest.mark.parametrize(
    ("text", "count"),
    [("1_000", 1000), ("2^64", 2**64), ("10**400", 10**400), ("3e30", 3 * 10**30)],
    ids=["plain", "caret", "stars", "scientific"],
)
def test_bounds_reads_large_counts(run, text, count):
    result = json.loads(
        run("bounds", "--actions", text, "--gamma", 0.9, "--epsilon", 0.1, "--json")[1]
    )
    assert result["log10_actions"] == math.log10(count)
    assert result["theorem_5_3"] == nm.state_bounds(count, 0.9, 0.1).theorem_5_3


@pytest.mark.parametrize(
    ("actions", "gamma", "shown"),
    [(256, 0.9, "10^1101.064"), ("1e400", 0.9, "10^(10^400.634)"), (2, 0, "none at gamma = 0")],
)
def test_bounds_as_text(run, actions, gamma, shown):
    assert shown in run("bounds", "--actions", actions, "--gamma", gamma, "--epsilon", 0.1)[1]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("bounds --actions many --gamma 0.9 --epsilon 0.1", "whole number"),
        ("bounds --actions 9^999999999 --gamma 0.9 --epsilon 0.1", "binary digits"),
        ("bounds --actions 4 --gamma 1 --epsilon 0.1", "below 1"),
        ("aggregate tiger --epsilon 0.1 --grid fine", "unknown"),
        ("aggregate tiger --epsilon -1", "epsilon"),
    ],
)
def test_bad_input_exits_with_2(run, command, complaint):
    code, out, error = run(*command.split())
    assert (code, out, complaint in error) == (2, "", True)
