"""State maps: how a history becomes a state."""

from typing import Any

from nonmarkov.errors import InputError
from nonmarkov.states.automata import Automaton, Table
from nonmarkov.states.functions import Function, History, Machine
from nonmarkov.states.maps import StateMap
from nonmarkov.states.specs import Spec, parse

__all__ = ["Automaton", "Function", "History", "Machine", "Spec", "StateMap", "Table", "parse"]


def as_map(state: Any) -> StateMap:
    """Whatever a `state=` argument takes: a map, a spec, or a function of the history."""
    if isinstance(state, StateMap):
        return state
    if isinstance(state, str):
        return parse(state)
    if callable(state):
        return Function(state)
    raise InputError(
        f"state must be a spec, a function of the history or a map from nm.states, not {state!r}"
    )
