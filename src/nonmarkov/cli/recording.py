"""`nonmarkov record`."""

import contextlib
import json as json_module
import sys
from pathlib import Path
from typing import Annotated

import typer

import nonmarkov as nm
from nonmarkov.cli.common import AgentsMap, Json, Seed, Steps, app, saved_agent
from nonmarkov.cli.sources import Gamma, NoTables, open_source
from nonmarkov.errors import InputError
from nonmarkov.terminal import inert


@app.command()
def record(
    source: Annotated[
        str,
        typer.Argument(
            help="A .pomdp file, a Gymnasium id, file.py:name, or a built-in problem.",
            metavar="SOURCE",
        ),
    ],
    path: Annotated[
        Path, typer.Argument(help="A new .csv, .tsv, .parquet or .jsonl file.", metavar="FILE")
    ],
    agent: Annotated[
        Path | None,
        typer.Option(help="A saved agent. By default actions are random.", metavar="FILE"),
    ] = None,
    state: AgentsMap = None,
    steps: Steps = None,
    episodes: Annotated[int | None, typer.Option(help="The most episodes.", metavar="N")] = None,
    exploration: Annotated[float, typer.Option(help="The chance of a random action.")] = 0.0,
    length: Annotated[
        int | None, typer.Option(help="Cut an episode after so many steps.", metavar="N")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    seed: Seed = 0,
    gamma: Gamma = None,
    no_tables: NoTables = False,
    json: Json = False,
) -> None:
    """Play a process, and write its steps as a log."""
    with contextlib.redirect_stdout(sys.stderr):  # A user's own code may print.
        if state and agent is None:
            raise InputError("--state is the map of an --agent, and none was given")
        process = open_source(None, source, gamma, no_tables)
        frame = nm.record(
            process,
            agent and saved_agent(agent, state, process),
            steps,
            episodes,
            seed,
            exploration=exploration,
            length=length,
            path=path,
            overwrite=overwrite,
        )
    rows, played = len(frame), frame["episode"][-1] + 1
    if json:
        typer.echo(json_module.dumps({"path": str(path), "steps": rows, "episodes": played}))
    else:
        typer.echo(inert(f"Wrote {rows:,} steps in {played:,} episodes to {path}."))
