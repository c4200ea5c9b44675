"""The `nonmarkov` command: arguments in, a result out."""

import logging
import sys

import typer

from nonmarkov.cli import aggregating, commands, reproducing, sweeping
from nonmarkov.cli.common import app, inert
from nonmarkov.errors import InputError

# Importing a module registers its commands.
__all__ = ["aggregating", "commands", "main", "reproducing", "sweeping"]


def main() -> None:
    log = logging.getLogger("nonmarkov")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    try:
        app(prog_name="nonmarkov")
    except InputError as error:
        typer.echo(inert(f"Error: {error}"), err=True)
        sys.exit(2)
