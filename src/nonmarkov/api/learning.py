"""`learn` and `evaluate`."""

import os
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import Evaluation, evaluate_agent
from nonmarkov.api.arguments import map_for, step_budget
from nonmarkov.api.origins import with_origin
from nonmarkov.errors import InputError
from nonmarkov.learning.modes import learn_in_mode
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import Settings, StepSize
from nonmarkov.processes.log import Log
from nonmarkov.processes.process import Process
from nonmarkov.processes.simulator import Simulator
from nonmarkov.saving.checkpoint import Checkpoint, opened
from nonmarkov.sources.load import load, load_within
from nonmarkov.states.maps import BoundMap

Where = str | os.PathLike[str] | Checkpoint | None
_FOR_PLAYING = ("runs", "base", "precision", "step_size", "exploration", "restart", "average")


@with_origin
def learn(
    process: Any,
    state: Any = None,
    steps: int | None = None,
    runs: int = 1,
    seed: int = 0,
    base: int | None = None,
    mode: str = "auto",
    *,
    gamma: float | None = None,
    precision: float | None = None,
    step_size: StepSize | None = None,
    exploration: float | tuple[float, float] | None = None,
    restart: bool | float | None = None,
    average: bool = False,
    initial: ArrayLike = 0.0,
    threads: int | None = None,
    checkpoint: Where = None,
) -> Learning:
    """Q-learning on the states. It converges to Q* if Q* is uniform within each state.

    Args:
        process: A process, or any source that `load` takes.
        state: A spec, a map from `nonmarkov.states` or a function of the history.
        steps: For each run. By default 1,000 or 100 / (1 − γ) for each (state, action),
            whichever is more, from 10⁶ to 10⁸; or
            200,000 where the process or the map runs as Python, or where values are shared.
        runs: How many independent tables to learn.
        base: How many values a digit has in the exact mode, 8 by default. Giving it rules out
            the flat mode.
        mode: "flat" keeps a value for every action. "exact" learns the same values in a tree of
            digits, at a cost that grows with the logarithm of the number of actions. "shared"
            fits a sparse model over the action's fields; it needs far fewer steps where they
            have structure, and has no guarantee. "auto" chooses, and `.mode` tells which.
        precision: The widest gap between the values of a continuous action's field. By default
            each has 256 values.
        step_size: By default 1 / (1 + (1 − γ) n), for the pair's n earlier visits.
        exploration: The chance of a random action. A pair `(first, last)` falls from one to the
            other over the first half of the steps. The default is 0.5; but it is 1 on a model
            whose hidden state the map may not tell, so that the table has a single limit.
        restart: The chance of cutting an episode after each step. True is 1 − √γ, the default
            for a model. By default a simulator with no time limit is cut after 1,000 steps, or
            20 / (1 − γ) if that is more. False never cuts.
        average: Whether to return a running average of the table, which is less noisy.
        initial: The first values: a number, or [state, action].
        threads: By default, one for each core. The result does not depend on it.
        checkpoint: A file to keep the work in. The same call goes on from it after a kill.

    Ctrl-C raises `Interrupted`, a `KeyboardInterrupt` whose `result` has the tables so far.
    So has the `InputError` for an environment that fails after 1,000 steps or more.
    """
    process = load_within(step_budget(steps), process, gamma)
    settings = Settings(
        steps=steps,
        runs=runs,
        seed=seed,
        base=base,
        mode=mode,
        precision=precision,
        step_size=step_size,
        exploration=exploration,
        restart=restart,
        average=average,
        initial=initial,
        threads=threads,
    )
    if isinstance(process, Log):
        from nonmarkov.api.offline import learn_from_log

        if given := settings.changed(*_FOR_PLAYING, "initial", *["mode"] * (mode != "flat")):
            raise InputError(f"{given[0]} is a setting for learning by playing, not from a log")
        return learn_from_log(process, state, step_budget(steps), seed)
    state_map = map_for(process, state)
    with opened(checkpoint, lambda: subject(process, state_map) | settings.deciding()) as kept:
        return learn_in_mode(process, state_map, replace(settings, checkpoint=kept))


def subject(process: Process, state_map: BoundMap | None) -> dict[str, Any]:
    """What names a checkpoint's process and map. Python code is told by what it does instead."""
    told: Any = process
    if isinstance(process, Simulator):
        told = (process.name, process.interface, process.gamma, process.time_limit)
    source = state_map and (str(state_map) if state_map.runs_as_python else state_map.source)
    return {"process": told, "state map": source}


@with_origin
def evaluate(
    process: Any,
    agent: Agent,
    episodes: int | None = None,
    seed: int = 0,
    *,
    gamma: float | None = None,
) -> Evaluation:
    """The agent's value: exact on a model, otherwise from `episodes` fresh episodes."""
    if isinstance(process := load(process, gamma), Log):
        from nonmarkov.api.offline import evaluate_on_log

        return evaluate_on_log(process, agent, episodes, seed)
    return evaluate_agent(process, agent, episodes, seed)
