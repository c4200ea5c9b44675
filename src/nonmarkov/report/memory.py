"""An agent's memory in a form to read: a spec, a diagram, or its first rules."""

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.arrays import Ints
from nonmarkov.counting import counted, first_of
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Space
from nonmarkov.report.diagram import Diagram, diagram_of
from nonmarkov.report.words import label
from nonmarkov.states import Automaton, Spec, Table
from nonmarkov.states.product import Product, product

_MOST_NODES, _MOST_EDGES = 12, 26
_WIDEST_IN_A_COLUMN = 540
_MOST_PAIRS = 100_000
_MOST_RULES, _MOST_MOVES, _MOST_NAMES = 12, 6, 3


@dataclass(frozen=True)
class Memory:
    caption: str
    spec: str | None = None
    diagram: Diagram | None = None
    header: tuple[str, ...] = ()
    rows: list[tuple[str, ...]] = field(default_factory=list)
    title: str = "The memory"

    @property
    def is_wide(self) -> bool:
        if self.diagram is not None:
            return self.diagram.width > _WIDEST_IN_A_COLUMN
        return self.spec is not None or any(len(row[-1]) > 40 for row in self.rows)


class _Node(NamedTuple):
    state: str
    action: str
    moves: dict[int, str]
    """For each other node, the observations that lead there."""


def memory_view(agent: Agent, model: Model | None) -> Memory | None:
    source = agent.state.source
    if isinstance(source, Spec):
        caption = "Give this as the state of any command or function."
        return None if source.text == "obs" else Memory(caption, spec=source.text)
    if isinstance(source, Table):
        return _groups(source, agent.state.interface.observations)
    if isinstance(source, Automaton) and not isinstance(agent, DigitAgent):
        return _machine(agent, source, model)
    return None


def _some(space: Space, members: Ints, most: int = _MOST_NAMES) -> str:
    return first_of((label(space.name(int(each)), 24) for each in members), len(members), most)


def _groups(table: Table, seen: Space) -> Memory:
    states = np.unique(table.labels)
    rows: list[tuple[str, ...]] = [
        (str(state), _some(seen, np.flatnonzero(table.labels == state), 2 * _MOST_NAMES))
        for state in states[:_MOST_RULES]
    ]
    caption = f"Nothing is remembered: the observations fall into {counted(len(states), 'state')}."
    caption += f" These are the first {len(rows)}." * (len(rows) < len(states))
    return Memory(caption, header=("state", "observations"), rows=rows, title="The states")


def _machine(agent: Agent, automaton: Automaton, model: Model | None) -> Memory:
    """The nodes that the agent's own actions reach, the nearest to the start first."""
    interface, table = agent.state.interface, automaton.transitions
    is_own_state = np.array_equal(automaton.labels, np.arange(len(table)))
    chain = None
    if model and len(table) * model.n_states <= _MOST_PAIRS:
        chain = product(model, agent.state, agent.acting_table)

    def name(node: int) -> str:
        return f"state {node}" if is_own_state else f"node {node}: state {automaton.labels[node]}"

    def moves(targets: Ints, origin: int) -> dict[int, str]:
        seen: Ints = np.arange(len(targets))
        if model and chain:
            seen = _possible(model, chain, None if origin < 0 else automaton.labels[origin])
        targets = targets[seen]
        others = np.unique(targets[targets != origin])[: _MOST_EDGES + 1].tolist()
        return {to: _some(interface.observations, seen[targets == to]) for to in others}

    first = automaton.start
    if first.ndim == 0 and interface.observes_start:
        first = table[first, 0] if table.ndim == 3 else table[first]
    entries = moves(first, -1) if first.ndim else {int(first): ""}
    nodes, waiting = {-1: _Node("", "start", entries)}, list(entries)
    while waiting and len(nodes) <= max(_MOST_NODES, _MOST_RULES):
        node = waiting.pop(0)
        action = int(agent.q[automaton.labels[node]].argmax())
        own = moves(table[node, action] if table.ndim == 3 else table[node], node)
        nodes[node] = _Node(name(node), label(interface.actions.name(action), 24), own)
        waiting += [to for to in own if to not in nodes and to not in waiting]
    stays = f"On any other observation{' that can happen' * bool(chain)}, the agent stays put."
    edges = [(at, to, seen) for at, each in nodes.items() for to, seen in each.moves.items()]
    if not waiting and len(edges) <= _MOST_EDGES:
        diagram = diagram_of({at: (each.action, each.state) for at, each in nodes.items()}, edges)
        caption = f"A box is a state with its best action. An arrow is what is seen next. {stays}"
        if len(nodes) - 1 < len(table):
            caption += " States that it never reaches are left out."
        return Memory(caption, diagram=diagram)
    rows: list[tuple[str, ...]] = [
        ("start", "", _rule(entries)),
        *((each.state, each.action, _rule(each.moves)) for at, each in nodes.items() if at >= 0),
    ]
    caption = f"Too large to draw. These are the rules nearest to the start. {stays}"
    return Memory(caption, header=("in", "do", "then on seeing → go to"), rows=rows)


def _possible(model: Model, chain: Product, state: int | None) -> Ints:
    """The observations that can follow the agent's action in a state, or open an episode."""
    if state is None:
        return np.flatnonzero(model.start)
    own = chain.states == state
    hidden, actions = chain.hidden[own].astype(np.int64), chain.actions[own, 0].astype(np.int64)
    rows, entered = model.transitions[hidden * model.n_actions + actions].nonzero()
    if model.emissions is None:
        return np.unique(entered)
    return np.unique(model.emissions[np.unique(actions[rows] * model.n_states + entered)].indices)


def _rule(moves: dict[int, str]) -> str:
    told = "; ".join(f"{seen} → {to}" for to, seen in islice(moves.items(), _MOST_MOVES))
    return told + "; …" * (len(moves) > _MOST_MOVES)
