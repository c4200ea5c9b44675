"""Anytime lower and upper bounds on the optimal values of a POMDP."""

from nonmarkov.planning.pomdp.beliefs import Successors, successors
from nonmarkov.planning.pomdp.bounds import AlphaVectors, BeliefBounds
from nonmarkov.planning.pomdp.plan import BeliefPlan, default_tolerance, plan_pomdp

__all__ = [
    "AlphaVectors",
    "BeliefBounds",
    "BeliefPlan",
    "Successors",
    "default_tolerance",
    "plan_pomdp",
    "successors",
]
