"""`nonmarkov sweep`."""

import ast
import contextlib
import sys
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

import nonmarkov as nm
from nonmarkov.cli.common import app
from nonmarkov.cli.sources import open_source
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.terminal import inert

_SHOWN = ("status", "states", "value", "loss", "lower", "upper", "converged")
_MOST_SHOWN = 40


def sweep(
    sources: Annotated[
        list[str], typer.Argument(help="One source or more, as for solve.", metavar="SOURCE...")
    ],
    task: Annotated[str, typer.Option(help="learn, check, solve, discover or plan.")] = "learn",
    state: Annotated[
        list[str] | None, typer.Option(help="A spec, or file.py:name. Repeat it.", metavar="SPEC")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", help="Such as steps=1e5,1e6. Repeat it.", metavar="NAME=VALUES"),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds, counting from 0.")] = 1,
    workers: Annotated[int | None, typer.Option(help="How many local processes to run.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler to run on.", metavar="ADDRESS")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the results. A rerun skips what it holds.", metavar="DIR"),
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", help='Print one JSON object, with the list "rows".')
    ] = False,
    **loading: Any,
) -> None:
    """Run a grid of processes, states, settings and seeds."""
    axes, was_stopped = _axes(task, settings or []), False
    if (gamma := loading.pop("gamma")) is not None:
        axes.setdefault("gamma", []).append(gamma)
    with contextlib.redirect_stdout(sys.stderr):  # A user's own code may print.
        processes: Any = sources
        if any(loading.values()):
            processes = {name: open_source(None, name, gamma, **loading) for name in sources}
        try:
            table: Any = nm.sweep(
                processes, state, seeds, task, out=out, workers=workers, scheduler=scheduler, **axes
            )
        except Interrupted as stop:
            table, was_stopped = stop.result, True
    if json:
        from nonmarkov.report.data import as_json

        typer.echo(as_json({"rows": table.to_dicts()}))
    else:
        typer.echo(_text(table, ["process", "state", *axes, "seed", *_SHOWN]))
    if errors := table["error"].drop_nulls().to_list():
        typer.echo(f"{len(errors):,} of {len(table):,} cells failed:", err=True)
        for error in list(dict.fromkeys(errors))[:_MOST_SHOWN]:
            typer.echo(inert(f"  {error}"), err=True)
    if was_stopped:
        typer.echo("Stopped by Ctrl-C. Those are the cells that had finished.", err=True)
    raise typer.Exit(130 if was_stopped else 1 if errors else 0)


_OWN = list(signature(sweep).parameters.values())[:-1]
_LOADING = list(signature(open_source).parameters.values())[2:]
sweep.__signature__ = Signature([*_OWN, *_LOADING])  # type: ignore[attr-defined]
app.command()(sweep)


def _axes(task: str, settings: list[str]) -> dict[str, Any]:
    from nonmarkov.sweeping.grid import check_settings

    axes: dict[str, list[Any]] = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        if not text.strip():
            raise InputError(f"--set takes NAME=VALUES, such as steps=1e5,1e6, not {setting!r}")
        try:
            values = ast.literal_eval(f"[{text}]")
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            words = [word.strip() for word in text.split(",")]
            values = [{"true": True, "false": False}.get(word, word) for word in words]
        axes.setdefault(name.strip().replace("-", "_"), []).extend(values)
    check_settings(task, axes)
    return axes


def _text(table: Any, wanted: list[str]) -> str:
    names = [name for name in wanted if name in table.columns and table[name].count()]
    rows = [names, *(map(_cell, row) for row in table.select(names).head(_MOST_SHOWN).rows())]
    columns = list(zip(*rows, strict=True))
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if len(table) > _MOST_SHOWN:
        lines.append(f"... and {len(table) - _MOST_SHOWN:,} more rows; use --out or --json.")
    return "\n".join(lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else inert(" ".join(str(value).split()))
