"""Numbers and users' names, as every view writes them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from nonmarkov.processes.spaces import Finite, Group, Interval, Space
from nonmarkov.terminal import inert

_LONGEST_LABEL = 60
_ROUNDING_ERROR = 1e-9


def number(value: float | None) -> str:
    return "unknown" if value is None else f"{value + 0.0:.6g}"


def span(interval: tuple[float, float]) -> str:
    low, high = map(number, interval)
    return low if low == high else f"{low} to {high}"


def rounded(value: float, interval: tuple[float, float]) -> str:
    """An estimate, with no more digits than the width of its interval deserves."""
    width = interval[1] - interval[0]
    if not _ROUNDING_ERROR * abs(value) < width < math.inf:
        return number(value)
    short = round(value, max(1 - math.floor(math.log10(width)), 0))
    return f"{short:.12g}" if short else f"{value + 0.0:.1g}"  # which side of 0 it is on matters


def rough(value: float) -> str:
    """An estimate whose interval is not at hand."""
    return rounded(value, (0, abs(value) / 100))


def margins(interval: tuple[float, float]) -> str:
    low, high = (rounded(end, interval) for end in interval)
    return low if low == high else f"{low} to {high}"


def label(name: str, longest: int = _LONGEST_LABEL) -> str:
    """A user's name for something, on one short line. Like names often differ at their ends."""
    if len(name) > longest:
        name = f"{name[: longest * 2 // 3]}…{name[-(longest // 3 - 1) :]}"
    return inert(name)


def name_of(space: Space | None, value: Any) -> str:
    if isinstance(space, Finite):
        return space.name(space.index(value))
    if isinstance(space, Group) and space.keys:
        parts = zip(space.keys, space.parts, strict=True)
        value = value if isinstance(value, dict) else {space.keys[0]: value}  # a log's one column
        return ", ".join(f"{key}={name_of(part, value[key])}" for key, part in parts)
    if isinstance(space, Interval) and value is not None:
        return f"{value:.4g}"
    return " ".join(str(value).split())  # NumPy breaks long arrays into lines


def columns(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    """`align` has a `<` or `>` for each column; the last repeats."""
    rows = [list(map(inert, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = align.ljust(len(widths), align[-1])
    for row in rows:
        cells = zip(row, sides, widths, strict=True)
        yield ("  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells)).rstrip()
