"""Tolerances that follow the rewards' scale, so that scaling a problem changes no answer."""

import numpy as np

from nonmarkov.processes.model import Model

_SAMPLE = 10_000


def scaled_tolerance(model: Model, share: float) -> float:
    """A share of the median size of a reward other than 0, but never below float64's rounding."""
    paid = model.rewards[model.rewards != 0]
    sizes = np.sort(np.abs(paid[:: len(paid) // _SAMPLE + 1]))
    typical = sizes[(len(sizes) - 1) // 2] if len(sizes) else 1.0
    horizon = 1 / (1 - model.gamma) if model.gamma < 1 else 1e4
    return float(max(share * typical, 1e-13 * model.reward_scale * horizon))
