"""What planning returns."""

from dataclasses import dataclass

from nonmarkov.arrays import Floats, Ints
from nonmarkov.results import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Result):
    """Bounds on the optimal value at the start. They hold whether or not the plan converged."""

    lower: float
    upper: float
    converged: bool
    """Whether `error` is within `tolerance`."""
    error: float
    """For an MDP, a bound on the error of every entry of `q`. For a POMDP, `upper - lower`."""
    tolerance: float
    gamma: float
    seconds: float
    q: Floats | None = None
    """Optimal values, [state, action], and -inf for masked actions. None for a POMDP."""
    policy: Ints | None = None
    """A best action, [state]. With gamma = 1 it ends where a best policy can. None for a POMDP."""
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        status = "converged" if self.converged else "not converged"
        return (
            f"{type(self).__name__}(value from {self.lower:.9g} to {self.upper:.9g}, "
            f"error {self.error:.2g}, {status}, gamma={self.gamma:g}, {self.seconds:.2g} s)"
        )
