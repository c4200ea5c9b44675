import itertools
import random

import numpy as np
import pytest
from gymnasium import spaces

import nonmarkov as nm

FINITE = [
    spaces.Discrete(1, start=4),
    spaces.Discrete(3, start=-1),
    spaces.Discrete(11),
    spaces.MultiDiscrete([7, 3, 1, 2]),
    spaces.MultiDiscrete([3, 2], start=[-1, 5]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(-1, 1, (2,), dtype=np.int64),
    spaces.Dict(a=spaces.Discrete(3), b=spaces.Tuple([spaces.MultiBinary(1), spaces.Discrete(5)])),
]


def words(code):
    return list(itertools.product(range(code.base), repeat=code.digits))


@pytest.mark.parametrize("make", [nm.codes.positional, nm.codes.gray])
@pytest.mark.parametrize("base", [2, 3, 4, 5])
@pytest.mark.parametrize("space", FINITE, ids=str)
def test_a_code_is_a_bijection_with_valid_padding(make, base, space):
    fields = len(make(space).actions.fields)
    for order in (None, range(fields)[::-1]):
        code = make(space, base, order=order)
        actions = [code.actions.value(index) for index in range(code.size)]
        real, every = [code.encode(action) for action in actions], words(code)
        assert [code.actions.index(code.decode(word)) for word in real] == list(range(code.size))
        assert all(space.contains(code.decode(word)) for word in every)
        openings = {word[:length] for word in real for length in range(code.digits + 1)}
        for prefix in {word[:length] for word in every for length in range(code.digits)}:
            assert code.allowed(prefix) == tuple((*prefix, x) in openings for x in range(base))
        assert [every[number] for number in code.word_table()] == real
        assert code.action_table().tolist() == [code.actions.index(code.decode(w)) for w in every]
        rows = np.array([code.actions.flatten(action) for action in actions])
        assert list(map(tuple, code.encode_rows(rows).tolist())) == real


def test_fields_are_coded_one_by_one():
    assert nm.codes.positional(spaces.MultiDiscrete([3, 3, 3])).digits == 6
    code = nm.codes.positional(spaces.MultiDiscrete([7, 3, 1, 2]))
    assert [list(factor.positions) for factor in code.factors] == [[0, 1, 2], [3, 4], [], [5]]
    assert code.encode([5, 2, 0, 1]) == (1, 0, 1, 1, 0, 1)
    assert code.decode([1, 1, 1, 1, 1, 0]).tolist() == [6, 2, 0, 0]


def test_a_lone_action_still_takes_a_step():
    code = nm.codes.positional(spaces.Discrete(1, start=4))
    assert (code.digits, code.allowed(()), code.decode([1])) == (1, (True, False), 4)


@pytest.mark.parametrize(
    ("count", "base", "digits"), [(125, 5, 3), (126, 5, 4), (2**70 + 1, 2, 71)]
)
def test_digits_are_counted_without_logarithms(count, base, digits):
    assert nm.codes.positional(count, base).digits == digits


@pytest.mark.parametrize("make", [nm.codes.positional, nm.codes.gray])
def test_there_is_no_limit_at_64_bits(make):
    assert make(spaces.MultiDiscrete([10] * 20)).size == 10**20
    code, chance = make(10**40, 3), random.Random(0)
    for action in (0, 10**40 - 1, *(chance.randrange(10**40) for _ in range(20))):
        assert code.decode(code.encode(action)) == action
    with pytest.raises(nm.InputError, match="too many"):
        code.action_table()


@pytest.mark.parametrize("base", [2, 3, 4, 5])
def test_gray_neighbours_differ_by_one_in_one_digit(base):
    code = nm.codes.gray(200, base)
    steps = np.diff([code.encode(action) for action in range(200)], axis=0)
    assert (abs(steps).sum(axis=1) == 1).all()


@pytest.mark.parametrize("make", [nm.codes.positional, nm.codes.gray])
@pytest.mark.parametrize("base", [2, 3])
def test_a_box_is_met_to_the_precision(make, base):
    space = spaces.Box(np.float32([-0.3, 2, 0]), np.float32([0.7, 2, 100]), seed=0)
    code = make(space, base, precision=0.01)
    for action in (space.low, space.high, *(space.sample() for _ in range(200))):
        decoded = code.decode(code.encode(action))
        assert space.contains(decoded)
        assert abs(decoded - action).max() <= 0.005 + 1e-5
    assert (code.decode(code.encode(space.high)) == space.high).all()
    assert not code.factors[1].positions
    nm.codes.check(code)


def test_a_custom_code_may_leave_gaps():
    code = nm.codes.custom(3, lambda a: [a == at for at in range(3)], lambda word: word.index(1))
    assert code.encode(1) == (0, 1, 0)
    assert code.allowed((0, 0)) == (False, True)
    assert code.allowed((1,)) == (True, False)
    assert code.decode((1, 1, 0)) == 2
    nm.codes.check(code)


def test_a_huge_custom_code_needs_no_table():
    code = nm.codes.custom(spaces.MultiBinary(100), lambda a: a[::-1], lambda word: word[::-1])
    assert code.decode((1,) + (0,) * 99).tolist() == [0] * 99 + [1]
    assert code.allowed((1,) * 99) == (True, True)


def test_check_finds_a_wrong_mask():
    class OffersPadding(type(nm.codes.positional(3))):
        def allowed(self, prefix):
            return (True, True)

    with pytest.raises(nm.InputError, match=r"\(1, 1\) is padding"):
        nm.codes.check(OffersPadding(nm.codes.positional(3).actions))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nm.codes.positional(spaces.Box(0, np.inf, (1,))), "bounded"),
        (lambda: nm.codes.positional(spaces.Box(0, 1), precision=1e-300), "finer"),
        (lambda: nm.codes.positional(spaces.Box(0, 1)).encode([2.0]), "from 0.0 to 1.0"),
        (lambda: nm.codes.positional(4, base=1), "base"),
        (lambda: nm.codes.positional(spaces.MultiBinary(2), order=[0, 0]), "order"),
        (lambda: nm.codes.positional(4).decode([0, 2]), "digits from 0 to 1"),
        (lambda: nm.codes.positional(4).decode([0]), "2 digits"),
        (lambda: nm.codes.positional(4).allowed([0, 0]), "fewer"),
        (lambda: nm.codes.custom(4, lambda a: (a % 2, 0), lambda w: w[0]), "not a bijection"),
        (lambda: nm.codes.custom(3, lambda a: (1,) * (a + 1), len), "encode"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(nm.InputError, match=message):
        call()
