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
        kind = "with tables" if has_tables else "a simulator"
        typer.echo(f"{name} ({kind})\n    {summary}\n    {defaults}")
    typer.echo("\nTry: nonmarkov solve tiger, or with a setting: nonmarkov check t-maze:length=50")
