"""`learn` and `evaluate`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import Evaluation, evaluate_agent
from nonmarkov.api.arguments import map_for, step_budget
from nonmarkov.api.origins import with_origin
from nonmarkov.errors import InputError
from nonmarkov.learning.modes import learn_in_mode
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import StepSize
from nonmarkov.processes.log import Log
from nonmarkov.sources.load import load, load_within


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
) -> Learning:
    """Q-learning on the states. It converges to Q* if Q* is uniform within each state.

    Args:
        process: A process, or any source that `load` takes.
        state: A spec, a map from `nonmarkov.states` or a function of the history.
        steps: For each run. By default 1,000 for each (state, action), from 10⁶ to 10⁸, and
            at least 10⁷ with γ of 0.99 or more; or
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

    Ctrl-C raises `Interrupted`, a `KeyboardInterrupt` whose `result` has the tables so far.
    """
    process = load_within(step_budget(steps), process, gamma)
    if isinstance(process, Log):
        from nonmarkov.api.offline import learn_from_log

        online = {
            "runs": runs != 1,
            "base": base is not None,
            "mode": mode not in ("auto", "flat"),
            "precision": precision is not None,
            "step_size": step_size is not None,
            "exploration": exploration is not None,
            "restart": restart is not None,
            "average": average,
            "initial": np.any(initial),
        }
        if given := [name for name, is_given in online.items() if is_given]:
            raise InputError(f"{given[0]} is a setting for learning by playing, not from a log")
        return learn_from_log(process, state, step_budget(steps), seed)
    return learn_in_mode(
        process,
        map_for(process, state),
        steps,
        runs,
        seed,
        base,
        mode,
        precision=precision,
        step_size=step_size,
        exploration=exploration,
        restart=restart,
        average=average,
        initial=initial,
        threads=threads,
    )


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
