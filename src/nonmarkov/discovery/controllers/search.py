"""The stages of the search. Each yields controllers as it finds them, so it can be cut short."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np

from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.growing import drawn, grown, improved, noise, polished
from nonmarkov.discovery.controllers.shrinking import pruned, shrunk
from nonmarkov.progress import Deadline

_DEPTHS = (1, 3, 1, 8)
_PATIENCE = 6
_CULLS = 4
_FEWEST_TRIALS = 256
_SHAKES = 200
_FEW = 12
_POLISHES = 4


def growth(
    controller: Controller,
    most: int,
    tolerance: float,
    pace: float,
    random: np.random.Generator,
    deadline: Deadline,
) -> Iterator[Controller]:
    """Better controllers of up to about `most` nodes, until several rounds gain next to nothing.

    It keeps to a size at which a round takes `pace` seconds, trading the least useful nodes for new
    ones. That leaves time to finish the controller.
    """
    record, idle = controller.value, 0
    for depth in cycle(_DEPTHS):
        before, began = controller, deadline.elapsed
        yield (controller := improved(controller, deadline))
        room = max(min(most - controller.size, controller.size // 3 + 16), 1)
        trials = (len(controller) + _FEWEST_TRIALS) // depth
        yield (controller := grown(controller, trials, depth, room, random, deadline))
        idle += 1
        if controller.value > record + tolerance / 4:
            record, idle = controller.value, 0
        if idle > _CULLS * _PATIENCE:
            return
        if (taken := deadline.elapsed - began) > pace:
            most = max(int(controller.size * math.sqrt(pace / taken)), 3 * most // 4, 4)
            most = min(most, controller.size)
        surplus = controller.size - 4 * most // 5
        if idle and idle % _PATIENCE == 0:  # a local optimum, which regrowth may leave
            surplus = max(surplus, controller.size // 3)
        if surplus > 0 or controller.value > before.value:
            allowance = max(controller.value - before.value, 0) / 10
            yield (controller := pruned(controller, surplus, allowance, deadline))


def descent(controller: Controller, landing: int, deadline: Deadline) -> Iterator[Controller]:
    """Smaller controllers, down to the fewest nodes, with a stop at `landing` nodes."""
    while smaller := shrunk(controller, landing if controller.size > landing else 1, deadline):
        yield (controller := smaller)


def variations(
    controller: Controller, most: int, random: np.random.Generator, deadline: Deadline
) -> Iterator[Controller]:
    """Controllers of up to `most` nodes near the best so far, to leave a local optimum."""
    best, failures = controller, 0
    while failures < _SHAKES:
        if controller.size <= _FEW and random.random() < 0.7:
            larger = _mutated(controller, most, random).settled(deadline)
        else:
            depth, extra = int(random.choice(_DEPTHS)), int(random.integers(1, 3 + most // 2))
            room = max(most - controller.size, 0) + extra
            trials = (len(controller) + _FEWEST_TRIALS) // depth
            larger = grown(controller, trials, depth, room, random, deadline)
        controller = polished(larger, _POLISHES, 0, deadline)
        while controller.size > most and (smaller := shrunk(controller, most, deadline)):
            controller = smaller
        yield controller
        failures += 1
        if controller.size <= most and controller.value > best.value + noise(best):
            best, failures = controller, 0
        elif controller.size > most or random.random() < 0.3:
            controller = best


def _mutated(controller: Controller, most: int, random: np.random.Generator) -> Controller:
    """Fills up to `most` nodes with copies. Some nodes get a random action, and random edges."""
    layout, copies = controller.layout, max(min(most, _FEW) - controller.size, 0)
    copied = random.integers(controller.size, size=copies)
    controller = controller.extended(
        controller.beliefs[copied], controller.actions[copied], controller.edges[copied]
    )
    chosen = np.flatnonzero(random.random(len(controller)) < random.uniform(0.2, 1))
    actions, edges = controller.actions.copy(), controller.edges.copy()
    actions[chosen] = drawn(layout.allowed[controller.blocks[chosen]], random)
    targets = layout.sight_blocks[controller.beliefs.sights(chosen, actions[chosen])]
    edges[chosen] = drawn(targets.reshape(-1, 1) == controller.blocks, random).reshape(
        targets.shape
    )
    return replace(controller, actions=actions, edges=edges)
