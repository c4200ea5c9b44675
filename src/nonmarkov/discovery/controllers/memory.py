"""From a controller to a state map, which needs an edge for every action, planned or not.

Q-learning credits an action with the mean value of the state that it leads to. If that state is
usually entered with better beliefs, the action is flattered, and Q-learning may prefer it to a
better one. So an edge leads to a state whose belief is near and whose value does not flatter.

Where no state fits, one is split. A copy has the same action and the same future as its original,
so splitting never changes what the plan does or earns.
"""

from dataclasses import dataclass, replace

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs, Menu, dots
from nonmarkov.discovery.controllers.chain import visits_of
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.processes.process import Interface
from nonmarkov.progress import Deadline
from nonmarkov.states.automata import Automaton

_FLATTERY = 5.0
"""How much worse it is for a state to overstate a belief's value than to lose as much."""
_EXPLORATION = 0.1
_ROUGH = 1e-3
_FITS = 1e-4


@dataclass(frozen=True, eq=False)
class Memory:
    plan: Controller
    """A node for each state. Its beliefs and mass may be those of an agent that explores."""
    originals: Ints
    """The node that each is a copy of."""
    edges: Ints  # [node, action, slot]
    q: Floats
    """The value of each action at each node's belief, if the plan is followed afterwards."""
    misfits: Floats
    """[node, action, slot]: how badly the edge's target suits its belief, times its chance."""
    used: Bools
    """The nodes that become states."""

    @property
    def states(self) -> int:
        return int(self.used.sum())

    def agent(self, interface: Interface) -> Agent:
        """The plan. An observation that cannot happen leaves the state as it is."""
        plan, nodes = self.plan, np.flatnonzero(self.used)
        number = np.where(self.used, self.used.cumsum() - 1, -1)
        shape = (len(nodes), interface.actions.size, interface.observations.size)
        table = np.broadcast_to(np.arange(len(nodes))[:, None, None], shape).copy()
        sights, targets = plan.layout.branches[plan.blocks[nodes]], number[self.edges[nodes]]
        states, actions, _ = where = np.nonzero((sights >= 0) & (targets >= 0))
        table[states, actions, plan.layout.sight_observations[sights[where]]] = targets[where]
        planned = self.q[plan.nodes, plan.actions]
        q = np.minimum(self.q, np.nextafter(planned, -np.inf)[:, None])
        q[plan.nodes, plan.actions] = planned
        return Agent(Automaton(table, start=number[plan.start]).bind(interface), q[nodes])

    def following(self, policy: Ints) -> Controller:
        """The controller that takes `policy[state]`, where that is allowed."""
        plan, actions = self.plan, self.plan.actions.copy()
        actions[self.used] = policy
        allowed = plan.layout.allowed[plan.blocks]
        actions = np.where(allowed[plan.nodes, actions], actions, allowed.argmax(axis=1))
        return replace(plan, actions=actions, edges=self.edges[plan.nodes, actions])


def bare(plan: Controller) -> Memory:
    """The reached nodes, with no search for the edges of other actions."""
    edges = plan.menu.default[plan.layout.branches[plan.blocks]]
    edges[plan.nodes, plan.actions] = plan.edges
    q = np.full(edges.shape[:2], -np.inf)
    q[plan.nodes, plan.actions] = plan.worth
    return Memory(plan, plan.nodes, edges, q, np.zeros(edges.shape), plan.mass > 0)


def completed(plan: Controller, deadline: Deadline, originals: Ints | None = None) -> Memory:
    """The reached nodes, with the edges that fit their beliefs best."""
    layout, beliefs, memory = plan.layout, plan.beliefs, bare(plan)
    originals = plan.nodes if originals is None else originals
    edges, misfits, q = memory.edges, memory.misfits, memory.q
    owners, actions = np.nonzero(layout.allowed[plan.blocks])
    chances, ahead = beliefs.chances(owners, actions), np.zeros(len(owners))
    fitter = _Fitter(plan, originals)
    for pairs, slots, after in beliefs.branches(owners, actions, chances, 3 * len(plan), deadline):
        nodes, taken, chance = owners[pairs], actions[pairs], chances[pairs, slots]
        required = np.where(taken == plan.actions[nodes], originals[plan.edges[nodes, slots]], -1)
        targets, misfit = fitter.fit(after, required)
        edges[nodes, taken, slots], misfits[nodes, taken, slots] = targets, chance * misfit
        np.add.at(ahead, pairs, chance * dots(after.rows, plan.values[targets]))
    q[owners, actions] = beliefs.rewards(owners, actions) + layout.gamma * ahead
    plan = replace(plan, edges=edges[plan.nodes, plan.actions])
    return Memory(plan, originals, edges, q, misfits, memory.used)


def explored(memory: Memory, deadline: Deadline) -> Memory:
    """With the beliefs of an agent that explores, and a state for every node that it reaches."""
    plan, layout = memory.plan, memory.plan.layout
    actions = np.tile(np.arange(memory.q.shape[1]), (len(plan), 1))
    moves = (actions, max(np.sqrt(layout.gamma), 0.9) * _habits(plan), memory.edges)
    guess = plan.beliefs.rows * plan.mass[:, None]
    visits = visits_of(layout, plan.blocks, moves, plan.start, guess, _ROUGH, deadline)
    mass = visits.sum(axis=1)
    rows = np.divide(visits, mass[:, None], out=plan.beliefs.rows.copy(), where=mass[:, None] > 0)
    plan = replace(plan, beliefs=Beliefs(layout, plan.blocks, rows), mass=mass)
    return replace(memory, plan=plan, used=memory.used | (mass > 0))


def split(memory: Memory, count: int, deadline: Deadline) -> Memory | None:
    """With up to `count` more states, for the beliefs that fit worst. None if all fit."""
    plan = memory.plan
    needs = (plan.mass[:, None] * _habits(plan))[..., None] * memory.misfits
    worst = np.argsort(-needs, axis=None, kind="stable")[: min(4 * count, np.count_nonzero(needs))]
    if not len(worst):
        return None
    nodes, actions, slots = np.unravel_index(worst, needs.shape)
    beliefs = plan.beliefs.successors(nodes, actions, slots)
    is_planned = actions == plan.actions[nodes]
    sources = np.where(is_planned, plan.edges[nodes, slots], plan.menu.best(beliefs))
    kinds = np.column_stack([memory.originals[sources], np.sqrt(beliefs.rows).round(2)])
    chosen = np.sort(np.unique(kinds, axis=0, return_index=True)[1])[:count]
    sources = sources[chosen]
    larger = plan.extended(beliefs[chosen], plan.actions[sources], plan.edges[sources])
    originals = np.append(memory.originals, memory.originals[sources])
    for _ in range(2):
        memory = explored(completed(larger, deadline, originals), deadline)
        larger = memory.plan
    return memory


def _habits(plan: Controller) -> Floats:
    """The chance that an exploring agent takes each action, [node, action]."""
    allowed = plan.layout.allowed[plan.blocks]
    chances: Floats = _EXPLORATION * allowed / allowed.sum(axis=1, keepdims=True)
    chances[plan.nodes, plan.actions] += 1 - _EXPLORATION
    return chances


class _Fitter:
    """Weighs the Hellinger distance between beliefs against values, in units of their spread."""

    def __init__(self, plan: Controller, originals: Ints) -> None:
        self._plan, self._originals = plan, originals
        self._roots = Menu(plan.layout, plan.blocks, np.sqrt(plan.beliefs.rows))
        self._mean = np.average(plan.worth, weights=plan.mass)
        spread = np.sqrt(np.average((plan.worth - self._mean) ** 2, weights=plan.mass))
        self._unit = max(float(spread), 1e-3 * float(np.ptp(plan.worth)), 1e-20)

    def fit(self, beliefs: Beliefs, required: Ints) -> tuple[Ints, Floats]:
        """The best node for each belief, among copies of `required` unless that is -1."""
        plan, roots = self._plan, replace(beliefs, rows=np.sqrt(beliefs.rows))
        tops = (dots(beliefs.rows, plan.menu.tops[beliefs.blocks]) - self._mean).astype(np.float32)
        nearest = 1 - dots(roots.rows, self._roots.tops[beliefs.blocks])
        claims = (plan.worth - self._mean).astype(np.float32)
        targets, misfits = np.zeros(len(beliefs), dtype=np.int64), np.zeros(len(beliefs))
        for (own, nodes, values), (_, _, overlaps) in zip(
            plan.menu.scores(beliefs), self._roots.scores(roots), strict=True
        ):
            flattery = claims[nodes] - values - tops[own, None]
            costs = _FLATTERY * np.maximum(flattery, 0) + values.max(axis=1, keepdims=True) - values
            bound = required[own] >= 0
            is_copy = self._originals[nodes] == required[own[bound], None]
            costs[bound] = np.where(is_copy, np.abs(flattery[bound]), np.inf)
            costs = costs / self._unit - overlaps
            best = costs.argmin(axis=1)
            targets[own], misfits[own] = (
                nodes[best],
                costs[np.arange(len(own)), best] + nearest[own],
            )
        return targets, np.where(misfits > _FITS, misfits, 0.0)
