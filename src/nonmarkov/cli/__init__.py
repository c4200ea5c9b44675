"""The `nonmarkov` command: arguments in, a result out."""

import logging
import sys

import typer

from nonmarkov.cli import aggregating, commands, listing, recording, reproducing, sweeping
from nonmarkov.cli.common import app
from nonmarkov.errors import InputError
from nonmarkov.terminal import inert

# Importing a module registers its commands.
__all__ = ["aggregating", "commands", "listing", "main", "recording", "reproducing", "sweeping"]

_FIRST = ("solve", "check", "discover", "learn", "plan", "evaluate")
app.registered_commands.sort(key=lambda command: command.name not in _FIRST)


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Looks stderr up each time, as a progress bar replaces it."""
        print(inert(self.format(record)), file=sys.stderr)


_HANDLER = _AboveTheBar()


def main() -> None:
    log = logging.getLogger("nonmarkov")
    log.setLevel(logging.INFO)
    log.addHandler(_HANDLER)
    log.propagate = False
    try:
        app(prog_name="nonmarkov")
    except InputError as error:
        typer.echo(inert(f"Error: {error}"), err=True)
        sys.exit(2)
