"""An MDP as the solvers see it, and the bound that one Bellman backup gives."""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with, prefetch
from nonmarkov.processes.model import Model

EPSILON = float(np.finfo(np.float64).eps)
ONE = np.uint64(1)
"""Indices are unsigned, which spares Numba a test for negative ones at every read."""

_BALL = 2000
_AHEAD = np.uint64(512)
"""How many outcomes ahead a backup asks for memory; the processor stops at each page."""

plain_kernel = kernel_with(_nrt=False)
"""A kernel that allocates nothing, and so counts no references."""


class Table(NamedTuple):
    """State s owns the rows `firsts[s]:firsts[s + 1]`.

    An outcome that ends leads to one further state, so a vector of values has a last entry of 0.
    """

    firsts: Any  # uint64
    offsets: Any  # uint64
    successors: Any  # uint32
    probabilities: Floats
    rewards: Floats  # -inf where masked
    gamma: float
    width: int  # of the widest row
    ends: bool

    @property
    def n_states(self) -> int:
        return len(self.firsts) - 1


class Solution(NamedTuple):
    q: Floats  # by row
    error: float
    policy: Ints  # a row for each state


def table_of(model: Model) -> Table:
    ends = bool(model.ends.any())
    successors = model.successors
    if ends:
        successors = successors.copy()
        successors[model.ends] = model.n_states
    rewards = model.rewards if model.mask is None else np.where(model.mask, model.rewards, -np.inf)
    offsets = np.ascontiguousarray(model.offsets, dtype=np.int64).view(np.uint64)
    return Table(
        firsts=np.arange(0, rewards.size + 1, model.n_actions, dtype=np.uint64),
        offsets=offsets,
        successors=np.ascontiguousarray(successors, dtype=np.int32).view(np.uint32),
        probabilities=np.ascontiguousarray(model.probabilities, dtype=np.float64),
        rewards=np.ascontiguousarray(rewards, dtype=np.float64).ravel(),
        gamma=model.gamma,
        width=int(_widest(offsets)),
        ends=ends,
    )


def front_of(table: Table) -> float:
    """About how many states it takes to cut the model in two; infinite if it spreads fast.

    Judged from a few small balls: the states within k steps of one, as k grows.
    """
    size = table.n_states
    most = min(_BALL, size // 3)
    queue = np.empty(size + 1, dtype=np.uint32)
    front = 0
    for share in (0.21, 0.53, 0.87):
        seen = np.zeros(size + 1, dtype=np.bool_)
        inner, outer = _last_balls(table, int(share * size), most, seen, queue)
        if outer > 1.6 * inner:
            return np.inf
        # A ball that stopped growing, as in a pocket, says nothing; assume a plane.
        front = max(front, outer - inner or int(most**0.5))
    return float(front * (size / most) ** 0.5)


@plain_kernel
def _last_balls(table: Table, origin: int, most: int, seen: Any, queue: Any) -> tuple[int, int]:
    """The sizes of a ball before and after the step that takes it past `most` states."""
    seen[origin] = seen[len(seen) - 1] = True
    queue[0], begin, count = origin, 0, 1
    while begin < count <= most:
        end = count
        for place in range(begin, end):
            state = queue[place]
            first, last = table.firsts[state], table.firsts[state + ONE]
            for outcome in range(table.offsets[first], table.offsets[last]):
                successor = table.successors[outcome]
                if not seen[successor]:
                    seen[successor], queue[count] = True, successor
                    count += 1
            if count > 2 * most:
                break
        begin = end
    return begin, count


@plain_kernel
def _widest(offsets: Any) -> Any:
    width = ONE
    for row in range(len(offsets) - 1):
        width = max(width, offsets[row + 1] - offsets[row])
    return width


@plain_kernel
def back_up(table: Table, values: Floats, q: Floats, gains: Floats, policy: Ints) -> None:
    """Fills in `q`, each state's best row, and what that row gains over `values`."""
    for state in range(len(policy)):
        best, choice = -np.inf, table.firsts[state]
        for row in range(table.firsts[state], table.firsts[state + 1]):
            total = 0.0
            prefetch(table.probabilities, table.offsets[row] + _AHEAD)
            prefetch(table.successors, table.offsets[row] + _AHEAD)
            for outcome in range(table.offsets[row], table.offsets[row + ONE]):
                total += table.probabilities[outcome] * values[table.successors[outcome]]
            value = table.rewards[row] + table.gamma * total
            q[row] = value
            choice = row if value > best else choice
            best = max(best, value)
        gains[state] = best - values[state]
        policy[state] = choice


@plain_kernel
def _choose(firsts: Any, q: Floats, values: Floats, policy: Ints) -> None:
    for state in range(len(policy)):
        best, choice = -np.inf, firsts[state]
        for row in range(firsts[state], firsts[state + 1]):
            choice = row if q[row] > best else choice
            best = max(best, q[row])
        values[state], policy[state] = best, choice


class Backup:
    """One backup of any values bounds the optimal ones (MacQueen), if gamma is below 1.

    The optimal q is within `error` of `q + shift`. Of that, `noise` is owed to rounding.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.q = np.empty(len(table.rewards))
        self.gains = np.empty(table.n_states)
        self.policy: Ints = np.empty(table.n_states, dtype=np.int64)
        self.reward_size = largest(table.rewards)
        self.shift, self.error, self.noise = 0.0, np.inf, 0.0

    def start(self) -> None:
        """The backup of values that are all 0, which needs no transitions."""
        self.q[:] = self.table.rewards
        _choose(self.table.firsts, self.q, self.gains, self.policy)
        self.bound(np.zeros(1))

    def update(self, values: Floats) -> None:
        back_up(self.table, values, self.q, self.gains, self.policy)
        self.bound(values)

    def bound(self, values: Floats) -> None:
        gamma = self.table.gamma
        if gamma == 1:
            return
        low, high = float(self.gains.min()), float(self.gains.max())
        gain = max(high, -low)
        if self.table.ends:
            low, high = -gain, gain
        reach = gamma / (1 - gamma)
        size = largest(values)
        # A sum of w products is off by w half-epsilons, and so is the sum of its probabilities.
        rounding = EPSILON * ((self.table.width + 3) * size + 4 * gain)
        self.shift = reach * (low + high) / 2
        self.noise = rounding / (1 - gamma) + EPSILON * (self.reward_size + 2 * abs(self.shift))
        self.error = reach * (high - low) / 2 + self.noise

    def solution(self) -> Solution:
        """Spends the backup: `q` is shifted in place."""
        self.q += self.shift
        return Solution(self.q, self.error, self.policy)


def largest(numbers: Floats) -> float:
    """The size of the largest entry that is not masked."""
    least = numbers.min()
    if least == -np.inf:
        least = numbers.min(where=numbers > least, initial=0.0)
    return float(max(numbers.max(), -least))
