"""The yardstick of a problem with many actions."""

from dataclasses import dataclass

from nonmarkov.errors import InputError, fraction


@dataclass(frozen=True)
class Gap:
    """The values, from the start, of acting uniformly at random and of acting optimally."""

    random: float
    optimal: float

    def share(self, value: float) -> float:
        return (value - self.random) / (self.optimal - self.random)


def discount_below_one(name: str, gamma: float) -> float:
    if fraction("the discount gamma", gamma) == 1:
        raise InputError(f"{name} needs a discount below 1")
    return float(gamma)
