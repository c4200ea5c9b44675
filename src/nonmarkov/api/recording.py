"""`record`: a log from any process and any agent."""

import math
import os
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import require_same_spaces
from nonmarkov.agents.logged_play import Plan, played
from nonmarkov.agents.translating import translated
from nonmarkov.api.arguments import map_for, step_budget
from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError, fraction, playing, whole_number
from nonmarkov.processes.environment import sole_use
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.sources.load import load_within
from nonmarkov.states.maps import BoundMap, OpenMap
from nonmarkov.table_files import table_path, write_table

DEFAULT_STEPS = 100_000
MOST_CELLS = 1_000_000_000
_OTHER_COLUMNS = 5
_LONGEST_EPISODE = 1_000_000
_ROUNDING = 1e-6


def record(
    process: Any,
    agent: Any = None,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    *,
    exploration: float = 0.0,
    state: Any = None,
    length: int | None = None,
    path: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Plays the process, and returns a row for each step, in the layout that `load` reads.

    Args:
        process: A model or a simulator, or any source of one that `load` takes.
        agent: An `Agent`, a function from the observation to an action, or a table of chances,
            [state, action]. None picks among the allowed actions at random.
        steps: The most rows. By default 100,000, unless `episodes` is given.
        episodes: The most episodes.
        exploration: The chance of a random action in place of the agent's.
        state: The map that numbers the rows of a table of chances; by default the observation.
        length: Cuts an episode after so many steps. By default that is the process's time limit;
            or else 10 / (1 − γ), and at least 1,000, or 100 on a model that never ends.
        path: Also writes the table to this .csv, .tsv, .parquet or .jsonl file.
        overwrite: Whether a file that is there already may be replaced.
    """
    if path is not None:
        table_path(path, overwrite)
    process = load_within(None, process)
    if isinstance(process, Log):
        raise InputError(f"{process.name} is a log, which cannot be played; .table() has its rows")
    width = len(process.observations.fields) + len(process.actions.fields) + _OTHER_COLUMNS
    most = MOST_CELLS // width
    wanted = most if episodes is None else whole_number("episodes", episodes, most=most)
    rows = step_budget(steps) or (DEFAULT_STEPS if episodes is None else most)
    plan = Plan(
        whole_number("steps", rows, most=most),
        wanted,
        _longest(process) if length is None else whole_number("length", length, most=2**62),
        fraction("exploration", exploration),
    )
    if process.time_limit:
        plan = plan._replace(longest=min(plan.longest, process.time_limit))
    policy = _policy(process, agent, state)
    with sole_use(process), playing(process.name):
        log = played(process, *policy, plan, seed)
    frame = log.table()
    if path is not None:
        write_table(frame, path, overwrite=overwrite)
    return frame


def _longest(process: Process) -> int:
    if process.time_limit or process.gamma == 1:
        return process.time_limit or _LONGEST_EPISODE
    is_endless = isinstance(process, Model) and not process.ends.any()
    horizon = math.floor(10 / (1 - process.gamma) + 0.5)
    return min(max(horizon, 100 if is_endless else 1000), _LONGEST_EPISODE)


def _policy(process: Process, agent: Any, state: Any) -> tuple[Any, BoundMap | None]:
    if agent is None or callable(agent) or isinstance(agent, Agent):
        if state is not None:
            raise InputError("state numbers the rows of a table of chances, and none was given")
        if not isinstance(agent, Agent):
            return agent, None
        agent = translated(agent, process)
        require_same_spaces(process, agent)
        return agent, agent.state
    bound = map_for(process, "obs" if state is None else state)
    if isinstance(bound, OpenMap) and not bound.size:
        raise InputError(
            f"the states of {bound} are numbered as they are met, so no table can list them; "
            "use a Table or an Automaton from nonmarkov.states, or pass a function as the agent"
        )
    return _chances(agent, bound), bound


def _chances(given: Any, state: BoundMap) -> Floats:
    """A row of zeros, as terminal states often have, stands for any allowed action."""
    shape = (state.size, state.interface.actions.size)
    try:
        chances = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(
            f"agent must be an Agent, a function or a table of chances, not {type(given).__name__}"
        ) from None
    # The state before anything is seen is the last, and may be left out.
    fewest = shape[0] - (state.by_observation is not None and not state.interface.observes_start)
    if chances.shape not in (shape, (fewest, shape[1])):
        raise InputError(f"the chances must be [state, action], {shape}, not {chances.shape}")
    totals = chances.sum(axis=1)
    is_sound = (chances >= 0).all(axis=1) & ((totals == 0) | (abs(totals - 1) <= _ROUNDING))
    if not is_sound.all():
        raise InputError(f"row {is_sound.argmin()} of the chances must be 0 or more and sum to 1")
    return chances
