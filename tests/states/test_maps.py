import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.states import Automaton, Function, Machine, Table


def test_every_way_to_write_a_map_learns_the_same_table():
    def rejections(history):
        latest = history.observations[-2:]
        return latest.count(1) if latest[-1] == 1 else 0

    counter = Machine(lambda seen: 0, lambda count, action, seen, paid: min(2, count + 1) * seen)
    by_action = Automaton(np.repeat([[[0, 1]], [[0, 2]], [[0, 2]]], 2, axis=1))
    expected = nm.learn("keys", steps=5000)
    for state in (rejections, Function(rejections), counter, by_action):
        result = nm.learn("keys", state, steps=5000)
        assert [[result.q_of(s, a) for a in "xy"] for s in range(3)] == expected.q.tolist()


def test_an_unobserved_start_is_one_more_state():
    assert nm.learn("tiger", steps=1000).q.shape == (3, 3)
    assert nm.learn("tiger", Table([0, 0]), steps=1000).q.shape == (2, 3)


@pytest.mark.parametrize(("start", "first"), [(0, [1, 0, 0, 0]), ([1, 1, 0, 1], [0, 0, 1, 0])])
def test_an_automaton_reads_the_first_observation(start, first):
    state = Automaton([[0, 1, 1, 1], [1, 1, 1, 1]], labels=[1, 0], start=start)
    found = [nm.state_process("non-markov-reward", [o], state=state).state for o in range(4)]
    assert found == first


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Table([0, 1, 0]), "covers 3 observations, but the process has 2"),
        (lambda: Table([0, -1]), r"\[1\] is -1"),
        (lambda: Table([0, 0.5]), r"\[1\] is 0.5"),
        (lambda: Table(["a", "b"]), "whole numbers"),
        (lambda: Automaton([[0, 2], [0, 1]]), r"\[0, 1\] is 2"),
        (lambda: Automaton(np.zeros((1, 2, 2))), "covers 2 actions, but the process has 3"),
        (lambda: Automaton([[0, 0]], labels=[0, 1]), "1 nodes, but 2 labels"),
        (lambda: Automaton([[0, 0]], start=1), "start"),
        (lambda: lambda history: history.actions, "not hashable"),
    ],
)
def test_bad_maps_are_explained(build, message):
    with pytest.raises(nm.InputError, match=message):
        nm.learn("tiger", build(), steps=10)
