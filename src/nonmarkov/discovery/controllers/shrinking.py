"""Smaller controllers. A node is removed by sending its edges to the next best nodes."""

from collections.abc import Iterator

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs
from nonmarkov.discovery.controllers.controller import Controller, opening
from nonmarkov.discovery.controllers.growing import noise, polished
from nonmarkov.progress import Deadline

_SMALL_CELLS = 4000
"""Up to this many (node, hidden state) pairs, it is cheap to try removals one by one."""
_SINGLE_TRIES = 8
_FEW = 16
_POLISHES = 4
_WRECKED = 0.03


def pruned(controller: Controller, least: int, allowance: float, deadline: Deadline) -> Controller:
    """Drops the cheapest nodes: `least` of them, or more for a loss of about `allowance`."""
    nodes, losses, _ = _cheapest(controller, deadline)
    count = int(np.searchsorted(losses.cumsum(), allowance))
    tries = [(count, 4 * allowance)] if count > max(least, controller.size // 10) else []
    # A removal can close a loop, which costs far more than the first order says.
    tries += [(some, _WRECKED * abs(controller.value)) for some in (least, least // 3) if some > 0]
    for some, loss in tries:
        smaller = _without(controller, nodes[:some], -np.inf, deadline)
        if smaller.value > controller.value - loss - losses[:some].sum():
            return smaller
    return controller


def trimmed(controller: Controller, floor: float, deadline: Deadline) -> Iterator[Controller]:
    """Ever smaller controllers that are worth at least `floor`."""
    is_small = controller.size * len(controller.layout.start) <= _SMALL_CELLS
    limit = len(controller)
    while True:
        nodes, losses, singles = _cheapest(controller, deadline)
        count = min(limit, int(np.searchsorted(losses.cumsum(), 0.7 * (controller.value - floor))))
        batches = [nodes[: count >> halvings] for halvings in range(0, count.bit_length() - 1, 2)]
        if is_small or count > 0:
            batches.extend(singles[: _SINGLE_TRIES if is_small else 1, None])
        for batch in batches:
            smaller = _without(controller, batch, floor, deadline)
            if smaller.value >= floor and smaller.size < controller.size:
                break
        else:
            return
        yield (controller := smaller)
        if not is_small and len(batch) < controller.size / 50:
            return
        limit = 4 * len(batch)
        is_small = controller.size * len(controller.layout.start) <= _SMALL_CELLS


def shrunk(controller: Controller, fewest: int, deadline: Deadline) -> Controller | None:
    """The best smaller controller found, of about `fewest` nodes or three quarters of them."""
    (nodes, _, singles), size = _cheapest(controller, deadline), controller.size
    count = min(size - fewest, size // 4 if size > _FEW else 1)
    is_small = size * len(controller.layout.start) <= _SMALL_CELLS
    batches = singles[: _SINGLE_TRIES // 2, None] if count == 1 and is_small else [nodes[:count]]
    tries = (_without(controller, batch, np.inf, deadline) for batch in batches if len(batch))
    return max((one for one in tries if one.size < size), key=lambda one: one.value, default=None)


def _without(controller: Controller, nodes: Ints, enough: float, deadline: Deadline) -> Controller:
    smaller = controller.only(np.delete(controller.nodes, nodes)).settled(deadline)
    if smaller.value >= enough:
        return smaller
    lost = max(controller.value - smaller.value, noise(controller))
    better = polished(smaller, _POLISHES, lost / 10, deadline)
    return better if better.size < controller.size else smaller


def _cheapest(controller: Controller, deadline: Deadline) -> tuple[Ints, Floats, Ints]:
    """Nodes that can go together, the loss from each to first order, and those that can go alone.

    The cheapest come first.
    """
    losses, heaviest = np.zeros((2, len(controller)))
    heirs = controller.nodes
    for beliefs, weights, targets in _arrivals(controller, deadline):
        for own, nodes, scores in controller.menu.scores(beliefs):
            rows, columns = np.arange(len(own)), np.searchsorted(nodes, targets[own])
            present = scores[rows, columns]
            scores[rows, columns] = -np.inf
            others = scores.argmax(axis=1)
            np.add.at(losses, targets[own], weights[own] * (present - scores[rows, others]))
            np.maximum.at(heaviest, targets[own], weights[own])
            leads = weights[own] == heaviest[targets[own]]
            heirs[targets[own][leads]] = nodes[others[leads]]
    losses[heirs == controller.nodes] = np.inf

    chosen, goes, stays = [], set(), set()
    ranked = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
    for node in ranked.tolist():
        if node not in stays and heirs[node] not in goes:
            chosen.append(node)
            goes.add(node)
            stays.add(heirs[node])
    return np.array(chosen, dtype=np.int64), np.maximum(losses[chosen], 0), ranked


def _arrivals(controller: Controller, deadline: Deadline) -> Iterator[tuple[Beliefs, Floats, Ints]]:
    """The beliefs that edges carry, how often, and to which nodes."""
    yield opening(controller.layout), np.ones(1), np.array([controller.start])
    traffic = controller.traffic
    for nodes, slots, after in controller.beliefs.branches(
        controller.nodes, controller.actions, traffic, len(controller), deadline
    ):
        yield after, traffic[nodes, slots], controller.edges[nodes, slots]
