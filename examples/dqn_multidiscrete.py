"""Stable-Baselines3's DQN, unmodified, on a MultiDiscrete action that it would otherwise refuse.

pip install stable-baselines3
python examples/dqn_multidiscrete.py
"""

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

import nonmarkov as nm

SETTINGS = np.array([5, 3, 4, 3])
JOBS, JOBS_PER_EPISODE = 4, 10


class Dials(gymnasium.Env):
    """Each job needs its own setting of four dials. It pays the share right, with noise."""

    def __init__(self):
        self.observation_space = gymnasium.spaces.Discrete(JOBS)
        self.action_space = gymnasium.spaces.MultiDiscrete(SETTINGS)
        self.needs = np.random.default_rng(0).integers(SETTINGS, size=(JOBS, len(SETTINGS)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.job = int(self.np_random.integers(JOBS))
        return self.job, {}

    def step(self, action):
        reward = np.mean(action == self.needs[self.job]) + self.np_random.normal(scale=0.1)
        self.job = int(self.np_random.integers(JOBS))
        return self.job, reward, False, False, {}


def mean_return(env, model, episodes=100):
    total = 0.0
    for episode in range(episodes):
        observation, truncated = env.reset(seed=episode)[0], False
        while not truncated:
            digit = model.predict(observation, deterministic=True)[0]
            observation, reward, _, truncated, _ = env.step(digit)
            total += reward
    return total / episodes


def main():
    torch.set_num_threads(1)
    env = nm.wrappers.SequentialActions(Dials(), gamma=0.5, max_episode_steps=JOBS_PER_EPISODE)
    model = DQN(
        "MlpPolicy",
        env,
        gamma=env.gamma,
        learning_rate=1e-3,
        batch_size=128,
        train_freq=8,
        target_update_interval=250,
        exploration_fraction=0.5,
        seed=0,
    )
    model.learn(40_000)
    print(f"{env.code.size} actions in {env.digits} digits")
    print(f"Return {mean_return(env, model):.2f}; the optimum is {JOBS_PER_EPISODE}")


if __name__ == "__main__":
    main()
