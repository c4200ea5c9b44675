"""Agents saved by past releases, each beside a record of what it then did.

`python tests/saved_agents.py` adds the kinds that have no file yet. It never rewrites one: the
point of a file is that an older release wrote it.
"""

import json
from pathlib import Path

import gymnasium
import numpy as np
import polars
from gymnasium import spaces

import nonmarkov as nm
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.processes.spaces import Finite

FOLDER = Path(__file__).parent / "agents" / "fixtures"


def last_two(history):
    return tuple(history.observations[-2:])


def nothing_before(observation):
    return None, observation


def shift(memory, action, observation, reward):
    return memory[1], observation


FUNCTIONS = {"function": last_two, "machine": nm.states.Machine(nothing_before, shift)}


class Dials(gymnasium.Env):
    """Pays for setting two dials, and a switch, to match what it shows."""

    observation_space = spaces.Dict(
        {"heart rate": spaces.Box(0, 1, ()), "ward": spaces.Discrete(3, start=1)}
    )
    action_space = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(2, start=5)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ward = int(self.np_random.integers(1, 4))
        rate = np.array(self.np_random.random(), np.float32)
        return {"heart rate": rate, "ward": self.ward}, {}

    def step(self, action):
        reward = (action[1] == 5 + self.ward % 2) - ((action[0] - self.ward / 4) ** 2).sum()
        return self.reset()[0], float(reward), False, False, {}


def learned(source, state=None, steps=3000, **settings):
    return lambda: nm.learn(source, state, steps=steps, **settings).agent


def aggregated(binary):
    model = nm.problems.random_mdp(states=12, actions=4, gamma=0.8)
    return nm.aggregate(model, 0.1, binary=binary).agent


def from_log():
    rng = np.random.default_rng(0)
    ward, dose = rng.choice(["east", "west"], 2000), rng.choice([0, 10, 250], 2000)
    columns = {
        "episode": np.arange(2000) // 4,
        "ward": ward,
        "clock": rng.integers(3, 6, 2000),
        "heart rate": rng.normal(70, 9, 2000),
        "action": dose,
        "reward": (dose == np.where(ward == "east", 10, 250)) * 1.0,
    }
    state = 'ward, obs["clock"], bins(obs["heart rate"], [70]), action == 10'
    return nm.learn(polars.DataFrame(columns), state).agent


def survive(memory, switches, rng):
    """The more switches are on, the likelier the episode is to go on."""
    return 0, 1.0, rng.random() > 0.9 / (1 + np.exp(6 - 1.5 * switches.sum()))


def with_endings():
    switches = nm.Simulator.factors(*[2] * 10)
    game = nm.Simulator(survive, observations=1, actions=switches, gamma=0.9)
    return nm.learn(game, steps=20_000, mode="shared").agent


KINDS = {
    "observation": learned("tiger"),
    "observation_tuple": learned("Blackjack-v1", "obs"),
    "table": learned("non-markov-reward"),
    "automaton": learned("keys"),
    "automaton_of_pomdp": lambda: nm.solve("tiger", steps=20_000).agent,
    "spec_window": learned("tiger", "window(2, obs, action)"),
    "spec_names": learned("t-maze:3", 'obs, first(obs), count(obs == "junction") % 2, reward'),
    "spec_bins": learned("CartPole-v1", "bins(obs[2], 6), bins(obs[3], [-0.5, 0, 0.5])"),
    "spec_stack": learned("tiger", "stack(obs, 3, pop=action != 0), lag(obs, 20)"),
    "spec_automaton": learned("tiger", "automaton(obs, [[1, 2], [1, 0], [0, 2]]), action"),
    "spec_stores": learned("tiger", "min(tally(obs, obs), 2), recall(action, obs, obs)"),
    "function": learned("tiger", FUNCTIONS["function"]),
    "machine": learned("tiger", FUNCTIONS["machine"]),
    "digits_exact": learned("ordering:products=3", steps=300, mode="exact"),
    "digits_shared": learned("ordering:products=6", steps=1500, mode="shared"),
    "digits_shared_wide": learned("pricing:prices=1000", steps=1500, mode="shared"),
    "continuous_exact": learned(Dials(), "ward", steps=100, mode="exact", precision=0.3),
    "continuous_shared": learned(Dials(), 'ward, bins(obs["heart rate"], 2)', mode="shared"),
    "aggregated": lambda: aggregated(binary=False),
    "aggregated_binary": lambda: aggregated(binary=True),
    "aggregated_pomdp": lambda: nm.aggregate("tiger", 0.1).agent,
    "log": from_log,
    "log_with_fallback": from_log,
    "digits_shared_gated": with_endings,
    "sequentialized": lambda: nm.learn(nm.sequentialize("tiger"), steps=3000).agent,
}


def opened(kind):
    return nm.Agent.load(FOLDER / f"{kind}.npz", FUNCTIONS.get(kind))


def random_numbers(space, rng):
    """A value of the space, flattened."""
    return [
        int(rng.integers(field.count))
        if isinstance(field, Finite)
        else round(rng.uniform(*np.nan_to_num([field.low, field.high], posinf=1, neginf=-1)), 3)
        for field in space.fields
    ]


def replay(agent, steps):
    """The flattened action after each [observation, reward]. No reward opens an episode."""
    interface, actions = agent.state.interface, []
    for numbers, reward in steps:
        seen = None if numbers is None else interface.observations.assemble(iter(numbers))
        action = agent.reset(seen) if reward is None else agent.step(seen, reward)
        actions.append(interface.actions.flatten(action))
    return actions


def values(agent, actions):
    """In each of the first states: the table's row, or the values of these actions."""
    states = range(min(agent.states, 6))
    if not isinstance(agent, DigitAgent):
        return agent.q[states].tolist()
    taken = [agent.code.actions.assemble(iter(numbers)) for numbers in actions[:4]]
    return [[agent.value_of(state, action) for action in taken] for state in states]


def record(agent):
    interface, rng, steps = agent.state.interface, np.random.default_rng(0), []
    for step in range(40):
        opens = step % 10 == 0
        numbers = random_numbers(interface.observations, rng)
        is_seen = interface.observes_start or not opens
        steps.append([numbers if is_seen else None, None if opens else 0.0])
    actions = replay(agent, steps)
    names = [agent.state.name(state) for state in range(min(agent.states, 6))]
    return {"steps": steps, "actions": actions, "values": values(agent, actions), "names": names}


if __name__ == "__main__":
    for kind, make in KINDS.items():
        if not (FOLDER / f"{kind}.npz").exists():
            agent = make()
            (FOLDER / f"{kind}.json").write_text(json.dumps(record(agent)) + "\n")
            agent.save(FOLDER / f"{kind}.npz")
            print(kind, agent)
