"""State specs: written by the grammar, bound to a process, and stepped."""

import math
import re

from nonmarkov.processes.column_spaces import Columns, Listed, Range
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Array, Finite, Group, Interval
from nonmarkov.states import parse
from nonmarkov.states.follower import Follower
from nonmarkov.states.key_index import keys_in
from nonmarkov.states.maps import OpenMap

from .mutating import garbled, mutated

NAMED = Finite(2, names=("red", "clock"))
GRID = Array((Finite(2), Finite(3, -1), Finite(1), Finite(2, 7)), (2, 2), "int64")
COLUMNS = Group((NAMED, Interval(-math.inf, math.inf), Finite(2, 1)), ("hue", "a b", "clock"))
ODD = Group((Group(()), Finite(2**63), Interval(0, 0)), (1, ("x",), "hue"))
DOSES = Listed.of_values([0, 2.5, 50, None], takes_nearest=True)
LOGGED = Columns((Listed.of_values(["red", None]), Range(2, 7), DOSES), ("hue", "age", "1"))
PROCESSES = [
    (Interface(LOGGED, DOSES, True, True), ["hue", "age", "obs['1']", "action"]),
    (Interface(NAMED, NAMED, False, False), ["obs", "action"]),
    (Interface(Finite(2, -5), Finite(3, 1), True, True), ["obs", "action", "reward"]),
    (Interface(GRID, GRID, True, True), ["obs[0, 0]", "obs[-1][1]", "obs[0]", "action[1, 1]"]),
    (Interface(COLUMNS, Finite(2), True, True), ["hue", "obs['a b']", "obs['clock']", "action"]),
    (Interface(ODD, Interval(0, 1), True, True), ["obs[0]", "obs[1]", "hue"]),
    (Interface(Finite(2**53), Finite(2**60), True, False), ["obs", "action"]),
]
# X is an expression, K a count and V a value.
FORMS = """lag(X, K); window(K); window(K, X, X); first(X); last(X); last(X, where=X); count(X)
    count(X) % K; min(count(X), K); min(clock, V); clock % K; bins(X, K); bins(X, K, V, V)
    bins(X, [V, 2]); total(X); tally(X, X); recall(X, X, X); stack(X, K, pop=X); min(X, X)
    queue(X, K, pop=X, push=X); automaton(X, [[0, 1], [1, 0]]); automaton(X, X, [[0, 0, 0, 0]])
    automaton(X, [[K, 0, 0], [0, 1, 1]]); max(X, V); (X + X); (X - X); (X % K); (X == V)
    (X != X); (X < V); (X >= X); (X and X); (X or V); (not X); (X, X)"""
FORMS = [re.split("([XKV])", form.strip()) for form in re.split("[;\n]", FORMS)]
COUNTS = ["1", "2", "3", "0", "2", "17", "1.0", "True"]
VALUES = ["0", "1", "-1", "0.5", "'red'", "red", "1e-320", "9007199254740992", "-9e15"]
TOKENS = """( ) [ ] , * ** - ~ = == % . : if for in is lambda await yield None ... 1j b'x' '' ()
    [] {} f'{1!r:>{2}}' f'\\x00{obs}' := obs action clock lag where pop 1e999 1e308 -1 0.5 10**9
    1000000000 2147483648 18446744073709551616 # \\""".split()  # noqa: SIM905
TOKENS += ["0x" + "f" * 4000, "9" * 400, "(" * 60, "-" * 60, "\n"]
NUMBERS = [0.0, -0.0, 0.5, 1.0, -2.0, 1e308, -1e308, math.inf, -math.inf]


def expression(sources, depth, rng):
    if depth == 0:
        return rng.choice(sources) if rng.random() < 0.9 else "clock"
    return "".join(
        expression(sources, rng.randrange(depth), rng)
        if piece == "X"
        else rng.choice(COUNTS if piece == "K" else VALUES)
        if piece in ("K", "V")
        else piece
        for piece in rng.choice(FORMS)
    )


def spec_text(sources, rng):
    parts = range(rng.choice((1, 1, 1, 2)))
    text = ", ".join(expression(sources, rng.choice((1, 1, 2, 3)), rng) for _ in parts)
    for _ in range(rng.choice((0, 1, 1, 1, 2))):
        text = "".join(mutated(re.findall(r"\w+|\s*\W\s*", text), TOKENS, rng))
    return garbled(text, rng) if rng.random() < 0.1 else text


def make(rng):
    interface, sources = rng.choice(PROCESSES)
    return spec_text(sources, rng), interface


def value_in(space, rng):
    return space.assemble(
        rng.randrange(field.count) if isinstance(field, Finite) else rng.choice(NUMBERS[:5])
        for field in space.fields
    )


def observation(space, rng):
    if space is COLUMNS:
        return value_in(space, rng) | {"a b": rng.choice(NUMBERS)}
    return value_in(space, rng)


def use(given, rng, path):
    text, interface = given
    bound, seen, actions = parse(text).bind(interface), interface.observations, interface.actions
    if not isinstance(bound, OpenMap):
        return
    follower = Follower(bound, room=4)
    state = follower.begin(observation(seen, rng) if interface.observes_start else None)
    for _ in range(rng.choice((3, 3, 3, 20))):
        action = rng.randrange(actions.size) if actions.is_finite else 0
        state = follower.advance(action, observation(seen, rng), rng.choice(NUMBERS[:7]))
        assert 0 <= state <= 4
    met = bound.knowing(keys_in(follower.tracker.known))
    assert met.name(met.size - 1) is not None
    assert met.number(met.label(met.size - 1)) == met.size - 1
