"""The commands that take a process."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nonmarkov as nm
from nonmarkov.cli.common import (
    Gamma,
    Json,
    Out,
    Seconds,
    Seed,
    Source,
    State,
    Steps,
    Tolerance,
    app,
    run_on,
)

Exploration = Annotated[float | None, typer.Option(help="The chance of a random action.")]
Restart = Annotated[float | None, typer.Option(help="The chance of a restart after each step.")]


@app.command()
def solve(
    source: Source,
    state: State = None,
    seconds: Seconds = None,
    steps: Steps = None,
    out: Out = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find a memory, learn an agent on it, and give its true value."""
    run_on(source, gamma, lambda p: nm.solve(p, state, seconds, steps, seed), json, out, steps)


@app.command()
def check(
    source: Source,
    state: State = None,
    tolerance: Tolerance = None,
    seconds: Seconds = None,
    steps: Steps = None,
    level: Annotated[
        float, typer.Option(help="The chance of a false alarm, without tables.")
    ] = 0.05,
    exploration: Exploration = None,
    restart: Restart = None,
    out: Out = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Prove or test whether a state is good enough, and what it costs if not."""

    def work(process: object) -> object:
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

    run_on(source, gamma, work, json, out, steps)


@app.command()
def discover(
    source: Source,
    max_states: Annotated[int | None, typer.Option(help="The most states allowed.")] = None,
    tolerance: Tolerance = None,
    seconds: Seconds = None,
    steps: Steps = None,
    out: Out = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find the smallest memory that is good enough."""

    def work(process: object) -> object:
        return nm.discover(process, max_states, seconds, steps, seed, tolerance=tolerance)

    run_on(source, gamma, work, json, out, steps)


@app.command()
def learn(
    source: Source,
    state: State = None,
    steps: Steps = None,
    runs: Annotated[int, typer.Option(help="How many independent tables to learn.")] = 1,
    exploration: Exploration = None,
    restart: Restart = None,
    average: Annotated[
        bool, typer.Option("--average", help="Average the table over time.")
    ] = False,
    out: Out = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Run Q-learning on a state."""

    def work(process: object) -> object:
        return nm.learn(
            process,
            state,
            steps,
            runs,
            seed,
            exploration=exploration,
            restart=restart,
            average=average,
        )

    run_on(source, gamma, work, json, out, steps)


@app.command()
def plan(
    source: Source,
    tolerance: Tolerance = None,
    seconds: Seconds = None,
    out: Out = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Bound a model's optimal value."""
    run_on(source, gamma, lambda process: nm.plan(process, tolerance, seconds), json, out)


@app.command()
def evaluate(
    source: Source,
    agent: Annotated[Path, typer.Argument(help="A saved agent.npz.", metavar="AGENT")],
    state: Annotated[
        str | None, typer.Option(help="file.py:name, if the agent's map is a function.")
    ] = None,
    episodes: Annotated[int | None, typer.Option(help="How many to play, without tables.")] = None,
    gamma: Gamma = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Give the value of a saved agent."""

    def work(process: Any) -> object:
        from nonmarkov.api.arguments import map_for

        loaded = nm.Agent.load(agent, state and map_for(process, state))
        return nm.evaluate(process, loaded, episodes, seed)

    run_on(source, gamma, work, json)
