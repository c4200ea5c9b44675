"""Reads a run of plain entries, such as `T: a : s : t p`, all at once.

It gives the same rules as reading them one by one, and leaves any error for that to report.
"""

import re
from functools import cache

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.sources.pomdp.header import Labels
from nonmarkov.sources.pomdp.rules import Rules

_FEWEST, _MOST = 24, 4096


@cache
def _pattern(table: str, n_axes: int) -> re.Pattern[str]:
    """Each entry is taken up to the next one's colon. All is ASCII, so bytes count as letters."""
    gap, word = r"[ \t\n]", "[!-9;-~]++"
    fields = ":".join([f"{gap}*+{word}{gap}*+"] * n_axes).removesuffix("*+")
    return re.compile(f"(?:{fields}++{word}{gap}++{table}{gap}*+:){{0,{_MOST}}}+")


def add_run(
    content: str, colon: int, table: str, axes: tuple[Labels, ...], rules: Rules
) -> tuple[bool, int]:
    """Whether the run after `colon` was added, and the colon with which it ends."""
    match = _pattern(table, len(axes)).match(content, colon + 1)
    assert match is not None
    run, stride, last = match[0].replace(":", " "), len(axes) + 2, match.end() - 1
    if len(words := run.split()) < _FEWEST * stride:
        return False, last
    try:
        keys = [list(map(axis.__getitem__, words[at::stride])) for at, axis in enumerate(axes)]
        values = np.array(list(map(float, words[len(axes) :: stride])))
    except (InputError, ValueError):
        return False, last
    if not np.isfinite(values).all():
        return False, last
    in_word = np.frombuffer(run.encode(), dtype=np.uint8) > ord(" ")
    word_ends = np.flatnonzero(in_word[:-1] > in_word[1:]) + colon + 2
    rules.add_cells(np.array(keys, dtype=np.intc), values, word_ends[len(axes) - 1 :: stride])
    return True, last
