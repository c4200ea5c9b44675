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
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.progress import countdown
from nonmarkov.terminal import inert, inert_lines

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
AgentsMap = Annotated[
    str | None, typer.Option(help="file.py:name, if the agent's map is a function.")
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
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with the run in --out, after a kill or Ctrl-C.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def process_command(work: Callable[..., Any]) -> Callable[..., Any]:
    """Registers `work(process, /, ...)`, with options that load the process and show a result.

    Work that can keep a checkpoint is `work(process, checkpoint, /, ...)`.
    """
    own, loading, showing = (_options(each) for each in (work, open_source, _run))
    options = sorted([*loading[:1], *own, *loading[1:], *showing], key=_has_default)

    def command(**given: Any) -> None:
        def those(parameters: list[Parameter]) -> dict[str, Any]:
            return {each.name: given[each.name] for each in parameters}

        load = partial(open_source, given.get("steps"), **those(loading))

        def run(process: Any, checkpoint: Any) -> Any:
            kept = [checkpoint] if "checkpoint" in signature(work).parameters else []
            return work(process, *kept, **those(own))

        _run(load, run, {"command": work.__name__} | those(loading + own), **those(showing))

    command.__signature__ = Signature(options)  # type: ignore[attr-defined]
    app.command(work.__name__, help=work.__doc__)(command)
    return work


def _options(function: Callable[..., Any]) -> list[Parameter]:
    parameters = signature(function).parameters.values()
    return [each for each in parameters if each.kind != each.POSITIONAL_ONLY]


def _has_default(parameter: Parameter) -> bool:
    return parameter.default is not parameter.empty


def _run(
    load: Callable[[], Any],
    work: Callable[[Any, Any], Any],
    options: dict[str, Any],
    /,
    out: Out = None,
    resume: Resume = False,
    json: Json = False,
) -> None:
    """Loads the source, does the work, and shows and saves the result, even a partial one."""
    from nonmarkov.api.origins import command_line
    from nonmarkov.report.folder import held_folder

    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    aside = partial(contextlib.redirect_stdout, sys.stderr)  # A user's own code may print.
    with aside():
        process = load()
    with contextlib.ExitStack() as held:
        folder = out and held.enter_context(held_folder(out, resume, _identity(process, options)))
        if folder and folder.is_finished:
            file = folder.path / "result.json"
            typer.echo(inert(f"That run has finished. Its result is in {file}."), err=json)
            if json:
                typer.echo(inert_lines(file.read_text("utf-8", "replace")), nl=False)
            return
        stop: Interrupted | InputError | None = None
        try:
            with aside(), command_line(_words()):
                result = work(process, folder and folder.work)
        except (Interrupted, InputError) as error:
            if error.result is None:
                raise
            result, stop = error.result, error
        try:
            show(result, json, heading=f"{inert(process.name)}\n")
        finally:
            if folder:
                with aside(), countdown(None, "Writing"):
                    folder.write(process, result, stop is None)
    if isinstance(stop, InputError):
        raise stop
    if stop is not None:
        hint = " Add --resume to go on." if out else ""
        typer.echo(f"Stopped by Ctrl-C. That is the result so far.{hint}", err=True)
        raise typer.Exit(130)


def _identity(process: Any, options: dict[str, Any]) -> dict[str, Any]:
    """What makes two commands the same run. A file counts by its contents."""
    from nonmarkov.api.learning import subject
    from nonmarkov.sources.python_file import names_python_object

    def told(value: Any) -> Any:
        file, name = value, None
        if isinstance(value, str) and names_python_object(value):
            path, _, name = value.rpartition(":")
            file = Path(path).expanduser()
        return (file.read_bytes(), name) if isinstance(file, Path) and file.is_file() else value

    told_options = {name.replace("_", "-"): told(value) for name, value in options.items()}
    return told_options | {"process": subject(process, None)["process"]}


def _words() -> list[str]:
    """The command, without what ties it to one folder."""
    words, given = ["nonmarkov"], iter(sys.argv[1:])
    for word in given:
        if word == "--out":
            next(given, None)
        elif word != "--resume" and not word.startswith("--out="):
            words.append(word)
    return words


def saved_agent(path: Path, state: str | None, process: Any) -> Any:
    from nonmarkov.agents.agent import Agent
    from nonmarkov.api.arguments import map_for

    return Agent.load(path, state and map_for(process, state))


def show(result: Any, json: bool, heading: str = "") -> None:
    from nonmarkov.report.data import as_json
    from nonmarkov.report.text import as_text

    text = as_json(result) if json else "\n".join(filter(None, [heading, as_text(result)]))
    typer.echo(inert_lines(text))
