"""Turns a file or a data frame into a `Sheet`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from nonmarkov.errors import InputError
from nonmarkov.sources.logs import DELIMITED, EXCEL, PARQUET
from nonmarkov.sources.logs.cells import tidied
from nonmarkov.sources.logs.delimited import read_delimited
from nonmarkov.sources.logs.excel import read_excel
from nonmarkov.sources.logs.options import LogOptions
from nonmarkov.sources.logs.sheet import (
    Sheet,
    header_names,
    require_bytes,
    require_plain_names,
    require_size,
)

FRAME = "the data frame"


def read_file(path: Path, options: LogOptions) -> Sheet:
    suffix = path.suffix.casefold()
    if suffix not in EXCEL:
        options.refuse(f"{path} is not an Excel file", "sheet")
    try:
        if suffix in DELIMITED:
            sheet = read_delimited(path, options)
        elif suffix in EXCEL:
            sheet = read_excel(path, options)
        else:
            sheet = _typed(_records(path), str(path), 1, options)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    return sheet.without_empty_rows()


def read_frame(source: Any, options: LogOptions) -> Sheet:
    options.refuse("a data frame is not an Excel file", "sheet")
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    require_size(FRAME, *source.shape)
    frame = source.clone() if isinstance(source, pl.DataFrame) else _from_pandas(source)
    return _typed(frame, FRAME, 0, options).without_empty_rows()


def _typed(frame: pl.DataFrame, name: str, first_row: int, options: LogOptions) -> Sheet:
    require_size(name, *frame.shape)
    require_plain_names(name, frame.columns)
    sheet = Sheet(frame, name, first_row)
    return tidied(sheet, options.decimal, False, []) if options.decimal else sheet


def _records(path: Path) -> pl.DataFrame:
    if path.suffix.casefold() not in PARQUET:
        return _json_lines(path)
    scan = pl.scan_parquet(path.absolute(), glob=False)
    require_size(str(path), scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
    return scan.collect()


def _json_lines(path: Path) -> pl.DataFrame:
    require_bytes(path)
    with path.open("rb") as file:
        try:
            return pl.read_ndjson(file, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            file.seek(0)
            for row, line in enumerate(file, 1):  # Polars does not say which line is at fault.
                if line.strip() and (fault := _json_fault(line)):
                    raise InputError(f"{path}, row {row}: {fault}") from None
            raise


def _json_fault(line: bytes) -> str | None:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not allowed in JSON")

    try:
        is_object = isinstance(json.loads(line, parse_constant=refuse), dict)
    except (ValueError, RecursionError) as error:
        return f"this is not JSON ({getattr(error, 'msg', error)})"
    return None if is_object else "each line must be one JSON object"


def _from_pandas(source: Any) -> pl.DataFrame:
    """Column by column, since Polars needs PyArrow for a whole frame with text in it."""
    if levels := [name for name in source.index.names if name and name not in source.columns]:
        source = source.reset_index(levels)
    names = header_names(FRAME, source.columns)
    return pl.DataFrame([_series(name, source.iloc[:, at]) for at, name in enumerate(names)])


def _series(name: str, column: Any) -> pl.Series:
    if (values := column.to_numpy(copy=True)).dtype.kind in "biuf":
        return pl.Series(name, values, nan_to_null=True)
    if values.dtype.kind in "mM":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[ns]"))
    cells = column.astype(object).where(column.notna(), None).tolist()
    series = pl.Series(name, cells, strict=False)
    if series.dtype == pl.Object or series.null_count() > column.isna().sum():
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells])
    return series


def flattened(sheet: Sheet, names: list[str]) -> Sheet:
    """With a column for each element of those columns that hold lists or records."""
    nested = {column.name for column in sheet.frame if column.dtype.is_nested()} & set(names)
    if not nested:
        return sheet
    columns = [
        leaf
        for each in sheet.frame
        for leaf in (_leaves(sheet, each) if each.name in nested else [each])
    ]
    header_names(sheet.name, [column.name for column in columns])
    return replace(sheet, frame=pl.DataFrame(columns))


def _leaves(sheet: Sheet, column: pl.Series) -> Iterator[pl.Series]:
    if column.dtype == pl.Struct:
        for part in column.struct.unnest():
            yield from _leaves(sheet, part.alias(f"{column.name}[{part.name!r}]"))
    elif column.dtype.is_nested():
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        lengths = lists.list.len()
        width = next(iter(lengths.drop_nulls().head(1)), 0)
        sheet.refuse(lengths, lengths != width, f"a list of {{}}, and the first has {width}")
        require_size(sheet.name, len(column), width)
        for at in range(width):
            yield from _leaves(sheet, lists.list.get(at).alias(f"{column.name}[{at}]"))
    else:
        yield column


@dataclass(frozen=True)
class Rereading:
    """Reads a large file again, so that its table need not stay in memory."""

    path: Path
    options: LogOptions
    stamp: tuple[int, int] | None

    def __call__(self) -> pl.DataFrame:
        if stamp_of(self.path) != self.stamp:
            raise InputError(f"{self.path} has changed or gone since it was loaded; load it again")
        return read_file(self.path, self.options).frame


def stamp_of(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None
