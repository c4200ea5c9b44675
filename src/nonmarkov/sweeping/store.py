"""A sweep's folder: a Parquet file for each finished cell, and one for the whole grid."""

import itertools
import logging
from pathlib import Path
from typing import Any

import polars as pl

from nonmarkov.errors import InputError
from nonmarkov.files import atomic_write
from nonmarkov.sweeping.working import Outcome

_UNREADABLE = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)

log = logging.getLogger("nonmarkov")


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder, self._cells = folder, folder / "cells"
        try:
            if folder.exists() and any(folder.iterdir()) and not self._cells.is_dir():
                raise InputError(f"{folder} holds no sweep and is not empty; name another folder")
            self._cells.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write to the folder {folder}: {error.strerror}") from None

    def row(self, key: str) -> dict[str, Any] | None:
        """None if the cell has no file that can be read, so that it is run again."""
        try:
            row: dict[str, Any] = pl.read_parquet(
                (self._cells / f"{key}.parquet").read_bytes()
            ).row(0, named=True)
        except _UNREADABLE:
            return None
        row.pop("cell", None)
        return row

    def add(self, key: str, labels: dict[str, Any], outcome: Outcome) -> None:
        """The row comes last, so a cell that has one is complete."""
        if outcome.agent is not None:
            with atomic_write(self._cells / f"{key}.npz") as file:
                file.write(outcome.agent)
        with atomic_write(self._cells / f"{key}.parquet") as file:
            pl.DataFrame([{"cell": labels} | outcome.row]).write_parquet(file)

    def finish(self, table: pl.DataFrame) -> None:
        """An earlier table is kept under another name, unless this one has all of its rows."""
        latest = self._folder / "results.parquet"
        with atomic_write(latest) as file:
            table.write_parquet(file)
            if latest.is_file() and not _is_covered(latest, table):
                names = (self._folder / f"results-{count}.parquet" for count in itertools.count(1))
                kept = latest.rename(next(name for name in names if not name.exists()))
                log.warning("The earlier results.parquet has other rows, and is kept as %s.", kept)


def _is_covered(file: Path, table: pl.DataFrame) -> bool:
    try:
        earlier = pl.read_parquet(file.read_bytes())
        finished = set(earlier.filter(pl.col("error").is_null())["key"])
    except _UNREADABLE:
        return False
    return finished <= set(table.filter(pl.col("error").is_null())["key"])
