import pytest

import nonmarkov as nm


def test_example_1_is_not_markov():
    """The paper's own figures: two histories of state 0 that differ in what follows."""
    one, other = (nm.state_process("non-markov-reward", [seen]) for seen in ("00", "10"))
    assert (one.state, other.state, one.exact) == (0, 0, True)
    assert (one.probability(0, action=0), other.probability(0, action=0)) == (0.5, 0)
    assert {outcome.reward for outcome in one.outcomes} == {0.45 / 1.9}


def test_a_pomdp_is_filtered_by_bayes_rule():
    heard = ["hear-left"] * 2
    found = nm.state_process("tiger", [None, *heard], ["listen"] * 2, state="count(obs == 0)")
    left = 0.85**2 / (0.85**2 + 0.15**2)
    assert found.state == 2
    assert found.probability(3, action=0) == pytest.approx(0.85 * left + 0.15 * (1 - left))
    eaten = sum(each.probability for each in found.outcomes if each.action == 1 and each.reward < 0)
    assert eaten == pytest.approx(left)


def test_example_2_is_sampled_with_intervals():
    process = nm.problems.keys(least_chance=0.2)
    found = nm.state_process(process, [None, "accepted", "rejected"], "xy", samples=1000)
    accepted = next(each for each in found.outcomes if each.action == 0 and each.state == 0)
    assert not found.exact
    assert accepted.interval[0] < 0.5 < accepted.interval[1] < 0.57
    assert accepted.reward == pytest.approx(1 - 3 * 0.9 * 0.5)
    assert found.probability(2, action=1) == 1


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (["00", "11"], ["x"], "cannot produce"),
        (["00"], ["x"], "one more observation"),
        (["00", "01"], ["z"], "the action 'z' is unknown"),
        (["02"], [], "the observation '02' is unknown"),
    ],
)
def test_impossible_histories_are_refused(observations, actions, message):
    with pytest.raises(nm.InputError, match=message):
        nm.state_process("non-markov-reward", observations, actions)
