"""The options that say what to load, which every command on a process takes."""

from typing import Annotated, Any

import typer

from nonmarkov.progress import countdown
from nonmarkov.sources.logs.options import LogOptions

Source = Annotated[
    str,
    typer.Argument(
        help="A .pomdp file, a Gymnasium id, file.py:name, a built-in problem such as tiger, or "
        "a log: a CSV, TSV, Parquet, Excel or JSON Lines file, or a Minari dataset.",
        metavar="SOURCE",
    ),
]
Gamma = Annotated[float | None, typer.Option(help="The discount, in place of the source's own.")]
NoTables = Annotated[
    bool, typer.Option("--no-tables", help="Only step an environment, even if it has tables.")
]


def _for_logs(meaning: str, value: str = "COLUMNS") -> Any:
    return typer.Option(help=f"Log: {meaning}", metavar=value)


def open_source(
    steps: int | None,
    /,
    source: Source,
    gamma: Gamma = None,
    no_tables: NoTables = False,
    finite_horizon: Annotated[
        bool, typer.Option("--finite-horizon", help="End the return wherever an episode ends.")
    ] = False,
    episode: Annotated[list[str] | None, _for_logs("what tells episodes apart.")] = None,
    step: Annotated[list[str] | None, _for_logs("numbers or dates that order the rows.")] = None,
    action: Annotated[list[str] | None, _for_logs("what was done.")] = None,
    reward: Annotated[str | None, _for_logs("what that paid.", "COLUMN")] = None,
    terminated: Annotated[str | None, _for_logs("true where the return ends.", "COLUMN")] = None,
    truncated: Annotated[str | None, _for_logs("true where an episode is cut.", "COLUMN")] = None,
    observe: Annotated[
        list[str] | None, _for_logs("what was seen, as a,b,c. By default all other columns.")
    ] = None,
    ignore: Annotated[list[str] | None, _for_logs("what to leave out.")] = None,
    gaps: Annotated[
        str | None, _for_logs("what to do where a step is missing.", "join|cut")
    ] = None,
    decimal: Annotated[str | None, _for_logs("the decimal mark, if unclear.", "MARK")] = None,
    date_format: Annotated[str | None, _for_logs("such as %d/%m/%Y.", "FORMAT")] = None,
    sheet: Annotated[str | None, _for_logs("the sheet of an Excel file.", "NAME")] = None,
) -> Any:
    from nonmarkov.sources.load import load_within

    options = LogOptions.among(locals())
    with countdown(None, "Loading"):
        return load_within(steps, source, gamma, not no_tables, finite_horizon, options)
