"""The time that `SequentialActions` adds for each digit, with discrete observations."""

import gymnasium
import numpy as np
from gymnasium import spaces

import nonmarkov as nm
from benchmarks.measuring import cpu_seconds, print_table, require

DIGITS = 30_000
CASES = [
    ("Discrete(6)", spaces.Discrete(6), None),
    ("Discrete(6), masked", spaces.Discrete(6), np.int8([1, 1, 0, 1, 0, 1])),
    ("Discrete(1000)", spaces.Discrete(1000), None),
    ("Discrete(2^20)", spaces.Discrete(2**20), None),
    ("MultiDiscrete([10] * 20)", spaces.MultiDiscrete([10] * 20), None),
    ("MultiBinary(64)", spaces.MultiBinary(64), None),
    ("Box(4)", spaces.Box(-1, 1, (4,)), None),
]


class Idle(gymnasium.Env):
    def __init__(self, actions, mask):
        self.action_space, self.observation_space = actions, spaces.Discrete(500)
        self.info = {} if mask is None else {"action_mask": mask}
        self.sent = []

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        self.sent.append(action)
        return 1, 0.0, False, False, self.info


def seconds_to_play(env, actions):
    def play():
        env.reset()
        env.unwrapped.sent.clear()
        for action in actions:
            env.step(action)

    return cpu_seconds(play)[0]


def row(name, space, mask):
    env = nm.wrappers.SequentialActions(Idle(space, mask), 0.99)
    space.seed(0)
    words = [env.code.encode(space.sample(mask)) for _ in range(DIGITS // env.digits)]
    digits, actions = np.ravel(words).tolist(), list(map(env.code.decode, words))
    added = seconds_to_play(env, digits) - seconds_to_play(Idle(space, mask), actions)
    require(np.array_equal(env.unwrapped.sent, actions), f"{name}: other actions were sent")
    return name, env.digits, 1e6 * added / len(digits)


def run():
    header = ["Actions", "Digits", "Added µs a digit"]
    print_table("SequentialActions, random actions", header, (row(*case) for case in CASES))
