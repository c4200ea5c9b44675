"""What a sequentialized process carries, to translate to and from the original.

To *lower* is to go from actions to digits, and to *lift* is to go back. With d digits and the
discount λ per digit, the second paper proves:

- Lemma 4.4: Q* of the i-th digit is λ^(d−i) times the best Q* of the actions that start so.
- Lemma 4.5: a digit policy is worth λ^(d−1) times the product of its probabilities.
- Theorem 4.6: so a λ^(d−1)ε-optimal digit policy lifts to an ε-optimal one.

In a table over digits, row `node * n + state` is one of the n states with a prefix, numbered as in
`fillers`. For an MDP with the "prefix" filler, those rows are the new states.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from nonmarkov.actions.codes import Code, Digits, digits_of
from nonmarkov.actions.fillers import Filler, node_of, nodes_above
from nonmarkov.arrays import Bools, Floats
from nonmarkov.errors import InputError
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.spaces import Finite
from nonmarkov.states.automata import Automaton
from nonmarkov.states.functions import History

_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sequential(Process):
    original: Process
    code: Code
    filler: Filler
    masks_padding: bool

    @property
    def digits(self) -> int:
        return self.code.digits

    def lower_value(self, value: Any) -> Any:
        """From a value at the original's start to the value at this one's."""
        return value * self.gamma ** (self.digits - 1)

    def lift_value(self, value: Any) -> Any:
        return value / self.lower_value(1.0)

    def lower_q(self, q: Any) -> Floats:
        """From optimal values, [state, action], to those of each digit; −inf if it is barred."""
        leaves = self._by_action("q", q)[:, self.code.action_table()]
        if self.masks_padding:
            leaves[:, ~real_words(self.code)] = -np.inf
        return np.asarray(fold(leaves, self.code, lambda level: self.gamma * level.max(axis=-1)))

    def lift_q(self, q: Any) -> Floats:
        """From the values of each digit, under any policy, to those of whole actions."""
        leaves = self._levels("q", q)[-1]
        return leaves.reshape(len(leaves), -1)[:, self.code.words]

    def lower_policy(self, policy: Any) -> Any:
        """A digit policy that takes each action as often as `policy` does, and never padding.

        A policy is a table of probabilities, or a function from a `History` to one row of them.
        After a prefix that it never takes, real digits are equally likely.
        """
        if callable(policy):
            return lambda history: self._digit_chances(policy, history)
        by_action = _chances(self._by_action("the policy", policy))
        leaves = np.zeros((len(by_action), self.code.base**self.digits))
        leaves[:, self.code.words] = by_action
        mass = fold(leaves, self.code, lambda level: level.sum(axis=-1))
        real = fold(real_words(self.code)[None], self.code, lambda level: level.any(axis=-1))
        real |= ~real.any(axis=1, keepdims=True)
        mass = np.where(mass.any(axis=1, keepdims=True), mass, real.repeat(len(by_action), axis=0))
        return mass / mass.sum(axis=1, keepdims=True)

    def lift_policy(self, policy: Any) -> Any:
        """Equation 15: the product of the digits' probabilities, summed over duplicates.

        A function is asked only about histories without padding, so Lemma 4.5 holds if it never
        takes padding, or does not recall which duplicate it took.
        """
        if callable(policy):
            return lambda history: self._action_chances(policy, history)
        first, *later = map(_chances, self._levels("the policy", policy))
        leaves = first.reshape(len(first), -1)
        for level in later:
            leaves = (leaves[:, :, None] * level).reshape(len(leaves), -1)
        lifted = np.zeros((len(leaves), self.code.actions.size))
        np.add.at(lifted.T, self.code.action_table(), leaves.T)
        return lifted

    def lower_history(self, history: History, prefix: Digits = ()) -> History:
        """The map g of Definition 3.1, followed by the digits of an unfinished action."""
        _require_aligned(history)
        words = [self.code.encode(action) for action in history.actions]
        return self._spelled(history, words, self.code.checked(prefix, whole=False))

    def lift_history(self, history: History) -> History | None:
        """The inverse of g, or None for a history that g does not give."""
        _require_aligned(history)
        if len(history.actions) % self.digits:
            return None
        try:
            lifted = self._completed(history)
            lowered = self.lower_history(lifted)
            for observation in lifted.observations[not self.original.observes_start :]:
                self.original.observations.flatten(observation)
            is_same = self._plain(lowered) == self._plain(history)
        except (InputError, IndexError, TypeError):
            return None
        return lifted if is_same else None

    def _spelled(self, history: History, words: list[Digits], prefix: Digits) -> History:
        show, seen = self.filler.show, history.observations
        observations = [show(seen[0], ())]
        actions: list[int] = []
        rewards: list[float] = []
        for step, word in enumerate([*words, prefix]):
            partial = min(len(word), self.digits - 1)
            observations += [show(seen[step], word[: at + 1]) for at in range(partial)]
            actions += word
            rewards += [0.0] * partial
            if step < len(words):
                observations.append(show(seen[step + 1], ()))
                rewards += history.rewards[step : step + 1]
        hidden = self.hides_rewards or len(history.rewards) < len(words)
        return History(observations, actions, [] if hidden else rewards)

    def _completed(self, history: History) -> History:
        """The whole actions so far, padding read as its duplicate."""
        d = self.digits
        starts = range(0, len(history.actions) - d + 1, d)
        return History(
            [self.filler.real_part(shown) for shown in history.observations[::d]],
            [self.code.decode(history.actions[at : at + d]) for at in starts],
            list(history.rewards[d - 1 :: d]),
        )

    def _plain(self, history: History) -> Any:
        flatten = self.observations.flatten
        seen = [None if shown is None else flatten(shown) for shown in history.observations]
        rewards = [] if self.hides_rewards else list(history.rewards)
        return seen, list(history.actions), rewards

    def _digit_chances(self, policy: Callable[[History], Any], history: History) -> Floats:
        base = self.code.base
        chosen = len(history.actions) % self.digits
        node = node_of(history.actions[len(history.actions) - chosen :], base)
        return np.asarray(self.lower_policy([policy(self._completed(history))])[node])

    def _action_chances(self, policy: Callable[[History], Any], history: History) -> Floats:
        base = self.code.base
        self.code.require_tabulable(base**self.digits)
        table = [
            policy(self.lower_history(history, digits_of(number, base, depth)))
            for depth in range(self.digits)
            for number in range(base**depth)
        ]
        return np.asarray(self.lift_policy(table)[0])

    def _by_action(self, what: str, table: Any) -> Floats:
        numbers, count = _table(what, table), self.code.actions.size
        self.code.require_tabulable(self.code.base**self.digits)
        if numbers.shape[1] != count:
            raise InputError(f"{what} needs {count:,} columns, not {numbers.shape[1]:,}")
        return numbers

    def _levels(self, what: str, table: Any) -> list[Floats]:
        """For each depth, [state, prefix, digit]."""
        numbers, base = _table(what, table), self.code.base
        nodes = nodes_above(self.digits, base)
        is_tabular = self.filler.kind == "prefix" or not isinstance(self.original, Model)
        is_whole = is_tabular or len(numbers) == nodes * cast("Model", self.original).n_states
        if numbers.shape[1] != base or len(numbers) % nodes or not is_whole:
            raise InputError(
                f"{what} needs {base} columns and {nodes:,} rows for each state, "
                f"not the shape {numbers.shape}"
            )
        bounds = [nodes_above(depth, base) for depth in range(1, self.digits)]
        return np.split(numbers.reshape(nodes, -1, base).swapaxes(0, 1), bounds, axis=1)


def shared_fields(original: Process, filler: Filler, masks_padding: bool) -> dict[str, Any]:
    """The constructor's arguments that do not depend on the kind of process."""
    code, notes, state = filler.code, original.notes, original.default_state
    is_unchanged = code.digits == 1 and code.words.tolist() == list(range(len(code.words)))
    reads_actions = isinstance(state, Automaton) and state.transitions.ndim == 3
    if state != "obs" and (not is_unchanged or reads_actions):
        state = "obs"
        notes += (f"The default state of {original.name} does not read digits; here it is obs.",)
    return {
        "observations": filler.space,
        "actions": Finite(code.base),
        "gamma": code.discount(original.gamma),
        "name": f"{original.name} in digits",
        "time_limit": original.time_limit and original.time_limit * code.digits,
        "hides_rewards": original.hides_rewards,
        "notes": notes,
        "default_state": state,
        "original": original,
        "code": code,
        "filler": filler,
        "masks_padding": masks_padding,
    }


def real_words(code: Code) -> Bools:
    real = np.zeros(code.base**code.digits, dtype=np.bool_)
    real[code.words] = True
    return real


def fold(leaves: Any, code: Code, combine: Callable[[Any], Any]) -> Any:
    """From [state, word] to a table over digits. `combine` turns a node's row into its entry."""
    levels = [leaves.reshape(len(leaves), -1, code.base)]
    while levels[-1].shape[1] > 1:
        levels.append(combine(levels[-1]).reshape(len(leaves), -1, code.base))
    return np.concatenate([level.swapaxes(0, 1) for level in levels[::-1]]).reshape(-1, code.base)


def _table(what: str, table: Any) -> Floats:
    try:
        numbers = np.asarray(table, dtype=np.float64)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.ndim != 2 or not numbers.size:
        raise InputError(f"{what} must be a table of numbers, with a row for each state")
    return numbers


def _chances(rows: Floats) -> Floats:
    if not (rows >= 0).all() or (abs(rows.sum(axis=-1) - 1) > _ROUNDING).any():
        raise InputError("each row of a policy must be probabilities that sum to 1")
    return rows


def _require_aligned(history: History) -> None:
    if not isinstance(history, History):
        raise InputError(f"a nonmarkov.states.History is needed, not {type(history).__name__}")
    steps = len(history.actions)
    if len(history.observations) != steps + 1 or len(history.rewards) not in (0, steps):
        raise InputError(
            f"a history of {steps} actions needs {steps + 1} observations, and {steps} rewards "
            "or none"
        )
