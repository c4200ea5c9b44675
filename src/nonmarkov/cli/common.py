"""The options that commands share, and how every command shows its result.

Only Typer loads at import, so that `--help` is quick.
"""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from nonmarkov.cli.sources import open_source
from nonmarkov.errors import Interrupted

app = typer.Typer(
    help="Reinforcement learning when the state is not Markov.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _count(text: str) -> int:
    """Reads 1e6 and 1_000_000 too."""
    try:
        number = float(text)
    except ValueError:
        number = 0.5
    if number % 1 != 0:
        raise typer.BadParameter(f"{text!r} is not a whole number")
    return int(number)


State = Annotated[
    str | None,
    typer.Option(help="A spec such as 'obs, lag(obs, 1)', or file.py:name.", metavar="SPEC"),
]
Seconds = Annotated[float | None, typer.Option(help="A soft budget for searching. [default: 30]")]
Steps = Annotated[
    int | None,
    typer.Option(help="A hard budget on steps of the process.", parser=_count, metavar="N"),
]
Tolerance = Annotated[float | None, typer.Option(help="The error that is allowed.")]
Seed = Annotated[int, typer.Option(help="Seeds all random numbers.")]
Out = Annotated[
    Path | None, typer.Option(help="A new or empty folder for the files.", metavar="DIR")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def process_command(work: Callable[..., Any]) -> Callable[..., Any]:
    """Registers `work(process, ...)`, with the options that load the process and show a result."""
    own, loading, showing = (_options(each) for each in (work, open_source, _run))
    options = sorted([*loading[:1], *own, *loading[1:], *showing], key=_has_default)

    def command(**given: Any) -> None:
        def those(parameters: list[Parameter]) -> dict[str, Any]:
            return {each.name: given[each.name] for each in parameters}

        load = partial(open_source, given.get("steps"), **those(loading))
        _run(load, lambda process: work(process, **those(own)), **those(showing))

    command.__signature__ = Signature(options)  # type: ignore[attr-defined]
    app.command(work.__name__, help=work.__doc__)(command)
    return work


def _options(function: Callable[..., Any]) -> list[Parameter]:
    parameters = signature(function).parameters.values()
    return [each for each in parameters if each.kind != each.POSITIONAL_ONLY]


def _has_default(parameter: Parameter) -> bool:
    return parameter.default is not parameter.empty


def _run(
    load: Callable[[], Any], work: Callable[[Any], Any], /, out: Out = None, json: Json = False
) -> None:
    """Loads the source, does the work, and shows and saves the result, after Ctrl-C too."""
    from nonmarkov.report.folder import prepare_folder, write_result

    stop = None
    with contextlib.redirect_stdout(sys.stderr):  # A user's own code may print.
        process = load()
        if out is not None:
            prepare_folder(out)
        try:
            result = work(process)
        except Interrupted as interruption:
            result, stop = interruption.result, interruption
    try:
        show(result, json, heading=f"{process.name}\n")
    finally:
        if out is not None:
            write_result(out, process, result)
    if stop is not None:
        typer.echo("Stopped by Ctrl-C. That is the result so far.", err=True)
        raise typer.Exit(130)


def show(result: Any, json: bool, heading: str = "") -> None:
    from nonmarkov.report.data import as_json
    from nonmarkov.report.text import as_text

    text = as_json(result) if json else "\n".join(filter(None, [heading, as_text(result)]))
    typer.echo(inert(text))


def inert(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
