"""The matrix's inputs, made from a seed. Nothing in the product was tuned to them."""

import gymnasium
import numpy as np
from scipy import sparse

import nonmarkov as nm

SIZES = {
    "model": (100, 10_000, 100_000),  # states
    "POMDP": (60, 600, 6000),  # hidden states
    "simulator": (10_000, 100_000, 1_000_000),  # steps
    "log": (10_000, 100_000, 1_000_000),  # rows
}
GAMMA = 0.97


def network(states, actions=4, seed=0):
    """A ring with shortcuts: a move lands nearby, or once in ten anywhere."""
    rng, here = np.random.default_rng(seed), np.arange(states)
    moves = []
    for _ in range(actions):
        near = (here[:, None] + rng.integers(-5, 6, (states, 2))) % states
        reached = np.column_stack([near, rng.integers(0, states, states)]).ravel()
        chances = np.tile([0.6, 0.3, 0.1], states)
        moves.append(sparse.csr_array((chances, (here.repeat(3), reached)), shape=(states, states)))
    return nm.Model.from_arrays(moves, rng.normal(size=(states, actions)).round(3), GAMMA)


class Kitchen(gymnasium.Env):
    """Serve the dish that was ordered when the bell last rang. The weather is of no use."""

    STEPS = 40
    observation_space = gymnasium.spaces.MultiDiscrete([3, 2, 4])
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sights = self.np_random.integers(0, [3, 4, 4], (self.STEPS + 1, 3))
        self.sights[:, 1] = self.sights[:, 1] == 0
        self.sights[0, 1], self.age = 1, 0
        return self.show(), {}

    def show(self):
        sight = self.sights[self.age]
        if sight[1]:
            self.ordered = sight[0]
        return sight

    def step(self, action):
        reward = float(action == self.ordered)
        self.age += 1
        return self.show(), reward, self.age == self.STEPS, False, {}


def hidden_kitchen(states):
    """A POMDP: the same game, beside an unseen walk on a network that no action steers.

    The observation is the dish that has just been ordered, or 3 for none.
    """
    walk = network(states // 6, actions=1)
    ordered, rings = np.divmod(np.arange(6), 2)
    orders = np.where(rings, 0.25 / 3, 0.75 * (ordered[:, None] == ordered))
    moves = sparse.kron(walk.transitions, orders, format="csr")
    rewards = np.tile(np.eye(3)[ordered], (walk.n_states, 1)) + 0.1 * walk.rewards.repeat(6, axis=0)
    shown = np.tile(np.eye(4)[np.where(rings, ordered, 3)], (3, walk.n_states, 1))
    start = np.tile(ordered + rings == 0, walk.n_states) / walk.n_states
    return nm.Model.from_arrays([moves] * 3, rewards, GAMMA, shown, start)


MEMORY = "last(obs[0], where=obs[1] == 1)"
HIDDEN_MEMORY = "last(obs, where=obs < 3)"
LOGGED_MEMORY = "last(dish, where=bell == 'ring')"
BEST = (1 - GAMMA**Kitchen.STEPS) / (1 - GAMMA)


def kitchen_log(rows, seed=0):
    """The same game, played at random, as a table with text labels."""
    import polars as pl

    rng, row = np.random.default_rng(seed), np.arange(rows)
    episode, step = np.divmod(row, Kitchen.STEPS)
    dish, served = rng.integers(0, 3, (2, rows))
    rings = (rng.random(rows) < 0.25) | (step == 0)
    ordered = dish[np.maximum.accumulate(row * rings)]
    menu = pl.Series(["soup", "stew", "pie"])
    return pl.DataFrame(
        {
            "episode": episode,
            "step": step,
            "dish": menu[dish],
            "bell": pl.Series(["quiet", "ring"])[rings.astype(int)],
            "weather": rng.integers(0, 4, rows),
            "action": menu[served],
            "reward": (served == ordered) * 1.0,
            "terminated": step == Kitchen.STEPS - 1,
        }
    )
