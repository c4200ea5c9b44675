import math
from decimal import Decimal, localcontext

import pytest

import nonmarkov as nm


@pytest.mark.parametrize(
    ("settings", "flat", "binary", "tightest"),
    [
        ((2, 0.9, 0.1), 8.602, 10.500, 8.602),
        ((5, 0.9, 0.1), 21.505, 11.556, 11.435),
        ((256, 0.9, 0.1), 1101.064, 14.419, 13.982),
        ((1000, 0.99, 0.01), 8301.03, 22.611, 22.598),
    ],
)
def test_known_values(settings, flat, binary, tightest):
    bounds = nm.state_bounds(*settings)
    found = bounds.theorem_5_2, bounds.theorem_5_3, bounds.equation_22
    assert found == pytest.approx((flat, binary, tightest), abs=5e-4)


@pytest.mark.parametrize("actions", [2, 3, 7, 1000, 2**64, 2**64 + 1, 10**300])
@pytest.mark.parametrize("gamma", [0.01, 0.5, 0.99, 1 - 1e-15])
def test_the_formulas_as_printed_in_long_decimals(actions, gamma):
    bounds = nm.state_bounds(actions, gamma, 0.03, reward_range=7)
    with localcontext(prec=80):
        g, epsilon, scale = Decimal(gamma), Decimal("0.03"), 4 * 7**2
        digits = next(d for d in range(2000) if 2**d >= actions)
        per_digit = g ** (1 / Decimal(digits))
        rounded = math.ceil(1 - g + Decimal(actions).ln() / Decimal(2).ln())
        expected = [
            actions * (2 * 7 / (epsilon * (1 - g) ** 3)).log10(),
            (scale * rounded**6 / (g**2 * epsilon**2 * (1 - g) ** 6)).log10(),
            (scale / ((per_digit ** (digits - 1) * epsilon) ** 2 * (1 - per_digit) ** 6)).log10(),
            (scale * digits**6 / (epsilon**2 * (1 - g) ** 6)).log10(),
        ]
    found = [bounds.theorem_5_2, bounds.theorem_5_3, bounds.equation_22, bounds.equation_25]
    assert found == pytest.approx(list(map(float, expected)), rel=1e-12)
    assert bounds.equation_22 <= bounds.theorem_5_3


def test_more_actions_than_a_float_holds():
    bounds = nm.state_bounds(2**100_000, 0.9, 0.1)
    assert (bounds.theorem_5_2, bounds.digits) == (math.inf, 100_000)
    assert bounds.theorem_5_3 == pytest.approx(math.log10(4 * 100_001**6 / 0.81 / 1e-8))
    assert "digits=100000" in repr(bounds)


def test_one_state_is_the_least_and_no_discount_has_no_binary_bound():
    for bounds in (nm.state_bounds(10**400, 0.5, 0.1, 0), nm.state_bounds(4, 0.5, 1e9)):
        assert (bounds.theorem_5_2, bounds.theorem_5_3, bounds.equation_22) == (0, 0, 0)
    myopic = nm.state_bounds(3, 0, 0.2)
    assert (myopic.theorem_5_2, myopic.theorem_5_3) == (pytest.approx(3), None)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((0, 0.9, 0.1), "actions"),
        ((2.5, 0.9, 0.1), "actions"),
        ((2, 1, 0.1), "below 1"),
        ((2, 0.9, 0), "epsilon"),
        ((2, 0.9, 0.1, -1), "reward_range"),
    ],
)
def test_bad_input(arguments, complaint):
    with pytest.raises(nm.InputError, match=complaint):
        nm.state_bounds(*arguments)
