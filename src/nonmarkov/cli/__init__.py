"""The `nonmarkov` command: arguments in, a result out."""

import logging
import sys
from collections.abc import Iterator

import typer

from nonmarkov.api.origins import command_line
from nonmarkov.cli import aggregating, commands, listing, recording, reproducing, sweeping
from nonmarkov.cli.common import app, inert
from nonmarkov.errors import InputError

# Importing a module registers its commands.
__all__ = ["aggregating", "commands", "listing", "main", "recording", "reproducing", "sweeping"]

_FIRST = ("solve", "check", "discover", "learn", "plan", "evaluate")
app.registered_commands.sort(key=lambda command: command.name not in _FIRST)


def main() -> None:
    log = logging.getLogger("nonmarkov")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    try:
        with command_line(["nonmarkov", *_repeatable(sys.argv[1:])]):
            app(prog_name="nonmarkov")
    except InputError as error:
        typer.echo(inert(f"Error: {error}"), err=True)
        sys.exit(2)


def _repeatable(arguments: list[str]) -> Iterator[str]:
    """Without the options about the folder, which a second run would find full."""
    words = iter(arguments)
    for word in words:
        if word == "--":
            yield from (word, *words)
        elif word == "--out":
            next(words, None)
        elif word != "--resume" and not word.startswith("--out="):
            yield word
