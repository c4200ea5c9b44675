"""Selling a limited stock at prices on a fine grid."""

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import kernel
from nonmarkov.errors import InputError, whole_number
from nonmarkov.problems.gap import Gap, discount_below_one
from nonmarkov.processes.simulator import Simulator
from nonmarkov.processes.spaces import Finite

_LEFT, _PRICES = range(2)
_HIGHEST_PRICE, _MEAN_WORTH, _SPREAD = 100.0, 30.0, 8.0
_MOST_LISTED = 2**24


@kernel
def _open(memory: Floats, rng: np.random.Generator) -> float:
    return float(memory[_LEFT])


@kernel
def _offer(memory: Floats, action: int, rng: np.random.Generator) -> tuple[float, float, bool]:
    price = _HIGHEST_PRICE * action / (memory[_PRICES] - 1)
    buys = rng.logistic(_MEAN_WORTH, _SPREAD) > price
    memory[_LEFT] -= buys
    return float(memory[_LEFT]), price * buys, bool(memory[_LEFT] == 0)


def pricing(prices: int = 2**16, stock: int = 4, gamma: float = 0.9) -> Simulator:
    """Each step, name one of `prices` even prices from 0 to 100 to one customer.

    The customer buys a unit if it is worth more to them, and that worth is logistic, with mean 30
    and scale 8. The stock left is observed, and the episode ends when it is gone.
    """
    prices = whole_number("prices", prices, least=2, most=2**52)
    stock = whole_number("stock", stock, most=10_000)
    return Simulator(
        _offer,
        reset=_open,
        observations=Finite(stock + 1),
        actions=prices,
        gamma=discount_below_one("pricing", gamma),
        memory=(stock, prices),
        name="pricing",
    )


def pricing_gap(process: Simulator) -> Gap:
    """By induction on the stock, over every price."""
    stock, count = process.memory
    if count > _MOST_LISTED:
        raise InputError(f"the optimum is computed for up to {_MOST_LISTED:,} prices")
    prices, gamma = np.linspace(0, _HIGHEST_PRICE, count), process.gamma
    buys = 1 / (1 + np.exp((prices - _MEAN_WORTH) / _SPREAD))
    random = optimal = 0.0
    for _ in range(stock):
        random = np.mean(buys * (prices + gamma * random)) / (1 - gamma * (1 - buys.mean()))
        optimal = np.max(buys * (prices + gamma * optimal) / (1 - gamma * (1 - buys)))
    return Gap(float(random), float(optimal))
