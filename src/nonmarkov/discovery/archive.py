"""What a search on a POMDP has found so far."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.growing import noise

RELATIVE_TOLERANCE = 3e-4
_SMALLEST_VALUE = 1e-3
"""In units of the largest reward. Nearer to 0, the tolerance shrinks no further."""
_MOST_CELLS = 15_000_000


@dataclass
class Archive:
    most: int
    """The user's limit on states."""
    given_tolerance: float | None
    reward_scale: float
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
        size = max(abs(value), _SMALLEST_VALUE * self.reward_scale)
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
