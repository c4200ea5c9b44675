"""The steps that shared values are fitted to, in bounded memory."""

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.processes.choice import OFFER

STEP = np.dtype(
    [
        ("state", np.int64),
        ("reached", np.int64),
        ("goes_on", np.int64),
        ("reward", np.float64),
        ("offer", np.int64, (OFFER,)),  # the mask in the state reached
    ]
)
_MOST_STEPS = 2**19
_MOST_BYTES = 2**27


class Experience:
    """When it is full, every other step is dropped. So older steps are kept more sparsely."""

    def __init__(self, counts: Ints, steps: int) -> None:
        kind = np.dtype(np.uint8 if counts.max() <= 256 else np.int64)
        room = min(steps, _MOST_STEPS, _MOST_BYTES // (len(counts) * kind.itemsize))
        self.ranks: Ints = np.zeros((len(counts), room), dtype=kind)
        """[field, step], with spare columns."""
        self._steps, self._count = np.zeros(room, dtype=STEP), 0

    @property
    def steps(self) -> np.ndarray:
        return self._steps[: self._count]

    def add(self, ranks: Ints, steps: np.ndarray) -> bool:
        """`ranks` is [step, field]. Returns whether earlier steps were dropped."""
        dropped = False
        while len(steps):
            if self._count == len(self._steps):
                dropped, self._count = True, self._count // 2
                self._steps[: self._count] = self._steps[1::2]
                self.ranks[:, : self._count] = self.ranks[:, 1::2]
            taken = min(len(steps), len(self._steps) - self._count)
            part = slice(self._count, self._count + taken)
            self._steps[part], self.ranks[:, part] = steps[:taken], ranks[:taken].T
            ranks, steps, self._count = ranks[taken:], steps[taken:], part.stop
        return dropped
