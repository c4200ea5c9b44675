"""Brings an agent back from `processes.opening.with_opening`."""

from nonmarkov.agents.agent import Agent
from nonmarkov.processes.model import Model
from nonmarkov.states import Automaton


def past_opening(agent: Agent, model: Model) -> Agent:
    """The agent on `model` that starts where the opening step would have left this one."""
    memory = agent.state.source
    assert isinstance(memory, Automaton)
    action = agent.policy[memory.labels[memory.start]]
    start = memory.transitions[memory.start, action]
    return Agent(Automaton(memory.transitions, memory.labels, start).bind(model.interface), agent.q)
