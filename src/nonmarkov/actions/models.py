"""Sequentializes a model exactly (Definition 3.2 of the second paper).

The original states come first, in order, as the states with no digit chosen. For an MDP, state
`node * n_states + s` is s with the prefix numbered `node`. A POMDP's state must also remember its
last observation, so (state, observation) pairs follow the original states, and then the prefixes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nonmarkov.actions.fillers import Filler, nodes_above
from nonmarkov.actions.sequential import Sequential, fold, real_words, shared_fields
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.processes.endings import outcome_rows, spans
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite

MOST_OUTCOMES = 50_000_000
_UNMASKED = "This filler does not show which digits are barred, so those repeat a legal action."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SequentialModel(Sequential, Model):
    observations: Finite


class _Outcomes(NamedTuple):
    """Rows of outcomes, as in a `Model`."""

    widths: Ints
    successors: Ints
    probabilities: Floats
    ends: Bools
    paid: Floats | None


class _Places(NamedTuple):
    """The states that share one prefix."""

    hidden: Ints
    seen: Ints


def sequential_model(model: Model, filler: Filler, masks_padding: bool) -> SequentialModel:
    code, base, n_states = filler.code, filler.code.base, model.n_states
    if model.shows_start:
        raise InputError(f"{model.name} cannot be put in digits again; start from the original")
    fields = shared_fields(model, filler, masks_padding)
    nodes, first_leaf = nodes_above(code.digits, base), nodes_above(code.digits - 1, base)
    _require_room(model, n_states * nodes * base)
    roots, steps = _remember_observations(model)
    forgets = filler.kind == "dummy" and nodes > 1
    inner = _Places(np.arange(n_states), roots.seen[:n_states]) if forgets else roots
    n_roots, n_inner = len(roots.hidden), len(inner.hidden)
    _require_room(model, (n_roots + n_inner * (nodes - 1)) * base)
    node = np.repeat(np.arange(nodes), [n_roots] + [n_inner] * (nodes - 1))
    hidden, seen = (np.append(a, np.tile(b, nodes - 1)) for a, b in zip(roots, inner, strict=True))

    actions, mask = _choices(model, filler, masks_padding)
    n_early = int(np.searchsorted(node, first_leaf))
    last_digits = actions.reshape(n_states, -1, base)[hidden[n_early:], node[n_early:] - first_leaf]
    rows = (hidden[n_early:, None] * model.n_actions + last_digits).ravel()
    _require_room(model, n_early * base + int(steps.widths[rows].sum()))
    place = hidden[:n_early] if forgets else np.arange(n_early) % n_inner
    children = n_roots + (node[:n_early, None] * base + np.arange(base)) * n_inner + place[:, None]
    parts = [_unpaid(np.ones(children.size), children.ravel(), 1.0), _selected(steps, rows)]
    rewards = np.append(np.zeros(children.size), model.rewards.ravel()[rows]).reshape(-1, base)
    start = np.append(model.start, np.zeros(len(node) - n_states))
    mask = None if mask is None else mask[node * n_states + hidden]

    if model.is_mdp and (filler.kind == "prefix" or nodes == 1):
        states, emissions = fields["observations"], None
    else:
        shown = filler.symbol(seen, node)
        fields["shows_start"] = model.is_mdp
        if mask is not None and not filler.shows_prefix and nodes > 1:
            mask, fields["notes"] = None, (*fields["notes"], _UNMASKED)
        states = Finite(len(shown))
        # With one digit there is no blank, and no step enters the states that would show it.
        shown = np.tile(np.minimum(shown, filler.space.size - 1), base)
        entries = (np.ones(len(shown)), shown, np.arange(len(shown) + 1))
        emissions = sparse.csr_array(entries, shape=(len(shown), filler.space.size))
    return SequentialModel(
        states=states,
        rewards=rewards,
        start=start,
        mask=mask,
        emissions=emissions,
        **_joined(parts),
        **fields,
    )


def _require_room(model: Model, outcomes: int) -> None:
    if outcomes > MOST_OUTCOMES:
        raise InputError(
            f"in digits, the tables of {model.name} would have more than {MOST_OUTCOMES:,} "
            "entries, which is the limit"
        )


def _remember_observations(model: Model) -> tuple[_Places, _Outcomes]:
    """The states at the empty prefix, and the outcomes of the model's rows among them."""
    states, paid = np.arange(model.n_states), model.outcome_rewards
    steps = _Outcomes(
        np.diff(model.offsets), model.successors, model.probabilities, model.ends, paid
    )
    if (emissions := model.emissions) is None:
        return _Places(states, states), steps
    arrivals = outcome_rows(model) % model.n_actions * model.n_states + model.successors
    counts = np.diff(emissions.indptr)[arrivals].astype(np.int64)
    _require_room(model, int(counts.sum()))
    sights, source = spans(emissions.indptr, arrivals), np.repeat(np.arange(len(counts)), counts)
    keys = model.successors[source].astype(np.int64) * model.n_observations
    pairs, entered = np.unique(keys + emissions.indices[sights], return_inverse=True)
    hidden, seen = np.divmod(pairs, model.n_observations)
    blanks = np.full(model.n_states, model.n_observations)
    return _Places(np.append(states, hidden), np.append(blanks, seen)), _Outcomes(
        np.add.reduceat(counts, model.offsets[:-1]),
        entered + model.n_states,
        model.probabilities[source] * emissions.data[sights],
        model.ends[source],
        None if paid is None else paid[source],
    )


def _choices(model: Model, filler: Filler, masks_padding: bool) -> tuple[Ints, Bools | None]:
    """The action that each word takes, [state, word], and the mask as a table over digits."""
    code = filler.code
    actions = code.action_table()
    legal = model.allowed[:, actions]
    # Only masked digits lead to a barred word. It still needs a row, so it repeats a legal one.
    taken = np.where(legal, actions, model.allowed.argmax(axis=1)[:, None])
    if masks_padding:
        legal &= real_words(code)
    if legal.all():
        return taken, None
    mask = fold(legal, code, lambda level: level.any(axis=-1))
    return taken, mask | ~mask.any(axis=1, keepdims=True)


def _unpaid(widths: Any, successors: Ints, chances: Any) -> _Outcomes:
    chances = np.broadcast_to(chances, successors.shape)
    return _Outcomes(widths, successors, chances, np.zeros(len(successors), dtype=np.bool_), None)


def _selected(steps: _Outcomes, rows: Ints) -> _Outcomes:
    at = spans(np.append(0, steps.widths.cumsum()), rows)
    paid = None if steps.paid is None else steps.paid[at]
    return _Outcomes(
        steps.widths[rows], steps.successors[at], steps.probabilities[at], steps.ends[at], paid
    )


def _joined(parts: list[_Outcomes]) -> dict[str, Any]:
    widths, successors, probabilities, ends, _ = zip(*parts, strict=True)
    paid = None
    if any(part.paid is not None for part in parts):
        paid = np.concatenate([np.zeros(len(p.ends)) if p.paid is None else p.paid for p in parts])
    return {
        "offsets": np.append(0, np.concatenate(widths).astype(np.int64).cumsum()),
        "successors": np.concatenate(successors, dtype=np.int32),
        "probabilities": np.concatenate(probabilities),
        "ends": np.concatenate(ends),
        "outcome_rewards": paid,
    }
