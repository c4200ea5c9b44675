"""The options that say what to load, which every command on a process takes."""

from typing import Annotated, Any

import typer

import nonmarkov as nm

Source = Annotated[
    str,
    typer.Argument(
        help="A .pomdp file, a Gymnasium id, file.py:name, or a built-in problem such as tiger.",
        metavar="SOURCE",
    ),
]
Gamma = Annotated[float | None, typer.Option(help="The discount, in place of the source's own.")]


def open_source(
    steps: int | None,
    /,
    source: Source,
    gamma: Gamma = None,
    no_tables: Annotated[
        bool, typer.Option("--no-tables", help="Only step an environment, even if it has tables.")
    ] = False,
    finite_horizon: Annotated[
        bool, typer.Option("--finite-horizon", help="End the return where an episode is cut.")
    ] = False,
) -> Any:
    from nonmarkov.sources.load import load_within

    if finite_horizon:
        return nm.load(source, gamma, finite_horizon=True)
    return load_within(steps, source, gamma, not no_tables)
