"""Gymnasium wrappers, for use with any library. Importing them does not import Numba."""

from nonmarkov.wrappers.sequential_actions import SequentialActions

__all__ = ["SequentialActions"]
