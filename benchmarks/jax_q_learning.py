"""The fastest peer for tabular Q-learning: `lax.scan` in float32, its random numbers drawn first.

It does the work that `nonmarkov.learn` does by default: the same exploration, step sizes, masks
and restarts.
"""

import jax
import jax.numpy as jnp
import numpy as np

from nonmarkov.learning.rules import DEFAULT_EXPLORATION, restart_chance


def _padded(model):
    """Outcome tables of equal width, [row, outcome]."""
    widths = np.diff(model.offsets)
    positions = model.offsets[:-1, None] + np.minimum(np.arange(widths.max()), widths[:, None] - 1)
    paid = model.outcome_rewards
    if paid is None:
        paid = np.repeat(model.rewards.ravel(), widths)
    return (
        jnp.asarray(model.probabilities[positions].cumsum(axis=1)[:, :-1], jnp.float32),
        jnp.asarray(model.successors[positions]),
        jnp.asarray(paid[positions], jnp.float32),
        jnp.asarray(model.ends[positions]),
        jnp.asarray(np.argsort(~model.allowed, axis=1, kind="stable"), jnp.int32),
        jnp.asarray(model.allowed.sum(axis=1), jnp.int32),
    )


def learner(model, steps, runs):
    """A function that learns and returns the tables, [run, state, action]."""
    gamma, n_actions, restart = model.gamma, model.n_actions, restart_chance(model, None)
    blank = jnp.asarray(np.where(model.allowed, 0, -np.inf), jnp.float32)
    first_states = jnp.asarray(np.flatnonzero(model.start), jnp.int32)

    def run(tables, key):
        cumulative, successors, rewards, ends, listed, counts = tables

        def step(carry, drawn):
            # Values and visits share an array, read before it is written, so XLA updates in place.
            table, state, action, value, visits = carry
            (for_outcome, for_restart, for_exploring, for_action), fresh = drawn
            row = state * n_actions + action
            outcome = (cumulative[row] <= for_outcome).sum()
            reached, ended = successors[row, outcome], ends[row, outcome]
            ahead = jnp.where(ended, 0, table[reached, :, 0].max())
            error = rewards[row, outcome] + gamma * ahead - value
            updated = jnp.stack([value + error / (1 + (1 - gamma) * visits), visits + 1])
            table = table.at[state, action].set(updated)

            state = jnp.where(ended | (for_restart < restart), fresh, reached)
            if model.mask is None:
                random = (for_action * n_actions).astype(jnp.int32)
            else:
                random = listed[state, (for_action * counts[state]).astype(jnp.int32)]
            own = table[state]
            keeps = (for_exploring < DEFAULT_EXPLORATION) | (own[random, 0] == own[:, 0].max())
            action = jnp.where(keeps, random, own[:, 0].argmax())
            return (table, state, action, own[action, 0], own[action, 1]), None

        one, other = jax.random.split(key)
        fresh = jax.random.choice(one, first_states, (steps,))
        table = jnp.stack([blank, jnp.zeros_like(blank)], axis=-1)
        carry = (table, fresh[-1], listed[fresh[-1], 0], jnp.float32(0), jnp.float32(0))
        drawn = (jax.random.uniform(other, (steps, 4)), fresh)
        return jax.lax.scan(step, carry, drawn)[0][0][..., 0]

    tables, keys = _padded(model), jax.random.split(jax.random.key(0), runs)
    compiled = jax.jit(run if runs == 1 else jax.vmap(run, in_axes=(None, 0)))
    shape = (runs, *model.rewards.shape)
    return lambda: np.asarray(compiled(tables, keys[0] if runs == 1 else keys)).reshape(shape)
