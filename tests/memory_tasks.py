"""Small Gymnasium environments that need memory of different kinds. `best` is the top return."""

import dataclasses
from functools import reduce

import gymnasium
import numpy as np
from gymnasium import spaces

import nonmarkov as nm


class Task(gymnasium.Env):
    """`script` is a generator. It yields (observation, reward), and is sent the action."""

    best = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._script = self.script()
        self._last = next(self._script)[0]
        return self._last, {}

    def step(self, action):
        try:
            self._last, reward = self._script.send(action)
        except StopIteration as end:
            return self._last, end.value, True, False, {}
        return self._last, reward, False, False, {}

    def roll(self, sides):
        return int(self.np_random.random() * sides)


class Quiz(Task):
    """Shows random symbols, and pays for `answer(symbols so far)`; at the end if `delayed`."""

    def __init__(self, answer, symbols=3, actions=3, length=30, delayed=False, noise=0.0):
        self.observation_space = spaces.Discrete(symbols)
        self.action_space = spaces.Discrete(actions)
        self.answer, self.length, self.delayed, self.noise = answer, length, delayed, noise

    def script(self):
        seen, owed = [], 0.0
        for _ in range(self.length):
            seen.append(self.roll(self.observation_space.n))
            paid, owed = (0.0, owed) if self.delayed else (owed, 0.0)
            action = yield seen[-1], paid
            luck = self.noise and self.noise * self.np_random.normal()
            owed += ((action == self.answer(seen)) + luck) / self.length
        return owed


def echo(lag, symbols=3, **settings):
    return Quiz(lambda seen: seen[-1 - lag] if len(seen) > lag else 0, symbols, symbols, **settings)


def parity():
    return Quiz(lambda seen: seen.count(2) % 2, 4, 2)


def exclusive_or(one=2, other=5):
    def answer(seen):
        padded = [0] * other + seen
        return padded[-1 - one] ^ padded[-1 - other]

    return Quiz(answer, 2, 2, length=60)


class Cluttered(Task):
    """Name the colour that was shown when the bell last rang. The other fields are noise."""

    observation_space = spaces.Dict(
        bell=spaces.Discrete(2),
        colour=spaces.Discrete(3, start=-1),
        dice=spaces.MultiDiscrete([6, 6]),
        wind=spaces.Box(0, 1, (1,)),
    )
    action_space = spaces.Discrete(3, start=-1)

    def script(self):
        reward, wanted = 0.0, None
        for step in range(25):
            bell, colour = int(step == 0 or self.roll(5) == 0), self.roll(3) - 1
            wanted = colour if bell else wanted
            dice, wind = np.array([self.roll(6), self.roll(6)]), self.np_random.random(1, "f")
            action = yield {"bell": bell, "colour": colour, "dice": dice, "wind": wind}, reward
            reward = (action == wanted) / 25
        return reward


class Warehouse(Task):
    """Parcels arrive and are called for in any order. Name the newest, or the oldest."""

    observation_space = spaces.MultiDiscrete([3, 5])
    action_space = spaces.Discrete(5)

    def __init__(self, newest):
        self.place = -1 if newest else 0

    def script(self):
        held, reward, calls = [], 0.0, 0
        while calls < 12:
            order, parcel = self.roll(3 if held else 2), self.roll(5)
            action = yield np.array([order, parcel]), reward
            reward = 0.0
            if order == 1:
                held.append(parcel)
            elif order == 2:
                reward, calls = (action == held.pop(self.place)) / 12, calls + 1
        return reward


class Safe(Task):
    """The first action must match a sign. Whether it did is paid after a long wait."""

    observation_space = spaces.Discrete(6)
    action_space = spaces.Discrete(3)

    def __init__(self, wait=60):
        self.wait = wait

    def script(self):
        sign = self.roll(3)
        is_right = (yield sign, 0.0) == sign
        for _ in range(self.wait):
            yield 3 + self.roll(3), 0.0
        return float(is_right)


class TMaze(Task):
    """Bakker's maze: actions north, south, east and west; two signs, corridor and junction."""

    observation_space = action_space = spaces.Discrete(4)
    best = 4.0

    def __init__(self, length):
        self.length = length

    def script(self):
        side, place, reward = self.roll(2), 0, 0.0
        while True:
            action = yield side if place == 0 else 2 + (place == self.length), reward
            if place == self.length and action < 2:
                return 4.0 if action == side else -0.1
            moved = min(max(place + (action == 2) - (action == 3), 0), self.length)
            place, reward = moved, -0.1 * (moved == place)


def t_maze(length):
    return gymnasium.wrappers.TimeLimit(TMaze(length), 3 * length)


class RewardMachine(Task):
    """A random machine reads the labels, and pays on some of its edges.

    An action asks for a label, and with the chance `slip` gets a random one.
    """

    def __init__(self, seed, nodes=8, labels=4, slip=0.1, paying=0.2, length=40):
        self.observation_space = self.action_space = spaces.Discrete(labels)
        rng, self.slip, self.length = np.random.default_rng(seed), slip, length
        self.moves = rng.integers(nodes, size=(nodes, labels))
        self.moves[np.arange(nodes - 1), rng.integers(labels, size=nodes - 1)] = range(1, nodes)
        self.pays = 1.0 * (rng.random((nodes, labels)) < paying)
        self.pays[-1, 0] = 1.0
        values = np.zeros(nodes)
        for _ in range(length):
            q = self.pays + values[self.moves]
            values = (1 - slip) * q.max(axis=1) + slip * q.mean(axis=1)
        self.best = values[0]

    def script(self):
        node, label, reward = 0, 0, 0.0
        for _ in range(self.length):
            label = yield label, reward
            if self.np_random.random() < self.slip:
                label = self.roll(self.action_space.n)
            node, reward = self.moves[node, label], self.pays[node, label]
        return reward


class Errands(Task):
    """Visit some cells of a grid in order. Only the last one pays, and ends the episode."""

    action_space = spaces.Discrete(4)

    def __init__(self, stops=(4, 20, 12, 24), side=5):
        self.observation_space, self.stops, self.side = spaces.Discrete(side**2), stops, side

    def script(self):
        row = column = 0
        for stop in self.stops:
            while row * self.side + column != stop:
                action = yield row * self.side + column, 0.0
                row = min(max(row + (action == 0) - (action == 1), 0), self.side - 1)
                column = min(max(column + (action == 2) - (action == 3), 0), self.side - 1)
        return 1.0


def errands(*stops):
    return gymnasium.wrappers.TimeLimit(Errands(stops), 200)


def without_velocities():
    space = spaces.Box(-np.inf, np.inf, (2,))
    env = gymnasium.make("CartPole-v1", disable_env_checker=True)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[::2], space)


def first_example(shift=0.0, gamma=0.9):
    """The first paper's example 1, without its tables. `shift` is added to one reward."""
    pays = (gamma / 2 / (1 + gamma) + shift, (1 + gamma / 2) / (1 + gamma), 0.0, 1.0)

    def step(memory, action, rng):
        left = int(memory[0])
        heads = rng.random() < 0.5
        memory[0] = (1 + heads, 3 * heads, 1, 0)[left]
        return memory[0], pays[left], False

    def reset(memory, rng):
        memory[0] = rng.integers(0, 4)
        return memory[0]

    state = nm.states.Table([0, 1, 0, 1])
    return nm.Simulator(
        step, observations=4, actions=1, gamma=gamma, memory=[0], reset=reset, default_state=state
    )


def second_example(shift=0.0):
    """Its example 2. `shift` is paid too whenever the key before was y."""
    keys = nm.problems.keys()
    original = keys.step

    def step(memory, action, rng):
        seen, reward, ended = original(memory, action, rng)
        reward += shift * memory[-1]
        memory[-1] = action
        return seen, reward, ended

    return dataclasses.replace(keys, step=step, memory=(*keys.memory, 0.0))


class Switches(Task):
    """Set 20 switches to the pattern of the symbol that was shown two steps ago."""

    observation_space, action_space = spaces.Discrete(3), spaces.MultiBinary(20)
    patterns = np.random.default_rng(0).integers(2, size=(3, 20))

    def script(self):
        seen, reward = [0, 0], 0.0
        for _ in range(10):
            seen.append(self.roll(3))
            action = yield seen[-1], reward
            reward = float(np.mean(action == self.patterns[seen[-3]])) / 10
        return reward


class LabelledGrid(Task):
    """A random reward machine reads the labels of a few cells of a grid, and ignores the rest."""

    observation_space, action_space = spaces.Discrete(16), spaces.Discrete(4)

    def __init__(self, seed, nodes=6, length=60):
        machine, self.length = RewardMachine(seed, nodes, labels=3), length
        self.moves = np.repeat(np.arange(nodes)[:, None], 16, axis=1)
        self.pays = np.zeros((nodes, 16))
        self.moves[:, [3, 9, 15]], self.pays[:, [3, 9, 15]] = machine.moves, machine.pays
        row, column = np.divmod(np.arange(16), 4)
        steps = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
        self.reached = np.transpose([4 * y.clip(0, 3) + x.clip(0, 3) for y, x in steps])
        values = np.zeros((nodes, 16))
        for _ in range(length):
            values = (self.pays + values[self.moves, np.arange(16)])[:, self.reached].max(axis=2)
        self.best = values[0, 0]

    def script(self):
        node, cell, reward = 0, 0, 0.0
        for _ in range(self.length):
            cell = self.reached[cell, (yield cell, reward)]
            node, reward = self.moves[node, cell], self.pays[node, cell]
        return reward


def machine_quiz(seed, nodes=8, symbols=3):
    """Name the colour of the node that a random automaton has reached."""
    rng = np.random.default_rng(seed)
    moves, colours = (
        rng.integers(nodes, size=(nodes, symbols)).tolist(),
        rng.integers(2, size=nodes),
    )
    return Quiz(lambda seen: colours[reduce(lambda at, to: moves[at][to], seen, 0)], symbols, 2)


class SignalMachine(Task):
    """Shows random signals. The signal and the action taken on it move a random machine."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self, seed, nodes=8, length=30):
        rng, self.length = np.random.default_rng(seed), length
        self.moves = rng.integers(nodes, size=(nodes, 3, 2))
        self.pays = rng.normal(size=(nodes, 3, 2))
        values = np.zeros(nodes)
        for _ in range(length):
            values = (self.pays + values[self.moves]).max(axis=2).mean(axis=1)
        self.best = values[0]

    def script(self):
        node, reward = 0, 0.0
        for _ in range(self.length):
            signal = self.roll(3)
            edge = node, signal, (yield signal, reward)
            node, reward = self.moves[edge], self.pays[edge]
        return reward


class HurriedMaze(Task):
    """A T-maze that pays only at its end, with few steps to spare: forward, left and right."""

    observation_space, action_space = spaces.MultiDiscrete([3, 2, 4]), spaces.Discrete(3)

    def __init__(self, length):
        self.length = length

    def script(self):
        side = sign = 1 + self.roll(2)
        place = 0
        for _ in range(self.length + 10):
            action = yield np.array([sign, place == self.length, self.roll(4)]), 0.0
            if place == self.length and action:
                return 1.0 if action == side else -1.0
            place, sign = min(place + (action == 0), self.length), 0
        return 0.0


class Rounds(Task):
    """Visit cells of a slippery grid in order, seeing only row and column. The last one pays."""

    observation_space, action_space = spaces.MultiDiscrete([6, 6]), spaces.Discrete(4)
    moves = ((0, 1), (1, 0), (0, -1), (-1, 0))

    def __init__(self, stops=([(1, 4)], [(4, 1), (5, 5)], [(2, 2)], [(1, 4)], [(3, 0)])):
        self.stops = stops

    def script(self):
        cell = (0, 0)
        for stop in self.stops:
            while cell not in stop:
                action = yield np.array(cell), 0.0
                down, right = self.moves[self.roll(4) if self.roll(10) == 0 else action]
                cell = min(max(cell[0] + down, 0), 5), min(max(cell[1] + right, 0), 5)
        return 1.0


def rounds():
    return gymnasium.wrappers.TimeLimit(Rounds(), 100)


class Reversal(Task):
    """Shows some symbols and a pause, all in one field, and then asks for them backwards."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(3)

    def script(self):
        shown, reward = [self.roll(3) for _ in range(3 + self.roll(9))], 0.0
        for symbol in (*shown, 3, 3):
            yield symbol, 0.0
        for symbol in reversed(shown):
            reward = ((yield 4, reward) == symbol) / len(shown)
        return reward


class Arrears(Task):
    """Name the symbol that was shown two steps ago. Each answer is paid for four steps later."""

    observation_space = action_space = spaces.Discrete(3)

    def script(self):
        seen, owed = [0, 0], [0.0] * 5
        for _ in range(24):
            seen.append(self.roll(3))
            owed.append(((yield seen[-1], owed[-5]) == seen[-3]) / 20)
        return owed[-5]


class TwoBells(Task):
    """At the end, name the colour that was shown when both bells last rang."""

    observation_space, action_space = spaces.MultiDiscrete([4, 2, 2]), spaces.Discrete(4)

    def script(self):
        for step in range(12):
            colour, bells = self.roll(4), [step == 0 or self.roll(3) == 0 for _ in range(2)]
            if all(bells):
                wanted = colour
            action = yield np.array([colour, *bells]), 0.0
        return float(action == wanted)
