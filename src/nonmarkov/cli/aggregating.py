"""`nonmarkov aggregate` and `nonmarkov bounds`."""

import re
from typing import Annotated, Any

import typer

import nonmarkov as nm
from nonmarkov.cli.common import (
    Json,
    Seconds,
    Seed,
    app,
    process_command,
    show,
)

Epsilon = Annotated[float, typer.Option(help="The return that may be lost.")]

_COUNT = re.compile(r"(\d{1,4000})(?:(\^|\*\*|e)(\d{1,9}))?")
_MOST_BITS = 10_000_000


def _large_count(text: str) -> int:
    """Reads 2^64, 10**400 and 3e500 exactly."""
    if not (match := _COUNT.fullmatch(text.replace("_", "").lower())):
        raise typer.BadParameter(f"{text!r} is not a whole number such as 256, 2^64 or 1e30")
    number, exponent = int(match[1]), int(match[3] or 1)
    factor, base = (number, 10) if match[2] == "e" else (1, number)
    if (base.bit_length() - 1) * exponent > _MOST_BITS:
        raise typer.BadParameter(f"{text} has more than {_MOST_BITS:,} binary digits")
    return int(factor * base**exponent)


def _grid(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


@process_command
def aggregate(
    process: Any,
    /,
    epsilon: Epsilon,
    binary: Annotated[bool, typer.Option("--binary", help="Binarize the actions first.")] = False,
    grid: Annotated[
        str, typer.Option(help="measured, theorem, or the width of a cell.")
    ] = "measured",
    seconds: Seconds = None,
    seed: Seed = 0,
) -> object:
    """Merge the histories of like Q*, and measure what that loses."""
    return nm.aggregate(process, epsilon, binary, _grid(grid), seconds=seconds)


@app.command()
def bounds(
    actions: Annotated[
        int, typer.Option(help="Such as 256, 2^64 or 1e30.", parser=_large_count, metavar="N")
    ],
    gamma: Annotated[float, typer.Option(help="The discount.")],
    epsilon: Epsilon,
    reward_range: Annotated[float, typer.Option(help="The greatest reward less the least.")] = 1.0,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Give the number of states that is enough for any process."""
    show(nm.state_bounds(actions, gamma, epsilon, reward_range), json)
