"""What kernels ask of a process. A sampler runs several copies of it, called lanes."""

from typing import NamedTuple, Protocol

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.compiling import struct

GOES_ON, TRUNCATED, TERMINATED = 0, 1, 2
UNOBSERVED = -1
"""The symbol for an episode that opens without an observation."""
MOST_SYMBOLS = 2**31
"""Larger and continuous spaces have fields only, and every symbol is 0."""


@struct
class Masks(NamedTuple):
    """Allowed actions, a row for each mask, in forms that need no branches to read."""

    applies: bool
    barrier: Floats  # [row, action]: 0 if allowed, else minus infinity
    listed: Ints  # [row, k]: the allowed actions come first
    counts: Ints  # [row]


def masks_of(allowed: Bools | None) -> Masks:
    rows = np.ones((1, 1), dtype=np.bool_) if allowed is None else allowed
    return Masks(
        allowed is not None,
        np.where(rows, 0.0, -np.inf),
        np.argsort(~rows, axis=1, kind="stable").astype(np.uint32),
        rows.sum(axis=1).astype(np.uint32),
    )


class Sampler(Protocol):
    """A step is split in two so that memory can load while other lanes take their turn."""

    @property
    def fields(self) -> Floats:
        """[lane, field] of the last observation, unless the space is a single `Finite`."""

    @property
    def masks(self) -> Masks: ...

    def mask_row(self, lane: int) -> int: ...

    def reset(self, lane: int) -> int:
        """Starts an episode, and returns its first symbol: the observation's index."""

    def send(self, lane: int, action: int) -> None: ...

    def receive(self, lane: int, action: int) -> tuple[int, float, int]:
        """The symbol, the reward and one of `GOES_ON`, `TRUNCATED` and `TERMINATED`."""
