"""Runs a search within its budgets, and measures the winner on episodes that had no say in it."""

from dataclasses import replace

import numpy as np

from nonmarkov.agents.playing import mean_and_interval
from nonmarkov.discovery.result import FrontierPoint
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.experience.checking import LEVEL, verdict_on
from nonmarkov.experience.lab import RANDOM, Lab
from nonmarkov.experience.racing import Contender
from nonmarkov.experience.results import SampledDiscovery
from nonmarkov.experience.search import Search
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import TERMINATED
from nonmarkov.processes.sampling import notes_on
from nonmarkov.progress import Deadline, bar
from nonmarkov.states.maps import BoundMap

DEFAULT_STEPS = 1_000_000
_SIMPLIFYING_SHARE = 0.08
_MEASURING_SHARE = 0.1
_JUDGED_STEPS = 60_000
_CLOSING_TIME = 0.25
"""Simplifying and measuring may each take this share of the seconds, after the search."""


def discover_by_stepping(
    process: Process,
    given: BoundMap | None,
    max_states: int | None,
    deadline: Deadline,
    steps: int | None,
    seed: int,
    judge: bool = False,
) -> SampledDiscovery:
    """With `judge`, it also tests the state that it started from, on its random episodes."""
    lab = Lab(process, steps or DEFAULT_STEPS, seed, deadline)
    measuring = int(np.ceil(_MEASURING_SHARE * lab.budget))
    lab.reserved = measuring + int(_SIMPLIFYING_SHARE * lab.budget)
    if lab.left < lab.lanes:
        raise InputError("steps are too few: some are needed to learn, and some to evaluate")
    search, verdict = Search(lab, given, max_states), None
    try:
        with bar("Searching", lab.budget) as lab.show:
            search.run()
            ran_out = "time" if deadline.passed else "steps"
            lab.reserved, lab.deadline = measuring, Deadline(_CLOSING_TIME * deadline.seconds)
            search.simplify()
            assert search.best is not None
            final = Contender(search.best.agent, search.best.features, search.best.gamma)
            lab.reserved, lab.deadline = 0, Deadline(_CLOSING_TIME * deadline.seconds)
            final.play(lab, min(measuring, lab.steps / 6))
            if judge:
                batch = lab.batch(RANDOM).thinned(_JUDGED_STEPS)
                verdict, _ = verdict_on(batch, search.start, process.gamma, LEVEL, None, deadline)
    except (KeyboardInterrupt, InputError) as stop:
        if search.best is None or not search.best.returns.size:
            raise
        note = "Stopped early. The value is from the episodes that chose the agent, so may be high."
        so_far = _result(search, search.best, deadline, note)
        if isinstance(stop, KeyboardInterrupt):
            raise Interrupted(so_far) from None
        stop.result = so_far
        raise
    notes: tuple[str, ...] = () if search.converged else (f"The search ran out of {ran_out}.",)
    if not final.returns.size:
        final.returns = np.array([lab.batch().returns(each)[-1:] for each in (process.gamma, 1)])
        notes += ("No episode finished in the steps left, so the value is that of a part of one.",)
    return replace(_result(search, final, deadline, *notes), verdict=verdict)


def _result(search: Search, final: Contender, deadline: Deadline, *notes: str) -> SampledDiscovery:
    process, agent, shown = search.lab.process, final.agent, final.shown
    assert shown is not None
    value, interval = mean_and_interval(final.returns[0])
    is_ours = (shown.lengths >= search.lab.longest) & (search.lab.longest != process.time_limit)
    is_cut = shown.rows.status[shown.starts + shown.lengths] != TERMINATED
    if (is_short := is_cut & (process.gamma**shown.lengths > 0.001)).any():
        notes += (
            f"{is_short.mean():.0%} of the episodes were cut short; the value counts to the cut.",
        )
    if final.gamma != process.gamma:
        how = "whole returns" if final.gamma is None else f"returns at gamma = {final.gamma:g}"
        notes += (f"The agent's table holds {how}, which gave the better agent.",)
    frontier = [FrontierPoint(agent.states, value, agent)]
    for each in sorted(search.winners, key=lambda each: (-each.agent.states, -each.value)):
        if each.agent.states < frontier[0].states and each.value < value:
            while each.value >= frontier[0].value:
                del frontier[0]
            frontier.insert(0, FrontierPoint(each.agent.states, each.value, each.agent))
    memoryless = search.memoryless
    return SampledDiscovery(
        state=agent.state.source,
        states=agent.states,
        frontier=tuple(frontier),
        agent=agent,
        value=value,
        upper=None,
        converged=search.converged,
        seconds=deadline.elapsed,
        notes=(*notes_on(process), *notes),
        interval=interval,
        episode_return=None
        if (is_cut & is_ours).any() or not len(shown)
        else float(final.returns[1].mean()),
        memoryless_value=memoryless.value if memoryless and memoryless.returns.size else None,
        steps=search.lab.steps,
    )
