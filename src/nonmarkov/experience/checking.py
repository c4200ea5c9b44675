"""Checks a state by interaction: plays, tests, and measures what the missing feature is worth."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from nonmarkov.checking.result import Consequences
from nonmarkov.errors import Interrupted
from nonmarkov.experience.batch import OPENING, Batch
from nonmarkov.experience.candidates import grid
from nonmarkov.experience.joining import with_features
from nonmarkov.experience.lab import CURIOUS, PERSISTENT, RANDOM, Lab
from nonmarkov.experience.racing import Contender
from nonmarkov.experience.results import SampledVerdict
from nonmarkov.experience.selecting import Features, spec_of
from nonmarkov.experience.testing import examine
from nonmarkov.experience.training import knowing_nothing, train
from nonmarkov.experience.witnessing import witness_for
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import notes_on
from nonmarkov.progress import Deadline, bar
from nonmarkov.states.maps import BoundMap

DEFAULT_STEPS = 300_000
LEVEL = 0.05
"""Of the test that `solve` runs, on played and logged episodes alike."""
_TESTING_SHARE = 0.5
_MIX = ((RANDOM, 0.7), (PERSISTENT, 0.1), (CURIOUS, 0.2))
_TURNS = 4
_TOLERANCE = 1e-6


def verdict_on(
    batch: Batch,
    state_map: BoundMap,
    gamma: float,
    level: float,
    tolerance: float | None,
    deadline: Deadline,
) -> tuple[SampledVerdict, list[Features]]:
    """The verdict, with no gain yet, and the features that the test convicted."""
    if tolerance is None:
        tolerance = _TOLERANCE * (float(np.abs(batch.rows.rewards).max(initial=0)) or 1.0)
    found = examine(batch.without_blind_steps(), state_map, gamma, level, tolerance, deadline)
    guilty = [suspect for suspect in found.suspects if suspect.p_value < level]
    notes = []
    if len(batch) and not np.ptp(batch.rows.rewards[batch.rows.actions != OPENING]):
        notes.append("Every step paid the same, so rewards that were never met are untested.")
    verdict = SampledVerdict(
        "not_uniform" if guilty else "undecided",
        (0.0, math.inf),
        witness_for(found, guilty[0]) if guilty else None,
        tolerance,
        gamma,
        str(state_map),
        Consequences(),
        found.p_value,
        tuple(notes),
        level=level,
        steps=len(batch),
        detectable=found.detectable,
        feature=", ".join(guilty[0].features) if guilty else None,
    )
    return verdict, [suspect.features for suspect in guilty]


def check_by_stepping(
    process: Process,
    state_map: BoundMap | None,
    level: float,
    tolerance: float | None,
    deadline: Deadline,
    steps: int | None,
    seed: int,
) -> SampledVerdict:
    """With no map, it checks the last observation in learned bins."""
    lab = Lab(process, steps or DEFAULT_STEPS, seed, Deadline(deadline.seconds * _TESTING_SHARE))
    with bar("Checking", lab.budget) as lab.show:
        for _ in range(_TURNS):  # Both halves of the test get every kind of play.
            for style, share in _MIX:
                agent = knowing_nothing(state_map) if state_map and style.curious else lab.blind
                lab.play(agent, style, share * _TESTING_SHARE * lab.budget / _TURNS)
                lab.shorten_endless_episodes()
                state_map = state_map or spec_of(grid(lab.batch())).bind(process.interface)
        assert state_map is not None
        verdict, guilty = verdict_on(
            lab.batch(), state_map, process.gamma, level, tolerance, deadline
        )
        verdict = replace(verdict, notes=notes_on(process) + verdict.notes)
        if not guilty:
            return verdict
        try:
            lab.deadline = deadline
            return _with_gain(verdict, lab, state_map, guilty[0])
        except KeyboardInterrupt:
            raise Interrupted(replace(verdict, steps=lab.steps)) from None


def _with_gain(
    verdict: SampledVerdict, lab: Lab, state_map: BoundMap, features: Features
) -> SampledVerdict:
    share = lab.left // 5
    agents = []
    for each in (state_map, with_features(state_map, features, lab.batch())):
        lab.reserved = lab.budget - lab.steps - int(1.5 * share)
        agents.append(Contender(train(lab, each, None, share / 4).agent, None, None))
    for lab.reserved, contender in zip((share, 0), agents, strict=True):
        contender.play(lab, share)
    plain, richer = (contender.returns[0] for contender in agents)
    if min(len(plain), len(richer)) < 2:
        note = "Too few steps or seconds were left to measure what the feature would gain."
        return replace(verdict, steps=lab.steps, notes=(*verdict.notes, note))
    gain = float(richer.mean() - plain.mean())
    error = math.sqrt(sum(each.var(ddof=1) / len(each) for each in (plain, richer)))
    margin = float(stdtrit(min(len(plain), len(richer)) - 1, 0.975)) * error
    return replace(
        verdict,
        consequences=Consequences(agent=agents[0].agent, value=agents[0].value),
        steps=lab.steps,
        gain=gain,
        gain_interval=(gain - margin, gain + margin),
    )
