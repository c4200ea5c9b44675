"""Better controllers: policy iteration on the exact chain, and new nodes where they gain most.

A change is proposed by its gain to first order, and kept only if the exact value rises.
"""

from dataclasses import replace

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs, back_up, dots, look_ahead
from nonmarkov.discovery.controllers.controller import SEARCH_PRECISION, Controller, opening
from nonmarkov.progress import Deadline

_EXPLORATION = 0.1


def noise(controller: Controller) -> float:
    """Differences in value below this may be the solver's error."""
    return (
        2
        * SEARCH_PRECISION
        * float(controller.mass @ np.abs(controller.worth))
        / float(controller.mass.sum())
    )


def improved(controller: Controller, deadline: Deadline) -> Controller:
    """Gives each node the best action and edges for its mean belief. Unchanged if no better."""
    return _adopted(controller, *back_up(controller.beliefs, controller.menu, deadline), deadline)


def polished(controller: Controller, rounds: int, enough: float, deadline: Deadline) -> Controller:
    """`improved`, until a round gains less than `enough`."""
    for _ in range(rounds):
        before, controller = controller, improved(controller, deadline)
        if controller.value - before.value <= enough:
            break
    return controller


def grown(
    controller: Controller,
    trials: int,
    depth: int,
    most: int,
    random: np.random.Generator,
    deadline: Deadline,
) -> Controller:
    """Adds about `most` nodes at most, for true beliefs on short walks from busy edges."""
    larger = controller
    for beliefs, weights in reversed(_walks(controller, trials, depth, random)):
        actions, edges, values = back_up(beliefs, larger.menu, deadline)
        known = dots(beliefs.rows, larger.values[larger.menu.best(beliefs)])
        gains = values - known
        order = np.flatnonzero(gains > noise(controller))
        order = order[np.argsort(-(weights * gains)[order], kind="stable")]
        plans = np.column_stack([beliefs.blocks, actions, edges])[order]
        chosen = order[np.sort(np.unique(plans, axis=0, return_index=True)[1])[: most // depth + 1]]
        larger = larger.extended(beliefs[chosen], actions[chosen], edges[chosen])
    nodes = controller.nodes
    edges, values = look_ahead(larger.beliefs, nodes, controller.actions, larger.menu, deadline)
    better = _adopted(larger, controller.actions, edges, values, deadline)
    return controller if better is larger else better


def _walks(
    controller: Controller, trials: int, depth: int, random: np.random.Generator
) -> list[tuple[Beliefs, Floats]]:
    """The beliefs at each depth, and how much each matters."""
    layout, traffic = controller.layout, controller.traffic.ravel()
    busy = np.flatnonzero(traffic)
    luck = random.exponential(size=len(busy))
    busy = np.sort(busy[np.argsort(luck / np.maximum(traffic[busy], 1e-100))[:trials]])
    nodes, slots = np.divmod(busy, controller.edges.shape[1])
    beliefs = opening(layout) + controller.beliefs.successors(
        nodes, controller.actions[nodes], slots
    )
    weights = np.append(1.0, traffic[busy])
    levels = [(beliefs, weights)]
    walkers = np.resize(np.arange(len(beliefs)), trials)
    for _ in range(depth - 1):
        actions = controller.actions[controller.menu.best(beliefs)][walkers]
        strays = random.random(len(walkers)) < _EXPLORATION
        actions[strays] = drawn(layout.allowed[beliefs.blocks[walkers[strays]]], random)
        chances = beliefs.chances(walkers, actions)
        going = chances.any(axis=1)
        if not going.any():
            break
        steps = np.column_stack([walkers, actions, drawn(chances, random)])[going]
        steps, walkers = np.unique(steps, axis=0, return_inverse=True)
        beliefs, weights = beliefs.successors(*steps.T), weights[steps[:, 0]]
        levels.append((beliefs, weights))
    return levels


def drawn(chances: Floats | Bools, random: np.random.Generator) -> Ints:
    totals = chances.cumsum(axis=1)
    columns: Ints = (totals > random.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1)
    return columns


def _adopted(
    controller: Controller, actions: Ints, edges: Ints, values: Floats, deadline: Deadline
) -> Controller:
    """Makes as many of the changes to the first nodes as help, the most promising first."""
    count, least = len(values), noise(controller)
    margins = values - controller.worth[:count]
    gains = controller.mass[:count] * margins
    order = np.flatnonzero(margins > least * (1 - controller.layout.gamma))
    order = order[np.argsort(-gains[order], kind="stable")]
    start = int(controller.menu.best(opening(controller.layout))[0])
    head = controller.layout.start @ (
        controller.values[start] - controller.values[controller.start]
    )
    if head <= least:
        start, head = controller.start, 0.0
    while head + gains[order].sum() > least:
        new_actions, new_edges = controller.actions.copy(), controller.edges.copy()
        new_actions[order], new_edges[order] = actions[order], edges[order]
        trial = replace(controller, actions=new_actions, edges=new_edges, start=start)
        trial = trial.visited(deadline)
        if trial.value > controller.value + least:
            return trial.tidied().valued(deadline)
        if not len(order):
            break
        order = order[: np.count_nonzero(gains[order]) // 4]
    return controller
