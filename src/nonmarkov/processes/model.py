"""A process with finite, sparse tables: an MDP or a POMDP."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.process import Process
from nonmarkov.processes.spaces import Finite

LARGEST_REWARD = 1e200
"""Sums of larger ones could overflow."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Process):
    """Build one with `from_arrays` or `nonmarkov.load`; the constructor trusts its tables.

    The pair (state, action) is row `state * n_actions + action`. Its outcomes are the entries
    `offsets[row]:offsets[row + 1]` of `successors`, `probabilities`, `ends` and
    `outcome_rewards`. Every row has an outcome, masked or not, and every probability is above 0.
    A successor may repeat within a row, with another reward or ending.
    """

    states: Finite
    observations: Finite
    offsets: Ints  # int64
    successors: Ints  # int32
    probabilities: Floats
    ends: Bools
    """Whether the outcome ends the return."""
    rewards: Floats
    """The expected reward, [state, action]."""
    start: Floats
    outcome_rewards: Floats | None = None
    """What each outcome pays, where that is not always the expected reward."""
    emissions: Sparse | None = None
    """Observation probabilities, [action * n_states + next state, observation].

    None for an MDP, which shows its state, the first one too.
    """
    shows_start: bool = False
    """Whether a POMDP shows its first state, as if it had just entered it. Those states must each
    emit their own index, and nothing may be masked. Any other POMDP starts unobserved."""
    mask: Bools | None = None
    """Which actions are allowed, [state, action]. In a POMDP the observation reveals it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        paid = self.rewards if self.outcome_rewards is None else self.outcome_rewards
        if (size := max(paid.max(), -paid.min())) > LARGEST_REWARD:
            raise InputError(f"a reward has the size {size:g}; the limit is {LARGEST_REWARD:g}")
        if self.gamma == 1:
            from nonmarkov.processes.endings import undiscounted_ends

            object.__setattr__(self, "ends", undiscounted_ends(self))

    @staticmethod
    def from_arrays(
        transitions: Any,
        rewards: ArrayLike,
        gamma: float,
        observations: Any = None,
        start: ArrayLike | None = None,
        *,
        terminal: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
        name: str = "model",
    ) -> "Model":
        """Checks the tables and builds a model from copies of them.

        Args:
            transitions: [action, state, next], as an array or a list of sparse matrices.
            rewards: [state, action], or [action, state, next] like `transitions`.
            gamma: The discount, from 0 to 1. With 1, episodes must be able to end.
            observations: [action, next, observation] like `transitions`; None for an MDP.
            start: The probability of each first state; None is uniform.
            terminal: The states that end an episode: indices, names or a boolean for each state.
            mask: [state, action], true where the action is allowed.

        Rows of terminal states and of masked actions are ignored, and may be all zero.
        """
        from nonmarkov.processes.tables import model_from_arrays

        names = (state_names, action_names, observation_names)
        return model_from_arrays(
            transitions, rewards, gamma, observations, start, terminal, mask, names, name
        )

    @property
    def n_states(self) -> int:
        return self.states.size

    @property
    def n_actions(self) -> int:
        return self.actions.size

    @property
    def n_observations(self) -> int:
        return self.observations.size

    @property
    def is_mdp(self) -> bool:
        return self.emissions is None

    @property
    def observes_start(self) -> bool:
        return self.is_mdp or self.shows_start

    @cached_property
    def transitions(self) -> Sparse:
        """The chance of going on to each state, [row, next]. What a row lacks of 1 ends there.

        Do not change it: it may share its arrays with the model.
        """
        shape = (self.n_states * self.n_actions, self.n_states)
        offsets = self.offsets.astype(sparse.get_index_dtype(maxval=len(self.successors)))
        matrix = sparse.csr_array((self.probabilities, self.successors, offsets), shape=shape)
        # SciPy would put any other form in order in place, and so scramble the model's arrays.
        if matrix.has_canonical_format and not self.ends.any():
            return matrix
        going_on = np.where(self.ends, 0.0, self.probabilities)
        matrix = sparse.csr_array((going_on, self.successors.copy(), offsets), shape=shape)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def allowed(self) -> Bools:
        """`mask`, or all true where there is none."""
        return np.ones(self.rewards.shape, dtype=np.bool_) if self.mask is None else self.mask

    @cached_property
    def reward_scale(self) -> float:
        """The size of the largest expected reward, or 1 if all are 0."""
        return float(max(self.rewards.max(), -self.rewards.min())) or 1.0

    def __repr__(self) -> str:
        seen = "MDP" if self.is_mdp else f"{self.n_observations:,} observations"
        return (
            f"Model({self.name!r}, {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{seen}, gamma={self.gamma:g})"
        )
