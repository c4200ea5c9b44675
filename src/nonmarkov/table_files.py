"""Writes a table to a file. Text in a CSV or TSV stays text when a spreadsheet opens it.

Text that could start a formula gets an apostrophe in front, as does text that looks as if it had
got one. So taking one off, as `restored` does, always gives the text back.
"""

import os
from pathlib import Path

import polars as pl

from nonmarkov.errors import InputError
from nonmarkov.files import atomic_write

_FORMULA = r"'*[=+\-@\s\uff1d\uff0b\uff0d\uff20]"
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (*_SEPARATORS, ".parquet", ".jsonl", ".ndjson")


def table_path(path: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Refuses a path that `write_table` would, so that callers can ask before long work."""
    target = Path(path).expanduser()
    if target.suffix.casefold() not in _SUFFIXES:
        raise InputError(f"{target}: a table's name must end in one of {', '.join(_SUFFIXES)}")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    if not overwrite and os.path.lexists(target):
        raise InputError(f"{target} exists already; remove it or choose another name")
    return target


def write_table(
    frame: pl.DataFrame, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Writes CSV, TSV, Parquet or JSON Lines, as the name ends: the whole file or none of it."""
    target = table_path(path, overwrite)
    suffix = target.suffix.casefold()
    with atomic_write(target) as file:
        if suffix in _SEPARATORS:
            # Quotes keep a cell whole where a spreadsheet splits at semicolons too.
            _inert(frame).write_csv(file, separator=_SEPARATORS[suffix], quote_style="non_numeric")
        elif suffix == ".parquet":
            frame.write_parquet(file)
        else:
            frame.write_ndjson(file)


def restored(text: pl.Series) -> pl.Series:
    """Text from a CSV, without the apostrophes that `write_table` adds."""
    if not text.str.starts_with("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", "${1}")


def _guarded(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^({_FORMULA})", "'${1}")


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    names = _guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([_cells(old).alias(name) for old, name in zip(frame, names, strict=True)])


def _cells(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return _guarded(column.cast(pl.String))
    if kind.is_nested() or kind in (pl.Object, pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return _guarded(pl.Series(cells, dtype=pl.String))
    return column
