"""Pólya's urn: no finite POMDP describes it, and no finite map is Q-uniform."""

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import kernel_with
from nonmarkov.problems.gap import discount_below_one
from nonmarkov.processes.simulator import Simulator


@kernel_with(_nrt=False)
def _draw(balls: Floats, guess: int, rng: np.random.Generator) -> tuple[float, float, bool]:
    colour = int(rng.random() * (balls[0] + balls[1]) >= balls[0])
    balls[colour] += 1
    return float(colour), 1.0 if guess == colour else 0.0, False


def urn(gamma: float = 0.9) -> Simulator:
    """Guess the colour of each ball drawn from an urn, which gains another of that colour.

    It starts with one red ball and one blue. A right guess pays 1. So Q* of guessing red, less
    that of guessing blue, is the share of red balls less that of blue ones.
    """
    colours = ("red", "blue")
    return Simulator(
        _draw,
        observations=colours,
        actions=colours,
        gamma=discount_below_one("urn", gamma),
        memory=(1.0, 1.0),
        name="urn",
    )
