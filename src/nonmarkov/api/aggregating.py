"""`aggregate`."""

from dataclasses import replace
from typing import Any

from nonmarkov.agents.opening import past_opening
from nonmarkov.api.arguments import model_for
from nonmarkov.api.origins import with_origin
from nonmarkov.errors import InputError, positive, suggestion
from nonmarkov.planning.aggregation.aggregating import aggregate_model
from nonmarkov.planning.aggregation.result import Aggregation
from nonmarkov.processes.opening import with_opening
from nonmarkov.progress import Deadline

_GRIDS = ("measured", "theorem")


@with_origin
def aggregate(
    model: Any,
    epsilon: float,
    binary: bool = False,
    grid: str | float = "measured",
    *,
    seconds: float | None = None,
    gamma: float | None = None,
) -> Aggregation:
    """Extreme state aggregation: merges the histories whose Q* lies in one cell of a grid.

    Args:
        model: A model, or a source that loads as one. Its discount must be below 1.
        epsilon: The return that may be lost.
        binary: Aggregates the binarized process, whose grid has two axes in place of one for
            each action. The agent still acts in the original process.
        grid: "measured" is the coarsest grid found whose measured loss is at most `epsilon`.
            "theorem" is the one for which that is proved in advance. A number is a cell's width.
        seconds: A soft budget, 30 by default.
    """
    epsilon = positive("epsilon", epsilon)
    if not isinstance(grid, str):
        grid = positive("the width given as grid", grid)
    elif grid not in _GRIDS:
        raise InputError(f"the grid {grid!r} is unknown. {suggestion(grid, _GRIDS)}")
    if binary not in (False, True):
        raise InputError(f"binary must be True or False, not {binary!r}")
    model = model_for("aggregating", model, gamma)
    if not model.shows_start:
        return aggregate_model(model, epsilon, bool(binary), grid, Deadline(seconds))
    gamma = model.gamma
    found = aggregate_model(
        with_opening(model), epsilon * gamma, bool(binary), grid, Deadline(seconds)
    )
    low, high = found.loss_interval
    return replace(
        found,
        agent=past_opening(found.agent, model),
        epsilon=epsilon,
        value=found.value / gamma,
        loss=found.loss / gamma,
        loss_interval=(low / gamma, high / gamma),
    )
