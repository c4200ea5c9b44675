"""Ordering several perishable products that share one store: a newsvendor with a capacity."""

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel
from nonmarkov.errors import fraction, whole_number
from nonmarkov.problems.gap import Gap, discount_below_one
from nonmarkov.processes.simulator import Simulator

_MARKET, _MARKETS, _CAPACITY, _TABLES = range(4)
_PRICE, _COST, _BULK, _DEMANDS = range(4)
_OVERFLOW_FEE = 2.0
_CHANGE = 0.3


@kernel
def _open(memory: Floats, rng: np.random.Generator) -> float:
    memory[_MARKET] = np.floor(rng.random() * memory[_MARKETS])
    return float(memory[_MARKET])


@kernel
def _order(memory: Floats, orders: Ints, rng: np.random.Generator) -> tuple[float, float, bool]:
    profit = stored = 0.0
    width = _DEMANDS + int(memory[_MARKETS])
    for product in range(len(orders)):
        own = memory[_TABLES + product * width :]
        sold = min(orders[product], rng.poisson(own[_DEMANDS + int(memory[_MARKET])]))
        profit += own[_PRICE] * sold - own[_COST] * orders[product]
        stored += own[_BULK] * orders[product]
    profit -= _OVERFLOW_FEE * max(stored - memory[_CAPACITY], 0.0)
    if rng.random() < _CHANGE:
        memory[_MARKET] = np.floor(rng.random() * memory[_MARKETS])
    return float(memory[_MARKET]), profit, False


def ordering(
    products: int = 8,
    levels: int = 4,
    markets: int = 3,
    capacity: float = 0.35,
    gamma: float = 0.9,
    seed: int = 0,
) -> Simulator:
    """Each day, order from 0 to `levels` − 1 of every product. What is not sold is lost.

    Demand is Poisson, with a mean that depends on the market, which is observed and is drawn
    anew on 30% of days. A unit takes 1 to 3 places in the store, which holds the share `capacity`
    of the largest order. Each place beyond that costs 2.
    """
    products = whole_number("products", products, most=1000)
    levels = whole_number("levels", levels, least=2, most=256)
    markets = whole_number("markets", markets, most=100)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    prices, bulks = rng.uniform(2, 6, products), rng.integers(1, 4, products)
    costs = prices * rng.uniform(0.2, 0.5, products)
    demands = (levels - 1) * rng.uniform(0.1, 1.2, (products, markets))
    places = round(fraction("capacity", capacity) * (levels - 1) * bulks.sum())
    return Simulator(
        _order,
        reset=_open,
        observations=markets,
        actions=Simulator.factors(*[levels] * products),
        gamma=discount_below_one("ordering", gamma),
        memory=np.append([0, markets, places], np.column_stack([prices, costs, bulks, demands])),
        name="ordering",
    )


def ordering_gap(process: Simulator) -> Gap:
    """By dynamic programming over the places used. Orders do not change the market."""
    from scipy.stats import poisson

    memory, sizes = process.memory, process.actions.sizes
    amounts, tables = np.arange(sizes[0]), memory[_TABLES:].reshape(len(sizes), -1)
    used = np.arange(int(tables[:, _BULK].sum()) * amounts[-1] + 1)
    best = np.tile(np.where(used == 0, 0.0, -np.inf), (int(memory[_MARKETS]), 1))
    chances, mean = (used == 0) * 1.0, 0.0
    for own in tables:
        sold = np.cumsum(poisson.sf(amounts - 1, own[_DEMANDS:, None]), axis=1) - 1
        profits, shifts = own[_PRICE] * sold - own[_COST] * amounts, amounts * int(own[_BULK])
        shifted = (np.roll(best, by, axis=1) + profits[:, [n]] for n, by in enumerate(shifts))
        best = np.max(list(shifted), axis=0)
        chances = np.mean([np.roll(chances, by) for by in shifts], axis=0)
        mean += profits.mean()
    fees = _OVERFLOW_FEE * np.maximum(used - memory[_CAPACITY], 0)
    daily = np.array([mean - chances @ fees, (best - fees).max(axis=1).mean()])
    return Gap(*(daily / (1 - process.gamma)).tolist())
