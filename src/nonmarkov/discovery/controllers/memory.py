"""From a controller to a state map, which needs an edge for every action, planned or not.

Where no state fits, one is split. A copy has the same action and the same future as its original,
so splitting never changes what the plan does or earns.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.discovery.controllers.beliefs import Beliefs, dots
from nonmarkov.discovery.controllers.chain import visits_of
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.fitting import ANY, Fitter
from nonmarkov.processes.chains import resolve
from nonmarkov.processes.process import Interface
from nonmarkov.progress import Deadline
from nonmarkov.states.automata import Automaton

LEARNING_GAMMA = 0.99
"""Q-learning is expected to discount at least this much, as it is too noisy otherwise."""
_EXPLORATION = 0.1
_ROUGH = 1e-3
_MARGIN = 0.5
"""An action should look worse by its regret, or at least by this share of the values' spread."""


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
    fitter = Fitter(plan, originals, plan.worth)
    for pairs, slots, after in beliefs.branches(owners, actions, chances, 3 * len(plan), deadline):
        nodes, taken, chance = owners[pairs], actions[pairs], chances[pairs, slots]
        required = np.where(taken == plan.actions[nodes], originals[plan.edges[nodes, slots]], ANY)
        targets, misfit = fitter.fit(after, required)
        edges[nodes, taken, slots], misfits[nodes, taken, slots] = targets, chance * misfit
        np.add.at(ahead, pairs, chance * dots(after.rows, plan.values[targets]))
    q[owners, actions] = beliefs.rewards(owners, actions) + layout.gamma * ahead
    plan = replace(plan, edges=edges[plan.nodes, plan.actions])
    return Memory(plan, originals, edges, q, misfits, memory.used)


def explored(memory: Memory, deadline: Deadline, exploration: float = _EXPLORATION) -> Memory:
    """With the beliefs of an agent that explores, and a state for every node that it reaches."""
    plan, layout = memory.plan, memory.plan.layout
    actions = np.tile(np.arange(memory.q.shape[1]), (len(plan), 1))
    moves = (
        actions,
        np.sqrt(np.clip(layout.gamma, 0.81, LEARNING_GAMMA)) * _habits(plan, exploration),
        memory.edges,
    )
    guess = plan.beliefs.rows * plan.mass[:, None]
    visits = visits_of(layout, plan.blocks, moves, plan.start, guess, _ROUGH, deadline)
    mass = visits.sum(axis=1)
    rows = np.divide(visits, mass[:, None], out=plan.beliefs.rows.copy(), where=mass[:, None] > 0)
    plan = replace(plan, beliefs=Beliefs(layout, plan.blocks, rows), mass=mass)
    return replace(memory, plan=plan, used=memory.used | (mass > 0))


def guarded(memory: Memory, deadline: Deadline) -> Memory | None:
    """Lowers the targets of the actions that would tempt Q-learning. None if there are none.

    The plan is a limit of Q-learning if it is optimal in the surrogate MDP, where each state holds
    the mean of its beliefs. `memory` must have just been `explored`.
    """
    plan, layout = memory.plan, memory.plan.layout
    beliefs, planned = plan.beliefs, memory.q[plan.nodes, plan.actions]
    owners, actions = np.nonzero(layout.allowed[plan.blocks])
    chances, targets = beliefs.chances(owners, actions), memory.edges[owners, actions]
    offsets = np.arange(len(owners) + 1) * chances.shape[1]
    flows = (min(layout.gamma, LEARNING_GAMMA) * chances.ravel(), targets.ravel(), offsets)
    moves = sparse.csr_array(flows, shape=(len(owners), len(plan)))
    rewards, own = beliefs.rewards(owners, actions), np.flatnonzero(actions == plan.actions[owners])
    claims = resolve(moves[own], rewards[own])

    fitter, regrets = (
        Fitter(plan, memory.originals, claims),
        planned[owners] - memory.q[owners, actions],
    )
    margins = np.minimum(regrets, _MARGIN * fitter.unit)
    excess = rewards + moves @ claims - claims[owners] + margins
    tempting = (excess > 1e-4 * fitter.unit) & (regrets > 0) & memory.used[owners]
    if not tempting.any():
        return None
    edges, q = memory.edges.copy(), memory.q.copy()
    chances *= tempting[:, None]
    for pairs, slots, after in beliefs.branches(owners, actions, chances, 3 * len(plan), deadline):
        old = targets[pairs, slots]
        ceilings = claims[old] - 1.5 * excess[pairs]
        new = fitter.fit(after, np.full(len(pairs), ANY), ceilings)[0]
        new = np.where(claims[new] < claims[old], new, old)
        edges[owners[pairs], actions[pairs], slots] = new
        change = chances[pairs, slots] * dots(after.rows, plan.values[new] - plan.values[old])
        np.add.at(q, (owners[pairs], actions[pairs]), layout.gamma * change)
    return None if np.array_equal(edges, memory.edges) else replace(memory, edges=edges, q=q)


def split(memory: Memory, count: int, deadline: Deadline) -> Memory | None:
    """With up to `count` more states, for the beliefs that fit worst. None if all fit."""
    plan = memory.plan
    needs = (plan.mass[:, None] * _habits(plan, _EXPLORATION))[..., None] * memory.misfits
    worst = np.argsort(-needs, axis=None, kind="stable")[: min(4 * count, np.count_nonzero(needs))]
    if not len(worst) or count < 1:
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


def _habits(plan: Controller, exploration: float) -> Floats:
    """The chance that an exploring agent takes each action, [node, action]."""
    allowed = plan.layout.allowed[plan.blocks]
    chances: Floats = exploration * allowed / allowed.sum(axis=1, keepdims=True)
    chances[plan.nodes, plan.actions] += 1 - exploration
    return chances
