"""The commands that take a process."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nonmarkov as nm
from nonmarkov.cli.common import (
    AgentsMap,
    Seconds,
    Seed,
    State,
    Steps,
    Tolerance,
    process_command,
    saved_agent,
)

Exploration = Annotated[float | None, typer.Option(help="The chance of a random action.")]
Restart = Annotated[float | None, typer.Option(help="The chance of a restart after each step.")]


@process_command
def solve(
    process: Any,
    checkpoint: Any,
    /,
    state: State = None,
    seconds: Seconds = None,
    steps: Steps = None,
    seed: Seed = 0,
) -> object:
    """Find a memory, learn an agent on it, and give its true value."""
    from nonmarkov.cli.warming import compiling_ahead

    with compiling_ahead(process):
        return nm.solve(process, state, seconds, steps, seed, checkpoint=checkpoint)


@process_command
def check(
    process: Any,
    /,
    state: State = None,
    tolerance: Tolerance = None,
    seconds: Seconds = None,
    steps: Steps = None,
    level: Annotated[
        float, typer.Option(help="The chance of a false alarm, without tables.")
    ] = 0.05,
    exploration: Exploration = None,
    restart: Restart = None,
    seed: Seed = 0,
) -> object:
    """Prove or test whether a state is good enough, and what it costs if not."""

    return nm.check(
        process,
        state,
        tolerance,
        level,
        seconds=seconds,
        steps=steps,
        seed=seed,
        exploration=exploration,
        restart=restart,
    )


@process_command
def discover(
    process: Any,
    /,
    max_states: Annotated[int | None, typer.Option(help="The most states allowed.")] = None,
    tolerance: Tolerance = None,
    seconds: Seconds = None,
    steps: Steps = None,
    seed: Seed = 0,
) -> object:
    """Find the smallest memory that is good enough."""

    return nm.discover(process, max_states, seconds, steps, seed, tolerance=tolerance)


@process_command
def learn(
    process: Any,
    checkpoint: Any,
    /,
    state: State = None,
    steps: Steps = None,
    runs: Annotated[int, typer.Option(help="How many independent tables to learn.")] = 1,
    mode: Annotated[
        str, typer.Option(help="How values are kept: flat, exact, shared or auto.")
    ] = "auto",
    base: Annotated[
        int | None, typer.Option(help="How many values a digit has, in the exact mode.")
    ] = None,
    precision: Annotated[
        float | None, typer.Option(help="The widest gap between a continuous action's values.")
    ] = None,
    exploration: Exploration = None,
    restart: Restart = None,
    average: Annotated[
        bool, typer.Option("--average", help="Average the table over time.")
    ] = False,
    seed: Seed = 0,
) -> object:
    """Run Q-learning on a state."""

    return nm.learn(
        process,
        state,
        steps,
        runs,
        seed,
        base,
        mode,
        precision=precision,
        exploration=exploration,
        restart=restart,
        average=average,
        checkpoint=checkpoint,
    )


@process_command
def plan(
    process: Any,
    /,
    tolerance: Tolerance = None,
    seconds: Seconds = None,
    seed: Seed = 0,
) -> object:
    """Bound a model's optimal value."""
    return nm.plan(process, tolerance, seconds)


@process_command
def evaluate(
    process: Any,
    /,
    agent: Annotated[Path, typer.Argument(help="A saved agent.npz.", metavar="AGENT")],
    state: AgentsMap = None,
    episodes: Annotated[int | None, typer.Option(help="How many to play, without tables.")] = None,
    seed: Seed = 0,
) -> object:
    """Give the value of a saved agent."""
    return nm.evaluate(process, saved_agent(agent, state, process), episodes, seed)
