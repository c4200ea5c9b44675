"""Reads text as labels. One label may be spelled in several ways, and some words mean none."""

import polars as pl

from nonmarkov.processes.column_spaces import plain_spelling
from nonmarkov.sources.logs.cells import FLAGS
from nonmarkov.sources.logs.sheet import Sheet

_MISSING = r"^(|NA|N/A|n/a|<NA>|NaN|nan|NULL|null|#N/A|#[A-Z/0]+[!?])$"
_SHORTEST_WORD = 3
_RESPELL = "If they are the same, spell them alike; if not, let them differ in more than that"


def labels_of(sheet: Sheet, text: pl.Series, are_ids: bool = False) -> pl.Series:
    """Each label as it is most often spelled, and null for what programs write in empty cells."""
    counts = text.alias("label").drop_nulls().value_counts().sort("label")
    written = counts.sort("count", descending=True, maintain_order=True)["label"]
    tidy = written.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    usual: dict[str, str] = {}
    meant: list[str | None] = []
    for cell, label, is_missing in zip(written, tidy, tidy.str.contains(_MISSING), strict=True):
        twin = None if is_missing else usual.setdefault(plain_spelling(label), label)
        if twin not in (None, label) and (are_ids or _is_code(label) or _is_code(twin)):
            sheet.refuse(text, text == cell, f"{{}} is nearly {twin!r}. {_RESPELL}")
        meant.append(twin)
    if meant == written.to_list():
        return text
    return text.replace_strict(written, meant, default=None, return_dtype=pl.String)


def _is_code(label: str) -> bool:
    """Whether its letter case may carry meaning, as in the genotypes Aa and AaBb."""
    if label.casefold() in FLAGS:
        return False
    is_wordlike = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    return (
        not is_wordlike or 0 < sum(each.lower() != each.upper() for each in label) < _SHORTEST_WORD
    )
