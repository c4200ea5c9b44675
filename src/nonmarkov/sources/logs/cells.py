"""Reads cells as numbers or flags, or says which cell is none and why."""

import math
from dataclasses import replace

import polars as pl

from nonmarkov.arrays import Bools
from nonmarkov.sources.logs.sheet import Sheet
from nonmarkov.table_files import restored

SAMPLED_ROWS = 1000
_NOT_RECORDED = r"(?i)^(na|n/a|nan|null|<na>|#[a-z/0]+[!?]?|[-–—?.])$"
FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
_SPACES = " '\u2019\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_FEWEST_MEASUREMENTS = 20
_SLIP = r"\d|^[lIoO]$|(?i)^(none|missing|unknown|error)$"
_MOST_SLIPS, _ROWS_FOR_A_SLIP = 3, 50
_CODE = "^0[0-9]|^[0-9]{19,}$"


def _pattern(mark: str) -> str:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}][0-9]{{3}})+)"
    return rf"^[+\-−]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?$"


def _fits(text: pl.Series, mark: str) -> pl.Series:
    return text.str.contains(_pattern(mark))


def _is_number(text: pl.Series) -> pl.Series:
    return _fits(text, ".") | _fits(text, ",")


def _parsed(text: pl.Series, mark: str) -> pl.Series:
    unused = list(_OTHER_MARK[mark] + _SPACES)
    plain = text.str.replace_many([*unused, mark, "−"], [""] * len(unused) + [".", "-"])
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else plain.cast(pl.Float64)


def tidied(sheet: Sheet, decimal: str | None, points_are_usual: bool, ids: list[str]) -> Sheet:
    """Trims typed text, and reads each column as numbers if there is one way to.

    `decimal` is the mark that the user named. Without it, other columns may settle what 1.234
    means. Columns of `ids`, and those with leading zeros, stay as they are written.
    """
    texts = [_trimmed(column) for column in sheet.frame if column.dtype == pl.String]
    marks = {text.name: marks_that_fit(text, decimal) for text in texts if text.name not in ids}
    shown = {found[0] for found in marks.values() if len(found) == 1}
    columns = []
    for text in texts:
        found = marks.get(text.name, [])
        if len(found) == 2:
            found = _likely_marks(text, shown, points_are_usual)
        is_number = len(found) == 1 and not text.str.contains(_CODE).any()
        columns.append(_parsed(text, found[0]) if is_number else restored(text))
    remarks = sheet.remarks + ("decimal commas",) * ("," in shown)
    return replace(sheet, frame=sheet.frame.with_columns(columns), remarks=remarks)


def marks_that_fit(text: pl.Series, decimal: str | None = None) -> list[str]:
    """The decimal marks with which every cell is a number."""
    parts = (text.head(SAMPLED_ROWS), text)
    return [mark for mark in decimal or ".," if all(_fits(part, mark).all() for part in parts)]


def _likely_marks(text: pl.Series, shown: set[str], points_are_usual: bool) -> list[str]:
    if not text.str.contains("[.,]").any():
        return ["."]
    if points_are_usual and not text.str.contains(",", literal=True).any():
        return list(shown | {"."})
    return list(shown)


def _trimmed(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    return text.replace("", None) if (text == "").any() else text


def missing(column: pl.Series) -> pl.Series:
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def as_numbers(sheet: Sheet, column: pl.Series) -> pl.Series:
    """Whole numbers or floats, all finite. Empty cells and NaN are null."""
    if is_text(column):
        column = _from_text(sheet, _trimmed(column.cast(pl.String)))
    elif column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Int8)
    elif not column.dtype.is_numeric():
        sheet.refuse(column, column.is_not_null(), "{} is not a number")
    if column.dtype.is_integer():
        return column
    column = column.cast(pl.Float64)
    if not math.isfinite(column.sum()):
        sheet.refuse(column, column.is_infinite(), "{} is not a finite number")
        return column.fill_nan(None)
    return column


def _from_text(sheet: Sheet, text: pl.Series) -> pl.Series:
    if (unrecorded := text.str.contains(_NOT_RECORDED)).any():
        text = text.set(unrecorded.fill_null(False), None)
    if text.head(SAMPLED_ROWS).str.contains("(?i)^(true|false)$").all():
        flags = text.str.to_lowercase().replace_strict(FLAGS, default=None)
        if flags.null_count() == text.null_count():
            return flags.cast(pl.Int8)
    dots, commas = _fits(text, "."), _fits(text, ",")
    sheet.refuse(text, ~(dots | commas), "{} is not a number")
    if dots.all() and commas.all():
        advice = "pass decimal='.' or decimal=',' to say which is the decimal mark"
        sheet.refuse(text, text.str.contains("[.,]"), f"{{}} can be read in two ways; {advice}")
    elif not commas.all():
        sheet.refuse(text, ~dots, "{} has a decimal comma, and other cells have a point")
    return _parsed(text, "." if dots.all() else ",")


def holds_numbers(column: pl.Series) -> bool:
    """Whether text is numbers with some faulty or unrecorded cells, and not labels."""
    if column.head(SAMPLED_ROWS).str.contains("^[^0-9]{8}|^[A-Za-z_]+.?[0-9]").mean() == 1:
        return False
    distinct = _trimmed(column.unique()).drop_nulls()
    is_number = _is_number(distinct)
    numbers, words = distinct.filter(is_number), distinct.filter(~is_number)
    if numbers.is_empty() or numbers.str.contains(_CODE).any():
        return False
    are_many = len(numbers) >= max(_FEWEST_MEASUREMENTS, 4 * len(words))
    are_misspelt = numbers.str.contains("[.,]").any() and words.str.contains(r"\d").any()
    are_missing = words.str.contains(rf"{_NOT_RECORDED}|^[+-]?(inf|infinity|∞)$").all()
    return are_many or are_misspelt or are_missing or _are_slips(column, words)


def _are_slips(column: pl.Series, words: pl.Series) -> bool:
    """Whether the words among its numbers are a few typing errors, remarks or repeated headers."""
    if not (words.str.contains(_SLIP) | (words == column.name)).all():
        return False
    slips = column.str.strip_chars().is_in(words.implode()).sum()
    return slips <= min(_MOST_SLIPS, len(column) // _ROWS_FOR_A_SLIP)


def as_flags(sheet: Sheet, column: pl.Series) -> Bools:
    """An empty cell is false."""
    if is_text(column):
        text = _trimmed(column.cast(pl.String)).str.to_lowercase()
        flags = text.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
        sheet.refuse(column, flags.is_null() & text.is_not_null(), "{} is not true or false")
    elif column.dtype == pl.Boolean:
        flags = column
    else:
        numbers = as_numbers(sheet, column)
        sheet.refuse(column, (numbers != 0) & (numbers != 1), "{} is not true or false")
        flags = numbers == 1
    return flags.fill_null(False).to_numpy(writable=True)
