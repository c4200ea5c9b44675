"""Reads dates and times that are written as text, in every way that fits the whole column."""

import polars as pl

from nonmarkov.errors import InputError
from nonmarkov.sources.logs.cells import SAMPLED_ROWS, is_text
from nonmarkov.sources.logs.sheet import Sheet

_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"]
_YEAR_LAST = [
    mark.join([*start, year])
    for year in ("%y", "%Y")
    for mark in "/.-"
    for start in (("%d", "%m"), ("%m", "%d"))
]
_IN_WORDS = [
    form.replace("%Y", year)
    for year in ("%y", "%Y")
    for form in ("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y")
]
_CLOCKS = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S%.f%#z", "%H:%M:%S%.f %Z"]
_TIMES = ["", *(joint + clock for clock in _CLOCKS for joint in " T")]
_FIRST_YEAR = 1000
_DATE = r"^[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2,4}([ T][0-9].*)?$"


def holds_dates(column: pl.Series) -> bool:
    if not is_text(column):
        return column.dtype.is_temporal() and column.dtype != pl.Duration
    sample = column.head(SAMPLED_ROWS).drop_nulls().cast(pl.String)
    return bool(len(sample)) and sample.str.contains(_DATE).all()


def readings_of(sheet: Sheet, text: pl.Series, asked: str | None) -> list[pl.Series]:
    """One reading, or two where the day and the month could be either way round."""
    text = text.str.strip_chars()
    if asked:
        try:
            dates = _read(text, asked)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"date_format {asked!r}: {str(error).splitlines()[0]}") from None
        sheet.refuse(text, dates.is_null(), f"{{}} is not a date of the form {asked}")
        return [dates]
    distinct = text.unique(maintain_order=True)
    first = distinct.head(1)
    tries = [_read_all(distinct, day) for day in _days() if _read_all(first, day).count()]
    if not (whole := [dates for dates in tries if not dates.has_nulls()]):
        best = max(tries, key=pl.Series.count, default=None)
        unread = distinct if best is None else distinct.filter(best.is_null())
        cause = "{} is neither a number nor a date like the others; date_format= gives its form"
        sheet.refuse(text, text.is_in(unread.implode()), cause)
    return [text.replace_strict(distinct, dates) for dates in whole[:2]]


def _days() -> list[str]:
    return [*_YEAR_FIRST, *_YEAR_LAST, *_IN_WORDS, "%Y-%m", ""]


def _read_all(text: pl.Series, day: str) -> pl.Series:
    """Rows may differ in how they write the time: spreadsheets leave out midnight."""
    if day == "%Y-%m":
        return _read(text + "-01", "%Y-%m-%d")
    if not day:
        text, day = "2000-01-01 " + text, "%Y-%m-%d"
    dates = _read(text, day)
    for time in _TIMES[1:] if text.str.contains(":", literal=True).any() else ():
        if dates.has_nulls():
            dates = dates.fill_null(_read(text, day + time))
    return dates


def _read(text: pl.Series, form: str) -> pl.Series:
    dates = text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    # %Y takes two digits too, which would make 01/02/24 the first year.
    return pl.select(pl.when(dates.dt.year() >= _FIRST_YEAR).then(dates)).to_series()
