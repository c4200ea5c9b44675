"""An estimate with each episode's part in its error, so that estimates can be compared in pairs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from nonmarkov.arrays import Floats

_RESAMPLES = 1000
_MOST_UNITS = 500


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    influence: Floats
    """For each episode or block: how far it moves the value, to first order."""
    variance: float = 0.0
    """Beyond that: of what was seen too seldom to show its own noise."""
    below: float = 0.0
    above: float = 0.0
    """How far what was never seen could move the value, down and up."""

    def __add__(self, other: "Estimate") -> "Estimate":
        return self - Estimate(
            -other.value, -other.influence, other.variance, other.above, other.below
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value,
            self.influence - other.influence,
            self.variance + other.variance,
            self.below + other.above,
            self.above + other.below,
        )

    @property
    def error(self) -> float:
        """The standard error."""
        return math.sqrt(self.influence @ self.influence + self.variance)

    def interval(self, seed: int) -> tuple[float, float]:
        """At 95%. Each end is the farther of Student's and the studentized bootstrap's."""
        low, high = _pivots(self.influence, self.variance, np.random.default_rng(seed))
        rounding = 1e-6 * abs(self.value)
        return (
            self.value - high * self.error - self.below - rounding,
            self.value - low * self.error + self.above + rounding,
        )


def _pivots(influence: Floats, variance: float, rng: np.random.Generator) -> tuple[float, float]:
    if not (total := influence @ influence + variance) or not math.isfinite(total):
        return -2.0, 2.0
    parts = influence[influence != 0] / math.sqrt(total)
    if (count := min(len(parts), _MOST_UNITS)) < 2:
        return -2.0, 2.0
    # A few episodes that hold most of the variance are as few degrees of freedom.
    freedom = min(len(parts), 3 / max(np.sum(parts**4), 1e-12)) - 1
    student = float(stdtrit(max(freedom, 1), 0.975))
    parts = np.bincount(np.arange(len(parts)) % count, parts - parts.mean())
    drawn, rest = rng.choice(parts, (_RESAMPLES, count)), variance / total
    errors = drawn.sum(axis=1) + rng.normal(0, math.sqrt(rest), _RESAMPLES)
    # The floor keeps a resample that drew no rare episode from dividing by nothing.
    pivots = errors / np.sqrt(np.maximum(count * drawn.var(axis=1) + rest, 0.2))
    low, high = np.quantile(pivots, [0.025, 0.975])
    return min(float(low), -student), max(float(high), student)
