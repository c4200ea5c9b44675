"""An agent's memory in a form to read: a spec, a diagram, or its first rules."""

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.arrays import Ints
from nonmarkov.processes.spaces import Space
from nonmarkov.report.diagram import Diagram, diagram_of
from nonmarkov.report.words import counted, label
from nonmarkov.states import Automaton, Spec, Table

_MOST_NODES, _MOST_EDGES = 12, 26
_MOST_RULES, _MOST_MOVES, _MOST_NAMES = 12, 6, 3


@dataclass(frozen=True)
class Memory:
    caption: str
    spec: str | None = None
    diagram: Diagram | None = None
    header: tuple[str, ...] = ()
    rows: list[tuple[str, ...]] = field(default_factory=list)


class _Node(NamedTuple):
    state: str
    action: str
    moves: dict[int, str]
    """For each other node, the observations that lead there."""


def memory_view(agent: Agent) -> Memory | None:
    source = agent.state.source
    if isinstance(source, Spec):
        caption = "Give this as the state of any command or function."
        return None if source.text == "obs" else Memory(caption, spec=source.text)
    if isinstance(source, Table):
        return _groups(source, agent.state.interface.observations)
    if isinstance(source, Automaton) and not isinstance(agent, DigitAgent):
        return _machine(agent, source)
    return None


def _some(space: Space, members: Ints, most: int = _MOST_NAMES) -> str:
    names = ", ".join(label(space.name(each), 24) for each in members[:most].tolist())
    return names + f" and {len(members) - most:,} more" * (len(members) > most)


def _groups(table: Table, seen: Space) -> Memory:
    states = np.unique(table.labels)
    rows: list[tuple[str, ...]] = [
        (str(state), _some(seen, np.flatnonzero(table.labels == state), 2 * _MOST_NAMES))
        for state in states[:_MOST_RULES]
    ]
    caption = f"Nothing is remembered: the observations fall into {counted(len(states), 'state')}."
    caption += f" These are the first {len(rows)}." * (len(rows) < len(states))
    return Memory(caption, header=("state", "observations"), rows=rows)


def _machine(agent: Agent, automaton: Automaton) -> Memory:
    """The nodes that the agent's own actions reach, the nearest to the start first."""
    interface, table = agent.state.interface, automaton.transitions
    is_own_state = np.array_equal(automaton.labels, np.arange(len(table)))

    def name(node: int) -> str:
        return f"state {node}" if is_own_state else f"node {node}: state {automaton.labels[node]}"

    def moves(targets: Ints, origin: int) -> dict[int, str]:
        others = np.unique(targets[targets != origin])[: _MOST_EDGES + 1].tolist()
        return {to: _some(interface.observations, np.flatnonzero(targets == to)) for to in others}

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
    stays = "On any other observation the agent stays where it is."
    edges = [(at, to, seen) for at, each in nodes.items() for to, seen in each.moves.items()]
    if not waiting and len(edges) <= _MOST_EDGES:
        diagram = diagram_of({at: (each.action, each.state) for at, each in nodes.items()}, edges)
        caption = f"A box is a state with its best action. An arrow is what is seen next. {stays}"
        if len(nodes) - 1 < len(table):
            caption += " States that only other actions lead to are left out."
        return Memory(caption, diagram=diagram)
    rows: list[tuple[str, ...]] = [
        (each.state, each.action, _rule(each.moves)) for each in nodes.values()
    ]
    caption = f"Too large to draw. These are the rules nearest to the start. {stays}"
    return Memory(caption, header=("in", "do", "then on seeing → go to"), rows=rows)


def _rule(moves: dict[int, str]) -> str:
    told = "; ".join(f"{seen} → {to}" for to, seen in islice(moves.items(), _MOST_MOVES))
    return told + "; …" * (len(moves) > _MOST_MOVES)
