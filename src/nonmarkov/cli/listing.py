"""`nonmarkov list` and `nonmarkov --version`."""

import json as json_format
from typing import Annotated

import typer

from nonmarkov.cli.common import Json, app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"nonmarkov {version('nonmarkov')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


@app.command("list")
def list_problems(json: Json = False) -> None:
    """List the built-in problems."""
    from nonmarkov.sources.built_in import catalogue

    problems = catalogue()
    if json:
        typer.echo(json_format.dumps({"problems": [each._asdict() for each in problems]}))
        return
    for name, summary, has_tables, settings in problems:
        defaults = ",".join(f"{key}={value}" for key, value in settings.items())
        typer.echo(f"{name}:{defaults}  ({'tables' if has_tables else 'simulator'})\n    {summary}")
    typer.echo("\nThe settings are optional: nonmarkov solve tiger, nonmarkov check t-maze:50")
