"""Processes with hidden tables, logged by plain Python under policies that may use the history."""

import random
from bisect import bisect
from dataclasses import dataclass, replace

import numpy as np

import nonmarkov as nm
from nonmarkov.processes.log import Log


def _step(memory, action, rng):
    hidden, states, actions, noise = int(memory[0]), int(memory[1]), int(memory[2]), memory[3]
    row = 4 + 2 * states + (hidden * actions + action) * (states + 1)
    luck, reached = rng.random(), 0
    while reached < states and memory[row + 1 + reached] <= luck:
        reached += 1
    memory[0] = min(reached, states - 1)
    return memory[4 + int(memory[0])], memory[row] + noise * rng.normal(), reached == states


def _reset(memory, rng):
    states, luck, hidden = int(memory[1]), rng.random(), 0
    while hidden < states - 1 and memory[4 + states + hidden] <= luck:
        hidden += 1
    memory[0] = hidden
    return memory[4 + hidden]


@dataclass(frozen=True)
class World:
    """`moves` is [hidden, action, next]; what a row lacks of 1 is the chance of an end."""

    moves: np.ndarray
    pays: np.ndarray
    shows: np.ndarray
    start: np.ndarray
    gamma: float = 0.9
    length: int = 100
    noise: float = 0.5

    def simulator(self):
        states, actions = self.pays.shape
        rows = np.concatenate([self.pays[..., None], self.moves.cumsum(axis=2) + 1e-12], axis=2)
        memory = [0, states, actions, self.noise, *self.shows, *self.start.cumsum(), *rows.flat]
        return nm.Simulator(
            _step,
            reset=_reset,
            memory=[float(each) for each in memory],
            observations=int(self.shows.max()) + 1,
            actions=actions,
            gamma=self.gamma,
            time_limit=self.length,
        )

    def truth(self, agent, episodes=20_000):
        return nm.evaluate(self.simulator(), agent, episodes=episodes, seed=1).value

    def logged_value(self, policy, steps=200_000):
        log = self.log(policy, steps, seed=-1)
        ages = np.arange(log.n_steps) - np.repeat(log.offsets[:-1], np.diff(log.offsets))
        return log.rewards @ self.gamma**ages / log.n_episodes

    def log(self, policy, steps=20_000, seed=0, flags=True):
        """`policy(seen, done, paid, actions, rng)` gets the episode so far, as lists."""
        rng, (states, actions) = random.Random(seed), self.pays.shape
        moves, pays = (self.moves.cumsum(axis=2) + 1e-12).tolist(), self.pays.tolist()
        shows, start, rows = self.shows.tolist(), self.start.cumsum().tolist(), []
        while len(rows) < steps:
            hidden, seen, done, paid = bisect(start[:-1], rng.random()), [], [], []
            while hidden < states and len(done) < self.length:
                seen.append(shows[hidden])
                done.append(policy(seen, done, paid, actions, rng))
                paid.append(pays[hidden][done[-1]] + rng.gauss(0, self.noise))
                hidden = bisect(moves[hidden][done[-1]], rng.random())
                ends, is_last = hidden == states, hidden == states or len(done) == self.length
                rows.append((seen[-1], done[-1], paid[-1], ends and flags, is_last))
        seen, done, paid, ends, lasts = map(np.array, zip(*rows, strict=True))
        spaces = {"observation_space": max(shows) + 1, "action_space": actions}
        return Log.from_arrays(seen, done, paid, ends, lasts & ~ends, gamma=self.gamma, **spaces)


def hidden_world(seed, states=8, shown=3, actions=2, ending=0.0, **settings):
    """Several hidden states look alike, and differ in what they pay."""
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(states, 0.15), (states, actions))
    moves *= 1 - 2 * ending * rng.random((states, actions, 1))
    pays, start = rng.normal(size=(states, actions)), rng.dirichlet(np.ones(states))
    return World(moves, pays, np.arange(states) % shown, start, **settings)


def markov_world(seed, states=10, actions=3, **settings):
    return hidden_world(seed, states, states, actions, **settings)


def uniform_world(seed, states=9, shown=3, actions=2, gap=0.0, **settings):
    """Q* is uniform within each observation, which is not Markov; unless there is a `gap`."""
    world = hidden_world(seed, states, shown, actions, **settings)
    q = np.random.default_rng([seed, 1]).normal(size=(shown, actions))[world.shows]
    q[:, 0] += gap * (np.arange(states) < states / 2)
    return replace(world, pays=q - world.gamma * world.moves @ q.max(axis=1))


def tiring_world(seed, levels=12, **settings):
    """Action 1 pays now, and adds to a hidden load that fades slowly and costs more than that."""
    load, rng = np.arange(levels), np.random.default_rng(seed)
    rising, falling = 0.6 * (1 - load / (levels - 1)), 0.6 * load / (levels - 1)
    moves = np.zeros((levels, 2, levels))
    moves[:, 0] = np.diag(1 - falling) + np.diag(falling[1:], -1)
    moves[:, 1] = np.diag(1 - rising) + np.diag(rising[:-1], 1)
    pays = np.arange(2) - rng.uniform(2, 4) * (load / levels)[:, None]
    settings = {"gamma": 0.99, "length": 60} | settings
    return World(moves, pays, 0 * load, np.eye(levels)[0], **settings)


def at_random(seen, done, paid, actions, rng):
    return rng.randrange(actions)


def by_habit(seen, done, paid, actions, rng):
    """Mostly repeats an action that paid, and moves on from one that did not."""
    if not done or rng.random() < 0.4:
        return rng.randrange(actions)
    return (done[-1] + (paid[-1] <= 0)) % actions


def by_memory(seen, done, paid, actions, rng):
    """Mostly follows the last three observations."""
    return rng.randrange(actions) if rng.random() < 0.4 else sum(seen[-3:]) % actions


def nearly_best(world, chance=0.1):
    """In a Markov world: an expert who sometimes slips, and is hard to beat."""
    q = world.pays
    for _ in range(200):
        q = world.pays + world.gamma * world.moves @ q.max(axis=1)
    advice = q.argmax(axis=1).tolist()

    def policy(seen, done, paid, actions, rng):
        return rng.randrange(actions) if rng.random() < chance else advice[seen[-1]]

    return policy
