import math

import pytest

import nonmarkov as nm
from nonmarkov.experience.candidates import field_names
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Finite, Group, Interval
from nonmarkov.states.follower import Follower
from nonmarkov.states.key_index import keys_in

NAMES = ("heart rate", "clock", "obs", "class", "a'b\"c", "x\ny\u2028z", "µ", "μ", "", "1", "a, b")
SUITS = Finite(2, names=("red", "black"))


def labels(spec, observations, seen):
    bound = nm.states.parse(spec).bind(Interface(observations, Finite(2), True, True))
    follower = Follower(bound, room=len(seen))
    states = [follower.begin(seen[0]), *(follower.advance(0, each, 0.0) for each in seen[1:])]
    return list(map(bound.knowing(keys_in(follower.tracker.known)).label, states))


def test_any_column_can_be_written_and_printed_back():
    columns = Group((Finite(20),) * len(NAMES), NAMES)
    row = {name: at for at, name in enumerate(NAMES)}
    spec = nm.states.parse(", ".join(field_names(columns, "obs")))
    for text in (str(spec), ", ".join(spec.parts)):
        assert labels(text, columns, [row]) == [tuple(row.values())]


def test_a_column_of_names_can_be_compared_with_another():
    columns = Group((SUITS, SUITS), ("dealt", "asked"))
    rows = [{"dealt": "red", "asked": "black"}, {"dealt": "red", "asked": "red"}]
    spec = "dealt == asked, tally(dealt, asked), dealt == red"
    assert labels(spec, columns, rows) == [(0, 0, 1), (1, 2, 1)]


def test_keys_need_not_be_text():
    columns = Group((SUITS, SUITS), (7, "suit"))
    assert labels("suit, obs[0]", columns, [{7: 0, "suit": 1}]) == [(1, 0)]
    with pytest.raises(nm.InputError, match="Did you mean 'suit'"):
        labels("suite", columns, [])


def test_minus_infinity_is_in_the_lowest_bin():
    assert labels("bins(obs, [0, 1])", Interval(0, 1), [-math.inf, -1, 0.5, -math.inf]) == [
        0,
        0,
        1,
        0,
    ]


def test_arithmetic_on_infinity_gives_no_value():
    spec = "bins(obs % 1, [0.5]), bins(obs - obs, 2, 0, 1)"
    assert labels(spec, Interval(0, 1), [-math.inf, 0.7]) == [(None, None), (1, 0)]


@pytest.mark.parametrize("state", ["obs, clock % 2", len])
def test_observations_that_floats_would_merge_are_refused(state):
    with pytest.raises(nm.InputError, match="observations must be at most"):
        nm.states.as_map(state).bind(Interface(Finite(2**64), Finite(2), True, True))
