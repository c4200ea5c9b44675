"""What `solve` returns for a log."""

from dataclasses import dataclass

from nonmarkov.api.solution import Solution
from nonmarkov.offline.results import FromLog


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedSolution(FromLog, Solution):
    """`steps` counts the logged steps that were used."""
