"""Gymnasium wrappers, for use with any library. Importing them does not import Numba."""

from nonmarkov.wrappers.sequential_actions import SequentialActions
from nonmarkov.wrappers.state_observation import StateObservation

__all__ = ["SequentialActions", "StateObservation"]
