"""What an agent's actions do to much later steps, by ways that no node of its chain tracks.

Fading traces of the past actions stand for whatever those build up, such as fatigue or stock. The
value of a history is taken to be its node's, plus a linear function of its traces, and the slopes
are fitted by least-squares temporal differences (LSTD). The chain's steps carry the log's traces,
and the agent would make its own. The effect is the slopes times that difference.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.experience.batch import to_go
from nonmarkov.offline.estimates import Estimate
from nonmarkov.offline.trial import Trial

_KEPT_SHARES = (0.6, 0.88, 0.97)
"""Of a trace, from one step to the next."""
_MOST_ACTIONS = 3
_COLLINEAR = 1e-6
_SURE = 3.0
"""Standard errors."""


@dataclass(frozen=True, eq=False)
class Entries:
    """The steps that speak for a chain's nodes."""

    steps: Ints
    nodes: Ints
    shares: Floats
    """Of its node."""
    flows: Floats
    """Its discounted visits by the agent."""
    pulls: Floats
    """How far its outcome moves the value."""


def lasting_effect(trial: Trial, entries: Entries, follows: Bools) -> Estimate:
    """Of the mix of actions; and also of following the agent, where that is seen to tell more."""
    batch, steps = trial.batch, entries.steps
    carried = np.bincount(steps, entries.flows, len(trial))
    actions = batch.actions[trial.steps]
    change = np.abs(np.bincount(actions, carried / carried.sum() - 1 / len(trial)))
    most_changed = np.argsort(-change, kind="stable")[: min(len(change) - 1, _MOST_ACTIONS)]
    signals = [np.ones(len(batch)), *(batch.actions == each for each in most_changed), follows]
    before, after = _traces(trial, signals)
    goes_on = np.append(~trial.is_last[:-1], False)
    discount = (carried.sum() - 1) / max(carried @ goes_on, 1e-300)
    drops = before - discount * goes_on[:, None] * after
    imbalance = trial.start @ before - carried @ drops

    means = sparse.csr_array((entries.shares, (entries.nodes, np.arange(len(steps)))))
    traces, drops = (each[steps] - (means @ each[steps])[entries.nodes] for each in (before, drops))
    drops *= entries.flows[:, None]

    def effect(used: slice) -> Estimate:
        inverse = np.linalg.pinv(traces[:, used].T @ drops[:, used], _COLLINEAR)
        slopes = inverse @ (entries.pulls @ traces[:, used])
        leverage = traces[:, used] @ (imbalance[used] @ inverse)
        explained = drops[:, used] @ slopes
        terms = leverage * (entries.pulls - explained) - explained
        influence = trial.by_unit(np.bincount(steps, terms, len(trial)).astype(np.float64))
        return Estimate(float(imbalance[used] @ slopes), influence)

    plain, whole = effect(slice(-len(_KEPT_SHARES))), effect(slice(None))
    return whole if abs(whole.value - plain.value) > _SURE * (whole - plain).error else plain


def _traces(trial: Trial, signals: list[Floats | Bools]) -> tuple[Floats, Floats]:
    """Before and after each of the trial's steps, [step, trace]."""
    batch = trial.batch
    links = (~batch.is_last[::-1]).astype(batch.ages.dtype)  # Summed backward, the past is to go.
    after = np.array(
        [
            to_go((1 - kept) * signal[::-1].astype(np.float64), links, kept)[::-1]
            for signal in signals
            for kept in _KEPT_SHARES
        ]
    )
    before = np.roll(after, 1, axis=1) * (batch.ages > 0)
    return before[:, trial.steps].T, after[:, trial.steps].T
