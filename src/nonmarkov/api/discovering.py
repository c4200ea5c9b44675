"""`discover`."""

from typing import Any

from nonmarkov.api.arguments import model_for
from nonmarkov.discovery.result import Discovery


def discover(
    process: Any,
    max_states: int | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    *,
    gamma: float | None = None,
    tolerance: float | None = None,
) -> Discovery:
    """A small state map that is good enough, and the frontier of states against value.

    It needs a model. For an MDP it gives the coarsest map on which Q* is uniform, to within
    `tolerance`. For a POMDP it gives the smallest memory found whose value is within `tolerance`
    of the best, after searching until nothing is left to gain or for `seconds`, 30 by default.
    """
    model = model_for("discovering a state", process, gamma, steps)
    if model.is_mdp:
        from nonmarkov.discovery.mdp import discover_mdp

        return discover_mdp(model, max_states, seconds, tolerance)
    from nonmarkov.discovery.pomdp import discover_pomdp

    return discover_pomdp(model, max_states, seconds, seed, tolerance)
