"""The features that keep many values, against the same written with Python's own containers."""

from collections import Counter, deque

import numpy as np
import pytest

import nonmarkov as nm
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Finite, Group
from nonmarkov.states.follower import Follower
from nonmarkov.states.listing import listed

INTERFACE = Interface(Group((Finite(3, start=-1), Finite(4, start=-1))), Finite(2), True, True)
RNG = np.random.default_rng(0)
SEEN = list(zip(RNG.integers(-1, 2, 300).tolist(), RNG.integers(-1, 3, 300).tolist(), strict=True))


def followed(spec):
    state_map = nm.states.parse(spec).bind(INTERFACE)
    follower = Follower(state_map, room=1000)
    for _ in range(2):  # The second episode must start from a clean memory.
        states = [follower.begin(SEEN[0]), *(follower.advance(0, seen, 0.0) for seen in SEEN[1:])]
    known = state_map.knowing(follower.tracker.known.keys)
    return [known.label(state) for state in states]


@pytest.mark.parametrize("depth", [1, 3, 64])
@pytest.mark.parametrize("kind", ["stack", "queue"])
@pytest.mark.parametrize("push", ["", ", push=obs[0] >= 0"])
def test_piles(kind, depth, push):
    held, expected = deque(maxlen=depth), []
    for order, item in SEEN:
        if order == 1 and held:
            held.pop() if kind == "stack" else held.popleft()
        if order >= 0 if push else order != 1:
            held.append(item)
        expected.append(held[-1 if kind == "stack" else 0] if held else None)
    assert followed(f"{kind}(obs[1], {depth}, pop=obs[0] == 1{push})") == expected


def test_tally_recall_and_total():
    counts, filed, total, expected = Counter(), {}, 0, []
    for key, query in SEEN:
        counts[key] += 1
        total += query
        expected.append((counts[query], filed.get(query), total))
        filed[key] = query
    spec = "tally(obs[0], obs[1]), recall(obs[1], obs[0], obs[1]), total(obs[1])"
    assert followed(spec) == expected


def test_automata_of_one_and_two_inputs():
    one, same_start, two = (RNG.integers(0, 5, (5, letters)) for letters in (3, 3, 12))
    nodes, expected = (0, 0, 0), []
    for x, y in SEEN:
        letters = (x + 1, x + 1, 4 * (x + 1) + y + 1)
        nodes = tuple(
            t[n, k] for t, n, k in zip((one, same_start, two), nodes, letters, strict=True)
        )
        expected.append(nodes)
    spec = f"automaton(obs[0], {one.tolist()}), automaton(obs[0], {same_start.tolist()}), "
    assert followed(f"{spec}automaton(obs[0], obs[1], {two.tolist()})") == expected


def test_bins_with_edges():
    expected = [None, *np.digitize([y for _, y in SEEN[:-1]], [-0.5, 1])]
    assert followed("bins(lag(obs[1], 1), [-0.5, 1])") == expected


@pytest.mark.parametrize(
    "spec",
    [
        "lag(obs, 2), action, clock % 3",
        "bins(total(obs[1]), [0, 5]), obs[0] - obs[1], max(obs[0], 0) + 1",
        "min(clock - last(clock, where=obs[0] == 1) , 2) == 1, min(count(obs[0] == 0), 4)",
        "stack(obs[1], 4, pop=obs[0] == 1), recall(obs[1], obs[0], obs[0]), total(obs[1]) % 3",
        "automaton(obs[0], [[0, 1, 2], [2, 0, 1], [1, 1, 0]]), lag(obs[1], 20)",
    ],
)
def test_a_listing_has_every_state_that_occurs(spec):
    every = listed(nm.states.parse(spec).bind(INTERFACE))
    assert set(followed(spec)) <= {every.label(state) for state in range(every.size)}


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("stack(obs[1], 4)", "write it as stack"),
        ("queue(obs[1], 0, pop=obs[0] == 1)", "the depth must be at least 1"),
        ("tally(clock, obs[0])", "must be a field"),
        ("automaton(obs[0], [[0, 0]])", "must list 3 next nodes"),
        ("automaton(obs[0], [[0, 0, 1]])", "a node must be at most 0"),
        ("bins(obs[0], [1, 0])", "rising order"),
    ],
)
def test_faults_are_named(spec, complaint):
    with pytest.raises(nm.InputError, match=complaint):
        nm.states.parse(spec).bind(INTERFACE)
