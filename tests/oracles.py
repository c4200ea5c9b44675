"""Slow, plain versions of what the package computes, on dense arrays."""

import numpy as np


def random_tables(seed, states=5, actions=3, observations=3):
    """Transitions, rewards, observation chances and a start, with some zeros in each."""
    rng = np.random.default_rng(seed)

    def rows(*shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.7)
        weights[..., 0] += weights.sum(axis=-1) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    return (
        rows(actions, states, states),
        rng.normal(size=(states, actions)),
        rows(actions, states, observations),
        rows(states),
    )


def optimal_q(transitions, rewards, gamma, mask=None):
    q = np.zeros_like(rewards)
    for _ in range(3000):
        best = (q if mask is None else np.where(mask, q, -np.inf)).max(axis=1)
        q = rewards + gamma * (transitions @ best).T
    return q


def controller_value(transitions, rewards, shown, start, gamma, actions, successors):
    """The value from node 0 of a controller: an action for each node, a node for each sighting."""
    states, nodes = len(start), len(actions)
    chain = np.zeros((nodes, states, nodes, states))
    for node, action in enumerate(actions):
        for observation, reached in enumerate(successors[node]):
            chain[node, :, reached] += transitions[action] * shown[action, :, observation]
    size = nodes * states
    system = np.eye(size) - gamma * chain.reshape(size, size)
    return start @ np.linalg.solve(system, rewards[:, actions].T.ravel())[:states]


def simulate(transitions, rewards, shown, start, gamma, agent, episodes, horizon):
    """The mean discounted return of `agent` through its public methods, and its standard error."""
    rng, returns = np.random.default_rng(0), np.zeros(episodes)

    def pick(chances):
        return min(int(chances.cumsum().searchsorted(rng.random())), len(chances) - 1)

    for episode in range(episodes):
        state, action = pick(start), agent.reset(None)
        for time in range(horizon):
            reward = rewards[state, action]
            returns[episode] += gamma**time * reward
            state = pick(transitions[action, state])
            action = agent.step(pick(shown[action, state]), reward)
    return returns.mean(), returns.std() / np.sqrt(episodes)


def planted_tables(seed, gamma=0.9, states=12, classes=4, actions=3):
    """A random MDP whose Q* depends on `labels` alone, though its dynamics do not."""
    rng = np.random.default_rng(seed)
    transitions = random_tables(seed, states, actions)[0]
    labels = rng.permutation(states) % classes
    q = rng.normal(size=(classes, actions))[labels]
    return transitions, q - gamma * (transitions @ q.max(axis=1)).T, labels
