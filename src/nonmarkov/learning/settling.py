"""Whether a table has forgotten its first values, and defaults that let it.

An error common to all entries is the slowest to fade. An update with the step size α keeps
1 − α(1 − γc) of it, where c is the share of steps after which the episode goes on.
"""

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.learning.rules import Rules
from nonmarkov.learning.run import Run
from nonmarkov.processes.chains import baseline_of
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process

SETTLED = 0.01


def first_value(process: Process) -> float:
    """0, unless a large constant in every reward would take most of the run to learn."""
    if not isinstance(process, Model) or process.gamma == 1 or process.ends.any():
        return 0.0
    paid = process.rewards if process.mask is None else process.rewards[process.mask]
    return baseline_of(paid) / (1 - process.gamma) if np.ptp(paid) else 0.0


def error_left(q: Floats, visits: Floats, rules: Rules, group: list[Run]) -> float:
    """An estimate of that share, for each state's best action, averaged over the visits."""
    last = np.array([run.tallies[max(run.reached - 1, 0)] for run in group])
    if not (steps := last["steps"].sum()):
        return 1.0
    leak = 1 - rules.gamma * (1 - last["endings"].sum() / steps)
    best = np.where(visits > 0, q, -np.inf).argmax(axis=1)
    rate, rise = last["rate"].mean(), 1 - rules.power
    logs = np.log1p(rate * visits[np.arange(len(q)), best] / len(group))
    summed_steps = (np.expm1(rise * logs) / rise if rise else logs) / rate
    return float(np.average(np.exp(-leak * summed_steps), weights=visits.sum(axis=1)))


def unsettled_note(left: float) -> tuple[str, ...]:
    note = f"Not converged: about {left:.0%} of the first values' error is left. Take more steps."
    return (note,) if left > SETTLED else ()
