"""Tolerances that follow the rewards' scale, so that scaling a problem changes no answer."""

import numpy as np

from nonmarkov.processes.model import Model

_SAMPLE = 10_000
_LEVELS = 5
_ROUNDING = 2e-13
LEAST_TOLERANCE = 1e-300
"""Shares of a smaller one would round to 0."""


def scaled_tolerance(model: Model, share: float) -> float:
    """A share of `typical_difference`, but never below what float64 can tell apart."""
    paid = model.rewards if model.mask is None else np.where(model.mask, model.rewards, -np.inf)
    least, most = paid[:: len(paid) // _SAMPLE + 1].max(axis=1).min(), paid.max()
    rounding = _ROUNDING * (model.reward_scale + _horizon(model) * max(most, -least))
    return float(max(share * typical_difference(model), rounding, LEAST_TOLERANCE))


def rounding_share(model: Model) -> float:
    """The share of a value that rounding may blur in solving for it, over the model's horizon."""
    return 32 * float(np.finfo(np.float64).eps) * _horizon(model)


def _horizon(model: Model) -> float:
    return 1 / (1 - model.gamma) if model.gamma < 1 else 1e4


def typical_difference(model: Model) -> float:
    """The smallest step between five evenly ranked values of the reward.

    Adding a constant to all rewards does not change it, nor does a huge penalty or jackpot.
    """
    paid = model.rewards.ravel() if model.mask is None else model.rewards[model.mask]
    values = np.unique([*paid[:: len(paid) // _SAMPLE + 1], paid.min(), paid.max()])
    # Rewards that differ by rounding are one value.
    values = values[np.append(True, np.diff(values) > 1e-12 * np.abs(values[1:]))]
    steps = np.diff(np.unique(np.quantile(values, np.linspace(0, 1, _LEVELS), method="nearest")))
    return float(steps.min() if len(steps) else abs(values[0]) or 1.0)
