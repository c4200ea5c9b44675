"""Reinforcement learning when the state is not Markov.

Names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nonmarkov import codes as codes
    from nonmarkov import problems as problems
    from nonmarkov import states as states
    from nonmarkov import wrappers as wrappers
    from nonmarkov.agents.agent import Agent as Agent
    from nonmarkov.api.aggregating import aggregate as aggregate
    from nonmarkov.api.checking import check as check
    from nonmarkov.api.conforming import conform as conform
    from nonmarkov.api.discovering import discover as discover
    from nonmarkov.api.inspecting import state_process as state_process
    from nonmarkov.api.learning import evaluate as evaluate
    from nonmarkov.api.learning import learn as learn
    from nonmarkov.api.planning import plan as plan
    from nonmarkov.api.recording import record as record
    from nonmarkov.api.sequentializing import sequentialize as sequentialize
    from nonmarkov.api.solving import solve as solve
    from nonmarkov.errors import InputError as InputError
    from nonmarkov.errors import Interrupted as Interrupted
    from nonmarkov.learning.rules import StepSize as StepSize
    from nonmarkov.planning.aggregation.bounds import state_bounds as state_bounds
    from nonmarkov.processes.log import Log as Log
    from nonmarkov.processes.model import Model as Model
    from nonmarkov.processes.simulator import Simulator as Simulator
    from nonmarkov.sources.load import load as load
    from nonmarkov.sources.pomdp import write_pomdp as write_pomdp
    from nonmarkov.sweeping.sweep import sweep as sweep

_HOMES = {
    "Agent": "agents.agent",
    "InputError": "errors",
    "Interrupted": "errors",
    "Log": "processes.log",
    "Model": "processes.model",
    "Simulator": "processes.simulator",
    "StepSize": "learning.rules",
    "aggregate": "api.aggregating",
    "codes": "codes",
    "check": "api.checking",
    "conform": "api.conforming",
    "discover": "api.discovering",
    "evaluate": "api.learning",
    "learn": "api.learning",
    "load": "sources.load",
    "plan": "api.planning",
    "problems": "problems",
    "record": "api.recording",
    "solve": "api.solving",
    "state_bounds": "planning.aggregation.bounds",
    "state_process": "api.inspecting",
    "sequentialize": "api.sequentializing",
    "states": "states",
    "sweep": "sweeping.sweep",
    "wrappers": "wrappers",
    "write_pomdp": "sources.pomdp",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nonmarkov' has no attribute {name!r}")
        home = import_module(f"nonmarkov.{_HOMES[name]}")
        globals()[name] = found = home if name == _HOMES[name] else getattr(home, name)
        return found
