"""Reads a workbook: finds the sheet and the row that hold the log's header."""

import logging
from pathlib import Path
from typing import Any

import polars as pl

from nonmarkov.errors import InputError, suggestion
from nonmarkov.sources.logs.cells import tidied
from nonmarkov.sources.logs.options import LogOptions
from nonmarkov.sources.logs.sheet import (
    HEADER_WITHIN,
    Sheet,
    header_names,
    header_score,
    id_columns,
    require_bytes,
    require_size,
)

# It would warn on stderr of each empty column.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_excel(path: Path, options: LogOptions) -> Sheet:
    import fastexcel

    require_bytes(path)
    try:
        book = fastexcel.read_excel(path)
        title, above, header = _header(path, book, options)
        body = book.load_sheet(title, header_row=above, schema_sample_rows=None)
        require_size(str(path), body.height, body.width)
        frame = pl.DataFrame(body)
    except fastexcel.FastExcelError as error:
        raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    frame.columns = header_names(str(path), header)
    remarks = (f"the sheet {title!r}",) * (len(book.sheet_names) > 1)
    sheet = Sheet(frame.with_columns(map(_whole, frame)), str(path), above + 2, remarks=remarks)
    return tidied(sheet, options.decimal, True, id_columns(frame.columns, options))


def _header(path: Path, book: Any, options: LogOptions) -> tuple[str, int, tuple[Any, ...]]:
    """The sheet's title, the rows above its header, and the header's cells."""
    if options.sheet not in (None, *book.sheet_names):
        hint = suggestion(options.sheet, book.sheet_names)
        raise InputError(f"{path} has no sheet {options.sheet!r}. {hint}")
    found = {}
    for title in [options.sheet] if options.sheet else book.sheet_names:
        top = book.load_sheet(
            title, header_row=None, skip_rows=0, n_rows=HEADER_WITHIN + 1, dtypes="string"
        )
        if rows := pl.DataFrame(top).rows():
            found[title] = max(enumerate(rows), key=lambda row: header_score(row[1], options))
    if not found:
        raise InputError(f"{path} is empty")
    matches = {title: header_score(cells, options)[0] for title, (_, cells) in found.items()}
    title, *others = [title for title in found if matches[title] == max(matches.values())]
    if others and matches[title]:
        raise InputError(
            f"{path} has a log on both {title!r} and {others[0]!r}; choose one with sheet="
        )
    return title, *found[title]


def _whole(column: pl.Series) -> pl.Series:
    """A workbook holds every number as a float."""
    if not column.dtype.is_float():
        return column
    whole = column.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(column).all() else column
