"""Resolves the `process` and `state` arguments that every public function shares."""

from typing import Any

from nonmarkov.errors import InputError, whole_number
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.sources.load import load_within
from nonmarkov.sources.python_file import names_python_object, python_object
from nonmarkov.states import as_map
from nonmarkov.states.maps import BoundMap


def step_budget(steps: object) -> int | None:
    return None if steps is None else whole_number("steps", steps)


def model_for(purpose: str, source: Any, gamma: float | None, steps: int | None = None) -> Model:
    process = load_within(step_budget(steps), source, gamma)
    if not isinstance(process, Model):
        reasons = "".join(f" {note}" for note in process.notes if "table" in note)
        raise InputError(
            f"{purpose} needs tables, and {process.name} has none that can be used.{reasons}"
        )
    return process


def map_for(process: Process, state: Any) -> BoundMap:
    if isinstance(state, str) and names_python_object(state):
        state = python_object(state)
    return as_map(process.default_state if state is None else state).bind(process.interface)
