"""How a search on a POMDP shares out its time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from nonmarkov.discovery.controllers.beliefs import OutOfTime
from nonmarkov.progress import Deadline


class Shares(NamedTuple):
    """The share of the time by which each stage ends. What one leaves is there for the next."""

    planned: float
    compared: float
    replanned: float
    grown: float
    trimmed: float
    split: float
    descended: float
    one_round: float
    """What a round of growth may take. It limits the controller's size."""


USUAL = Shares(0.2, 0.35, 0.46, 0.56, 0.66, 0.9, 0.96, one_round=1 / 40)
WIDE = Shares(0.25, 0.5, 0.6, 0.78, 0.84, 0.92, 0.96, one_round=1 / 10)
"""For beliefs over hundreds of states, where every step is dear and the plan gains most by time."""


@dataclass
class Schedule:
    deadline: Deadline
    show: Callable[[float], None]
    shares: Shares = USUAL

    def until(self, share: float) -> Deadline:
        return Deadline(max(share * self.deadline.seconds - self.deadline.elapsed, 1e-9))

    @contextmanager
    def stage(self, share: float) -> Iterator[Deadline]:
        """A block that ends quietly when its time is up."""
        with suppress(OutOfTime):
            yield self.until(share)

    def report(self) -> None:
        self.show(self.deadline.elapsed)
