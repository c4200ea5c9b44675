"""A table as it was read, which knows where its user sees each cell."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.arrays import Ints
from nonmarkov.errors import InputError
from nonmarkov.sources.logs.options import LogOptions

MOST_ROWS = 200_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 2_000_000_000
MOST_BYTES = 16 * 2**30
HEADER_WITHIN = 50
"""Rows that may stand above the header."""


@dataclass(frozen=True)
class Sheet:
    frame: pl.DataFrame
    name: str
    first_row: int
    """What the user calls the first row: 2 under a file's header, 0 in a frame."""
    kept: Ints | None = None
    """Where empty rows were dropped, the place that each row had before."""
    remarks: tuple[str, ...] = ()
    """Anything unusual in how it is written."""

    def row(self, index: Any) -> str:
        place = index if self.kept is None else self.kept[index]
        return f"row {self.first_row + int(place)}"

    def fault(self, index: Any, column: str, cause: str) -> InputError:
        return InputError(f"{self.name}, {self.row(index)}, column {column!r}: {cause}")

    def refuse(self, column: pl.Series, faulty: Any, cause: str) -> None:
        """Raises for the first row that is `faulty`. `{}` in the cause stands for its cell."""
        if (flags := pl.Series(faulty)).any():
            index, others = flags.arg_true()[0], int(flags.sum()) - 1
            more = f" ({others:,} more like it)" if others else ""
            cause = cause.replace("{}", f"{column.slice(index, 1).to_list()[0]!r:.80}", 1)
            raise self.fault(index, column.name, cause + more)

    def without_empty_rows(self) -> "Sheet":
        if not self.frame.width or not all(column.has_nulls() for column in self.frame):
            return self
        filled = self.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        return replace(self, frame=self.frame.filter(filled), kept=np.flatnonzero(filled))


def folded(name: str) -> str:
    """A column's name, but for letter case and how its words are joined."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def require_size(name: str, rows: int, columns: int) -> None:
    sizes = [(rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")]
    for size, most, what in [*sizes, (rows * columns, MOST_CELLS, "cells")]:
        if size > most:
            raise InputError(f"{name} has {size:,} {what}; the limit is {most:,}")


def require_bytes(path: Path) -> None:
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty")
    if size > MOST_BYTES:
        raise InputError(f"{path} has {size / 2**30:.1f} GB; the limit is {MOST_BYTES >> 30} GB")


def header_names(name: str, cells: Iterable[Any]) -> list[str]:
    """Names that differ. A column without one is called as pandas calls it."""
    texts = ["" if cell is None else str(cell).strip() for cell in cells]
    names = [text or f"Unnamed: {place}" for place, text in enumerate(texts)]
    require_size(name, 0, len(names))
    require_plain_names(name, names)
    for repeated, times in Counter(names).items():
        if times > 1:
            first, second = [at + 1 for at, each in enumerate(names) if each == repeated][:2]
            raise InputError(f"{name}: columns {first} and {second} are both named {repeated!r}")
    return names


def require_plain_names(name: str, columns: Iterable[str]) -> None:
    for column in columns:
        if re.fullmatch(r"\*|\^.*\$", column):
            raise InputError(
                f"{name}: rename the column {column!r}, which Polars reads as a pattern"
            )


def header_score(cells: Sequence[Any], options: LogOptions) -> tuple[int, int]:
    """The header is the first row of highest score: most wanted names, then most cells."""
    names = [_stem(str(cell)) for cell in cells if cell and str(cell).strip()]
    found = _asked(options, "episode", "action", "reward").intersection(names)
    return len(found) * (len(names) > 1), len(names)


def id_columns(names: Sequence[str], options: LogOptions) -> list[str]:
    """Episodes 1.1 and 1.10 differ, so these are not read as decimals."""
    asked = _asked(options, "episode")
    return [name for name in names if _stem(name) in asked]


def _asked(options: LogOptions, *roles: str) -> set[str]:
    names = [name for role in roles for name in options.names(role)]
    return {_stem(part) for name in names for part in (name, *name.split(","))}


def _stem(name: str) -> str:
    return folded(name).partition("[")[0]
