"""Numbers and users' names, as every view writes them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from nonmarkov.processes.spaces import Finite, Group, Interval, Space

_LONGEST_LABEL = 60


def number(value: float | None) -> str:
    return "unknown" if value is None else f"{value + 0.0:.6g}"


def span(interval: tuple[float, float]) -> str:
    low, high = map(number, interval)
    return low if low == high else f"{low} to {high}"


def margins(interval: tuple[float, float]) -> str:
    """A confidence interval, with no more digits than its width deserves."""
    low, high = interval
    digits = 6
    if 0 < high - low < math.inf:
        digits = 3 + max(math.floor(math.log10(max(-low, high) / (high - low))), 0)
        digits = min(max(digits, len(f"{max(-low, high):.0f}")), 9)
    return f"{low + 0.0:.{digits}g} to {high + 0.0:.{digits}g}"


def counted(count: int, thing: str) -> str:
    if count >= 10**15:
        return f"about 2^{count.bit_length() - 1} {thing}s"
    return f"{count:,} {thing}{'s' * (count != 1)}"


def inert(text: str) -> str:
    """With control characters spelled out, so that they cannot steer a terminal or reorder text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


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
