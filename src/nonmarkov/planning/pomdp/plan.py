"""Bounds on the optimal value of a POMDP at its start. They hold however early the search stops."""

import math
from dataclasses import dataclass, field, replace

from nonmarkov.errors import Interrupted, positive
from nonmarkov.planning.pomdp.bounds import BeliefBounds
from nonmarkov.planning.result import Plan
from nonmarkov.planning.tolerances import LEAST_TOLERANCE, rounding_share
from nonmarkov.processes.model import Model
from nonmarkov.processes.opening import with_opening
from nonmarkov.progress import Deadline, bar

TOLERANCE = 1e-3
_RESOLUTION = 1e-11
"""The least share of a value that the search is asked to resolve."""
_SECONDS_PER_UPDATE = 0.1
_VALUES = ("lower", "upper", "error", "tolerance")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeliefPlan(Plan):
    bounds: BeliefBounds = field(metadata={"json": False})
    """Gives bounds at any belief, and can search on."""


def default_tolerance(bounds: BeliefBounds) -> float:
    """1e-3, times the largest reward if that is below 1. It widens where rounding would blur it."""
    size = max(abs(bounds.value()[1]), bounds.model.reward_scale)
    size = size if math.isfinite(size) else 0.0
    blurred = max(_RESOLUTION, rounding_share(bounds.model)) * size
    return max(TOLERANCE * min(1.0, bounds.model.reward_scale), blurred, LEAST_TOLERANCE)


def plan_pomdp(
    model: Model, tolerance: float | None = None, seconds: float | None = None
) -> BeliefPlan:
    """Searches until the bounds are within `tolerance`, or for `seconds` (30 by default)."""
    deadline = Deadline(seconds)
    if tolerance is not None:
        tolerance = positive("tolerance", tolerance)
    if model.shows_start:
        gamma = model.gamma
        plan = plan_pomdp(with_opening(model), tolerance and tolerance * gamma, seconds)
        scaled = {name: getattr(plan, name) / gamma for name in _VALUES}
        return replace(plan, **scaled)
    bounds = BeliefBounds(model, deadline)
    tolerance = tolerance or default_tolerance(bounds)
    try:
        with bar("Planning", deadline.seconds) as show:
            while (left := deadline.left) > 0 and not bounds.full:
                spell = Deadline(min(left, _SECONDS_PER_UPDATE))
                if bounds.improve(tolerance, spell):
                    break
                show(deadline.elapsed)
    except KeyboardInterrupt:
        raise Interrupted(_plan(bounds, tolerance, deadline, "The search was stopped")) from None
    cause = "The search reached its limit on memory" if bounds.full else "Time ran out"
    return _plan(bounds, tolerance, deadline, cause)


def _plan(bounds: BeliefBounds, tolerance: float, deadline: Deadline, cause: str) -> BeliefPlan:
    lower, upper = bounds.value()
    converged, notes = upper - lower <= tolerance, bounds.model.notes
    if not converged:
        notes += (f"{cause} before the bounds were within the tolerance.",)
    if lower == -math.inf:
        notes += ("No policy was found that is sure to end.",)
    return BeliefPlan(
        lower=lower,
        upper=upper,
        converged=converged,
        error=upper - lower,
        tolerance=tolerance,
        gamma=bounds.model.gamma,
        seconds=deadline.elapsed,
        notes=notes,
        bounds=bounds,
    )
