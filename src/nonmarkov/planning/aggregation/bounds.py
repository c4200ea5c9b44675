"""What the second paper proves of extreme state aggregation, for any number of actions.

Counts of states are logarithms to base 10. A count below 1 is raised to 1.
"""

import math
from dataclasses import dataclass

from nonmarkov.errors import InputError, fraction, positive, whole_number


@dataclass(frozen=True)
class StateBounds:
    """How many states are enough to lose at most `epsilon`, in any process, as log₁₀.

    The three bounds for binary aggregation are None if gamma is 0.
    """

    theorem_5_2: float
    """Flat aggregation. Infinite once even the logarithm is past float64, near 10³⁰⁸ actions."""
    theorem_5_3: float | None
    """Binary aggregation."""
    equation_22: float | None
    """Binary aggregation, before the proof of Theorem 5.3 loosens it."""
    equation_25: float | None
    """What equation 22 tends to as gamma tends to 1. It is an approximation, not a bound."""
    log10_cells_per_action: float
    """Theorem 5.2 is this many times the number of actions."""
    log10_actions: float
    digits: int
    gamma: float
    epsilon: float
    reward_range: float


def state_bounds(
    actions: int, gamma: float, epsilon: float, reward_range: float = 1.0
) -> StateBounds:
    """Theorems 5.2 and 5.3 and equations 22 and 25. `actions` is an integer of any size."""
    actions, gamma = whole_number("actions", actions), discount_below_one(gamma)
    epsilon = positive("epsilon", epsilon)
    reward_range = 0.0 if reward_range == 0 else positive("reward_range", reward_range)
    digits = max((actions - 1).bit_length(), 1)
    ratio = math.log10(2) + _log10(reward_range) - math.log10(epsilon)
    horizon = -math.log10(1 - gamma)
    per_action = max(ratio + 3 * horizon, 0.0)
    try:
        flat = actions * per_action if per_action else 0.0
    except OverflowError:
        flat = math.inf

    stated = tightest = limit = None
    if gamma > 0:
        whole = actions.bit_length() - 1  # kept apart, or a large one would swallow 1 − γ
        rounded = whole + math.ceil(1 - gamma + math.log2(actions / (1 << whole)))
        log_discount = math.log10(gamma) / digits
        stated = max(2 * (ratio - math.log10(gamma)) + 6 * (math.log10(rounded) + horizon), 0.0)
        digit_horizon = -math.log10(_one_less_discount(gamma, digits))
        tightest = max(2 * (ratio - (digits - 1) * log_discount) + 6 * digit_horizon, 0.0)
        limit = max(2 * ratio + 6 * (math.log10(digits) + horizon), 0.0)
    return StateBounds(
        theorem_5_2=flat,
        theorem_5_3=stated,
        equation_22=tightest,
        equation_25=limit,
        log10_cells_per_action=per_action,
        log10_actions=math.log10(actions),
        digits=digits,
        gamma=gamma,
        epsilon=epsilon,
        reward_range=reward_range,
    )


def loss_per_width(gamma: float, digits: int = 1) -> float:
    """The most that a grid can lose, over its width. Flat aggregation has one digit."""
    if digits == 1:
        return 2 / (1 - gamma) ** 2
    return float(2 / gamma ** (1 - 1 / digits) / _one_less_discount(gamma, digits) ** 2)


def discount_below_one(gamma: object) -> float:
    if (discount := fraction("the discount gamma", gamma)) == 1:
        raise InputError(
            "extreme state aggregation needs a discount below 1: at 1, no grid bounds the loss; "
            "give one with --gamma or gamma="
        )
    return discount


def _one_less_discount(gamma: float, digits: int) -> float:
    return -math.expm1(math.log(gamma) / digits)


def _log10(number: float) -> float:
    return math.log10(number) if number else -math.inf
