"""`plan`."""

from typing import Any

from nonmarkov.api.arguments import model_for
from nonmarkov.api.origins import with_origin
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.planning.result import Plan


@with_origin
def plan(
    model: Any,
    tolerance: float | None = None,
    seconds: float | None = None,
    *,
    gamma: float | None = None,
) -> Plan:
    """Bounds on the optimal value at the start and, for an MDP, all of Q*.

    It stops when the bounds are within `tolerance` or after `seconds`, 30 by default, and
    `converged` says which. The default tolerance is 10⁻⁶ for an MDP and 10⁻³ for a POMDP.
    """
    model = model_for("planning", model, gamma)
    if model.is_mdp:
        return plan_mdp(model, tolerance, seconds)
    from nonmarkov.planning.pomdp import plan_pomdp

    return plan_pomdp(model, tolerance, seconds)
