"""What a search on a POMDP has found so far."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.growing import noise
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.model import Model

RELATIVE_TOLERANCE = 3e-4
_MOST_CELLS = 15_000_000


def value_sizes(model: Model) -> tuple[float, float]:
    """The tolerance is a share of the value, but of no less and no more than these.

    The upper one is all that is at stake, so that a constant added to the rewards loosens nothing.
    """
    paid = model.rewards[model.allowed]
    spread = float(np.ptp(np.append(paid, 0.0) if model.ends.any() else paid))
    at_stake = spread / (1 - model.gamma) if model.gamma < 1 else math.inf
    return scaled_tolerance(model, 1e-3 * RELATIVE_TOLERANCE) / RELATIVE_TOLERANCE, at_stake


@dataclass
class Archive:
    most: int
    """The user's limit on states."""
    given_tolerance: float | None
    value_sizes: tuple[float, float]
    on_add: Callable[[], None]
    upper: float = math.inf
    controllers: list[Controller] = field(default_factory=list)
    """Those that no smaller one matches, rising in size and value. Some may be above the limit."""

    @property
    def best(self) -> Controller:
        return self.controllers[-1]

    @property
    def allowed(self) -> list[Controller]:
        return [one for one in self.controllers if one.size <= self.most]

    @property
    def tolerance(self) -> float:
        return self.tolerance_at(self.best.value)

    @property
    def gap(self) -> float:
        return self.upper - self.best.value

    def tolerance_at(self, value: float) -> float:
        least, most = self.value_sizes
        size = max(min(abs(value), most), least)
        return self.given_tolerance or RELATIVE_TOLERANCE * size

    def smallest(self, among: list[Controller]) -> Controller:
        """The first that is within the tolerance of the last."""
        floor = among[-1].value - self.tolerance_at(among[-1].value)
        return next(one for one in among if one.value >= floor)

    def add(self, controller: Controller) -> Controller:
        kept: list[Controller] = []
        for one in sorted([*self.controllers, controller], key=lambda c: (c.size, -c.value)):
            if not kept or one.value > kept[-1].value + noise(one):
                kept.append(one)
        self.controllers = kept
        if sum(one.values.size for one in kept) > _MOST_CELLS:
            self._thin()
        self.on_add()
        return controller

    def adding(self, controllers: Iterable[Controller]) -> Iterator[Controller]:
        return map(self.add, controllers)

    def add_all(self, controllers: Iterable[Controller]) -> None:
        deque(self.adding(controllers), maxlen=0)

    def _thin(self) -> None:
        """Drops the one that is nearest in size to the one before, and that is not needed."""
        kept = self.controllers
        needed = [kept[-1], self.smallest(kept), *self.allowed[-1:]]
        spare = [i for i in range(1, len(kept)) if kept[i] not in needed]
        if spare:
            del kept[min(spare, key=lambda i: kept[i].size / kept[i - 1].size)]
