"""Reads logs. Telling whether a source is one loads neither Polars nor Minari."""

import os
from pathlib import Path
from typing import Any

DELIMITED = (".csv", ".tsv", ".tab")
PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*DELIMITED, *PARQUET, *EXCEL, *JSON_LINES)


def is_log(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        if path.suffix.casefold() in SUFFIXES:
            return os.path.exists(path)
        return minari_folder(source) is not None
    return (
        is_from(source, "polars", "DataFrame", "LazyFrame")
        or is_from(source, "pandas", "DataFrame")
        or is_from(source, "minari", "MinariDataset")
    )


def is_from(source: Any, package: str, *classes: str) -> bool:
    return any(
        kind.__module__.partition(".")[0] == package and kind.__name__ in classes
        for kind in type(source).__mro__
    )


def minari_folder(source: str | os.PathLike[str]) -> Path | None:
    """The data of a dataset on this machine, from its folder or its id."""
    store = os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets"))
    own = Path(os.path.expanduser(source))
    folders = (own / "data", own, Path(store, source, "data"))
    return next((each for each in folders if os.path.isfile(each / "metadata.json")), None)
