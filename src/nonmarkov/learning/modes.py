"""Chooses how action values are kept: flat, exact in digits, or shared."""

from dataclasses import replace

import numpy as np

from nonmarkov.actions.codes import MOST_BASE, Positional
from nonmarkov.agents.shared_agent import state_fields
from nonmarkov.errors import InputError, positive, suggestion, whole_number
from nonmarkov.learning.atoms import MOST_NUMBERED_STATES
from nonmarkov.learning.digit_learning import learn_in_digits
from nonmarkov.learning.q_learning import default_steps, q_learn
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import Settings
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.states.maps import BoundMap

MODES = ("auto", "flat", "exact", "shared")
SHARED_STEPS = 200_000
_FEW_ACTIONS = 64
_MOST_SCANNED = 256
_OFTEN = 200
"""Steps for each (state, action), from which there is no need to share."""
_MOST_UNASKED_STEPS = 10**7
"""With no budget given, a simulator whose table would need more has its values shared."""
_STATES_GUESSED = 64


def learn_in_mode(process: Process, state_map: BoundMap, settings: Settings) -> Learning:
    """See `nonmarkov.learn`."""
    steps, base, mode, precision = settings.steps, settings.base, settings.mode, settings.precision
    if not isinstance(mode, str) or mode not in MODES:
        raise InputError(f"the mode {mode!r} is unknown. {suggestion(mode, MODES)}")
    if base is not None:
        settings = replace(settings, base=whole_number("base", base, least=2, most=MOST_BASE))
    if precision is not None:
        positive("precision", precision)
        if process.actions.is_finite:
            raise InputError(f"precision is for continuous actions, and {process.name} has none")
    if mode == "flat":
        if base is not None:
            raise InputError('the flat mode has no digits; drop base, or use mode="exact"')
        return q_learn(process, state_map, settings)
    code = Positional(process.actions, precision=precision)
    tabular = settings.changed("step_size", "average", "initial")
    if mode == "shared" and tabular:
        raise InputError(f'{tabular[0]} is for tables, and mode="shared" has none')
    if mode == "auto":
        budget = steps or _table_steps(process, state_map, code)
        if steps is None and not isinstance(process, Model):
            budget = min(budget, _MOST_UNASKED_STEPS)
        mode = "exact" if tabular or _suits_a_table(state_map, code, budget) else "shared"
        is_listed = code.size <= _MOST_SCANNED or np.ndim(settings.initial)
        if mode == "exact" and is_listed and base is None and process.actions.is_finite:
            return q_learn(process, state_map, settings)
    steps = steps or (SHARED_STEPS if mode == "shared" else _table_steps(process, state_map, code))
    return learn_in_digits(process, state_map, code, mode, steps, settings)


def _table_steps(process: Process, state_map: BoundMap, code: Positional) -> int:
    """A flat table's default, unless even that could not try every action."""
    if process.actions.is_finite and code.size <= (steps := default_steps(process, state_map)):
        return steps
    return SHARED_STEPS


def _suits_a_table(state_map: BoundMap, code: Positional, steps: int) -> bool:
    if code.size <= _FEW_ACTIONS:
        return True
    seen = state_map.interface.observations
    states = state_map.size or (seen.size if seen.is_finite else _STATES_GUESSED)
    if steps >= _OFTEN * states * code.size:
        return True
    # Many states that are mere numbers leave nothing to share between them.
    is_opaque = states > MOST_NUMBERED_STATES and state_fields(state_map).shape[1] <= 1
    return bool(state_map.size and is_opaque and steps >= states * code.size)
