"""`sequentialize`."""

from typing import Any

from nonmarkov.actions.codes import Code, code_for
from nonmarkov.actions.fillers import Filler
from nonmarkov.actions.logs import sequential_log
from nonmarkov.actions.models import sequential_model
from nonmarkov.actions.sequential import Sequential
from nonmarkov.actions.simulators import sequential_simulator
from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.processes.simulator import Simulator
from nonmarkov.sources.load import load

_PADDINGS = ("duplicate", "mask")


def sequentialize(
    process: Any,
    base: int = 2,
    filler: str = "prefix",
    code: Code | None = None,
    *,
    padding: str | None = None,
    gamma: float | None = None,
) -> Sequential:
    """The same process, taking each action as d digits, with the discount γ^(1/d) per digit.

    Args:
        process: A model, simulator or log, or any source that `load` takes.
        filler: What is seen between real steps. "prefix" is the last observation with the digits
            so far, "repeat" is that observation alone, and "dummy" is a blank.
        code: From `nonmarkov.codes`. By default each field's index is written in `base`.
        padding: What becomes of words that spell no action. With "duplicate" they repeat an
            action, as in the paper; that is the default for a model. With "mask" they are barred,
            so that a learner does not favour that action; that is the default for a simulator.
        gamma: Replaces the source's discount per real step.

    The result is a process of the same kind. It also has `code`, and `lower_` and `lift_` methods
    for histories, values, Q tables and policies.
    """
    if padding is not None and padding not in _PADDINGS:
        raise InputError(f"the padding {padding!r} is unknown. {suggestion(padding, _PADDINGS)}")
    original = load(process, gamma)
    code = code_for(original.actions, base, code)
    shown = Filler(filler, original.observations, original.observes_start, code)
    if isinstance(original, Model):
        return sequential_model(original, shown, masks_padding=padding == "mask")
    if isinstance(original, Log):
        return sequential_log(original, shown, masks_padding=padding == "mask")
    assert isinstance(original, Simulator)
    return sequential_simulator(original, shown, masks_padding=padding != "duplicate")
