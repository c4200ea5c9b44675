"""What an agent's actions do to much later steps, by ways that no node of its chain tracks.

Fading traces of the past actions stand for whatever those build up, such as fatigue or stock. The
value of a history is taken to be its node's, plus a linear function of its traces, and the slopes
are fitted by least-squares temporal differences (LSTD). The chain's steps carry the log's traces,
and the agent would make its own. The effect is the slopes times that difference.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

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
    signals = [np.ones_like(follows), *(batch.actions == each for each in most_changed), follows]
    goes_on = np.append(~trial.is_last[:-1], False)
    discount = (carried.sum() - 1) / max(carried @ goes_on, 1e-300)
    means = sparse.csr_array((entries.shares, (entries.nodes, np.arange(len(steps)))))

    def within_nodes(amounts: Floats) -> Floats:
        own = amounts[steps]
        return np.asarray(own - (means @ own)[entries.nodes])

    imbalance = np.zeros(len(signals) * len(_KEPT_SHARES))
    traces, drops = (np.zeros((len(steps), len(imbalance)), order="F") for _ in range(2))
    for at, (before, after) in enumerate(_traces(trial, signals)):
        drop = before - discount * goes_on * after
        imbalance[at] = trial.start @ before - carried @ drop
        traces[:, at], drops[:, at] = within_nodes(before), within_nodes(drop) * entries.flows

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


def _traces(trial: Trial, signals: list[Bools]) -> Iterator[tuple[Floats, Floats]]:
    """Each trace, before and after each of the trial's steps."""
    batch = trial.batch
    first, last, _ = trial.steps.indices(len(batch))
    past = slice(first - int(batch.ages[first]), last)
    links = (~batch.is_last[past][::-1]).astype(batch.ages.dtype)  # Backward, the past is to go.
    for signal, kept in product(signals, _KEPT_SHARES):
        after = to_go((1 - kept) * signal[past][::-1].astype(np.float64), links, kept)[::-1]
        before = np.roll(after, 1) * (batch.ages[past] > 0)
        yield before[-len(trial) :], after[-len(trial) :]
