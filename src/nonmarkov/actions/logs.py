"""Sequentializes a log: the history map g, on every episode at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nonmarkov.actions.fillers import Filler
from nonmarkov.actions.sequential import Sequential, shared_fields
from nonmarkov.errors import InputError
from nonmarkov.processes.log import Log

MOST_CELLS = 250_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SequentialLog(Sequential, Log):
    pass


def sequential_log(log: Log, filler: Filler, masks_padding: bool) -> SequentialLog:
    fields, digits = shared_fields(log, filler, masks_padding), filler.code.digits
    width = len(filler.space.fields)
    if log.n_steps * digits * (width + 2) > MOST_CELLS:
        raise InputError(
            f"in digits, {log.name} would have {log.n_steps * digits:,} rows of {width + 2:,} "
            f"numbers; the limit is {MOST_CELLS:,} numbers"
        )
    words = filler.code.encode_rows(log.taken)
    seen = np.empty((log.n_steps, digits, width), dtype=log.seen.dtype)
    for position in range(digits):
        seen[:, position] = filler.rows(log.seen, words[:, :position])

    def at_last_digit(column: Any) -> Any:
        spread = np.zeros(len(column) * digits, dtype=column.dtype)
        spread[digits - 1 :: digits] = column
        return spread

    last = log.last_seen
    return SequentialLog(
        seen=seen.reshape(-1, width),
        taken=words.reshape(-1, 1),
        rewards=at_last_digit(log.rewards),
        terminated=at_last_digit(log.terminated),
        truncated=at_last_digit(log.truncated),
        last_seen=None if last is None else filler.rows(last, words[: len(last), :0]),
        **fields,
    )
