"""Reads CSV and TSV: finds the header and the separator, and leaves the rest to Polars."""

import csv
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from nonmarkov.errors import InputError
from nonmarkov.sources.logs.cells import SAMPLED_ROWS, marks_that_fit, tidied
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
from nonmarkov.table_files import restored

_SEPARATORS = {",": "", ";": "semicolons", "\t": "", "|": "bars"}
_LONGEST_LINE = 2**22
_WHOLE = r"^-?(0|[1-9][0-9]{0,17})$"
_DECIMAL = r"^-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][+-]?[0-9]+)?$"


def read_delimited(path: Path, options: LogOptions) -> Sheet:
    name = str(path)
    require_bytes(path)
    try:
        separator, above, cells, ending = _header(path, options)
        names = header_names(name, restored(pl.Series(cells, dtype=pl.String)))
        ids = id_columns(names, options)
        has_points = separator != ";" and options.decimal != ","
        layout = {"separator": separator, "skip_lines": above, "eol_char": ending}
        try:
            frame = _body(path, names, layout, ids, has_points)
        except pl.exceptions.PolarsError:
            _find_broken_row(path, separator, above, len(names))
            raise
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    require_size(name, *frame.shape)
    remarks = filter(None, [_SEPARATORS[separator], above and f"the header in row {above + 1}"])
    sheet = Sheet(frame, name, above + 2, remarks=tuple(map(str, remarks)))
    return tidied(sheet, options.decimal, has_points, ids)


def _header(path: Path, options: LogOptions) -> tuple[str, int, list[str], str]:
    """The separator, the lines above the header, its cells, and the character that ends it."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), HEADER_WITHIN + 1))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty")
    try:
        readings = [
            (separator, above, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            for above, line in enumerate(lines)
            for separator in _SEPARATORS
        ]
    except csv.Error as error:
        raise InputError(f"{path} does not start as a table does: {error}") from None
    separator, above, cells = max(readings, key=lambda each: header_score(each[2], options))
    if lines[above].count('"') % 2:
        raise InputError(f"{path}, row {above + 1}: a name has a line break, or an open quote")
    return separator, above, cells, "\r" if lines[above].endswith("\r") else "\n"


def _body(
    path: Path, names: list[str], layout: dict[str, Any], ids: list[str], has_points: bool
) -> pl.DataFrame:
    """Columns that start as plain numbers or flags are parsed while reading, which is quicker."""

    def read(schema: dict[str, Any], rows: int | None = None) -> pl.DataFrame:
        return pl.read_csv(
            path.absolute(),
            new_columns=names,
            infer_schema=False,
            schema_overrides=list(schema.values()),
            n_rows=rows,
            glob=False,
            **layout,
        )

    as_text = dict.fromkeys(names, pl.String)
    sample = read(as_text, SAMPLED_ROWS)
    has_points &= not any(marks_that_fit(each.str.strip_chars()) == [","] for each in sample)
    try:
        return read(
            {each.name: _kind(each, has_points and each.name not in ids) for each in sample}
        )
    except pl.exceptions.ComputeError:
        return read(as_text)


def _kind(sample: pl.Series, may_be_decimal: bool) -> Any:
    if sample.null_count() == len(sample):
        return pl.String
    if sample.str.contains(_WHOLE).all():
        return pl.Int64
    if may_be_decimal and sample.str.contains(_DECIMAL).all():
        return pl.Float64
    return pl.Boolean if sample.str.contains("(?i)^(true|false)$").all() else pl.String


def _find_broken_row(path: Path, separator: str, above: int, width: int) -> None:
    """Polars does not say which row it could not split."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        row = above + 2
        try:
            for cells in csv.reader(
                islice(file, above + 1, None), delimiter=separator, strict=True
            ):
                if len(cells) > width:
                    raise InputError(
                        f"{path}, row {row}: {len(cells)} cells, and the header has {width}. "
                        f"A cell that holds {separator!r} needs quotes around it."
                    )
                row += 1
        except csv.Error as error:
            raise InputError(f"{path}, row {row}: a quote is out of place ({error})") from None
        file.seek(0)
        for row, line in enumerate(file, 1):
            if row > above and line.count('"') % 2:
                raise InputError(
                    f"{path}, row {row}: a quote is out of place. A cell that holds one needs "
                    "quotes around it, and its own doubled."
                )
