"""The tables that `--out` gets for a result from a log."""

from pathlib import Path

from nonmarkov.offline.results import FromLog
from nonmarkov.table_files import write_table

_MOST_SPREADSHEET_ROWS = 2**20 - 1


def write_tables(folder: Path, result: object) -> None:
    """`states.csv`, and the annotated log: as Parquet if no spreadsheet could show it."""
    if not isinstance(result, FromLog):
        return
    write_table(result.states_table(), folder / "states.csv")
    table = result.annotate()
    is_flat = not any(kind.is_nested() for kind in table.dtypes)
    suffix = "csv" if is_flat and len(table) <= _MOST_SPREADSHEET_ROWS else "parquet"
    write_table(table, folder / f"annotated.{suffix}")
