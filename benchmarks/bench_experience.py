"""`solve` and `check` from interaction alone, with default settings.

Every agent is measured again by `evaluate`, on other episodes or exactly. Set NONMARKOV_PPO_PYTHON
to a Python that has sb3-contrib and POPGym for the comparison with RecurrentPPO.
"""

import os
import subprocess
from pathlib import Path

import gymnasium
import popgym

import nonmarkov as nm
from benchmarks.measuring import cpu_seconds, print_table, require
from nonmarkov.processes.gym_spaces import from_gymnasium
from tests import memory_tasks as tasks

MASTERED = ("RepeatPrevious", "RepeatFirst", "CountRecall", "Autoencode")
SOLVED = ["Steps", "CPU s", "States", "State"]
SEEDS = 200
MACHINES = [(4, 4, 0.2), (6, 3, 0.1), (8, 2, 0.2), (8, 3, 0), (8, 4, 0.1), (8, 6, 0)]
"""States, labels, and the share of edges that pay, besides one that always does."""


def _solve(source, seed=0):
    process = nm.load(source, tables=False)
    seconds, result = cpu_seconds(lambda: nm.solve(process, seed=seed), repeats=1)
    require(result.steps <= 10**6, f"{process.name} took {result.steps:,} steps")
    state = str(result.agent.state)
    shown = f"`{state}`" if len(state) < 70 else f"`{state[:66]}` ..."
    return process, result.agent, [f"{result.steps:,}", seconds, result.states, shown]


def _played(process, agent, episodes=200):
    return nm.evaluate(process, agent, episodes, seed=1)


def popgym_names():
    names = sorted(name for name in gymnasium.registry if name.startswith(popgym.__name__))
    for name in names:
        env = gymnasium.make(name, disable_env_checker=True)
        if from_gymnasium(env.observation_space).is_finite:
            yield name


def popgym_row(name):
    process, agent, cost = _solve(name)
    earned = _played(process, agent)
    plain = _played(process, nm.learn(process, steps=100_000).agent)

    require(earned.interval[1] >= plain.interval[0], f"{name} is below its memoryless agent")
    if any(family in name for family in MASTERED):
        require(earned.episode_return >= 0.95, f"{name} is not mastered")
    short = name.removeprefix("popgym-").removesuffix("-v0")
    return [short, earned.episode_return, plain.episode_return, *cost]


def other_tasks():
    yield "Lag 11 of 5 symbols", tasks.echo(11, 5)
    yield "Lag 4, noisy rewards", tasks.echo(4, noise=1)
    yield "Lag 3, paid at the end", tasks.echo(3, delayed=True)
    yield "Parity", tasks.parity()
    yield "Exclusive or of two lags", tasks.exclusive_or()
    yield "Dict with distractors", tasks.Cluttered()
    yield "Stack", tasks.Warehouse(newest=True)
    yield "Queue", tasks.Warehouse(newest=False)
    yield "Reward 60 steps late", tasks.Safe()
    yield "Four errands on a grid", tasks.errands(4, 20, 12, 24)
    yield "Five stages on a slippery grid", tasks.rounds()
    yield "T-maze of length 50", tasks.t_maze(50)
    yield "T-maze of length 50, in 60 steps", tasks.HurriedMaze(50)
    yield "Reward machine: 8 states, random signals", tasks.SignalMachine(10)
    for seed, (nodes, labels, paying) in enumerate(MACHINES, 10):
        name = f"Reward machine: {nodes} states, {labels} labels"
        yield name, tasks.RewardMachine(seed, nodes, labels, paying=paying)
    yield "Reward machine: 8 states, on a grid", tasks.LabelledGrid(10, 8)


def task_row(name, env):
    process, agent, cost = _solve(env)
    earned = _played(process, agent, 2000)
    return [name, earned.episode_return, float(env.unwrapped.best), *cost]


def cart_pole_rows(seeds=3):
    for name, make in (
        ("CartPole-v1", lambda: "CartPole-v1"),
        ("no velocities", tasks.without_velocities),
    ):
        for seed in range(seeds):
            process, agent, cost = _solve(make(), seed)
            yield [name, seed, _played(process, agent).episode_return, *cost[:3]]


def markov_row(name):
    _, agent, cost = _solve(name)
    model = nm.load(name)
    require(str(agent.state) == "obs", f"{name} was given a memory")
    return [name, nm.evaluate(model, agent).value, nm.plan(model).lower, *cost]


def calibration_rows(steps=40_000):
    """Half of the steps go to the test."""
    for name, process in (
        ("Example 1", tasks.first_example()),
        ("Example 2", tasks.second_example()),
        ("FrozenLake 8×8", nm.load("FrozenLake8x8-v1", tables=False)),
        ("Example 1, a reward moved by 0.1", tasks.first_example(0.1)),
        ("Example 2, rewards moved by 0.1", tasks.second_example(0.1)),
    ):
        verdicts = (nm.check(process, steps=steps, seed=seed) for seed in range(SEEDS))
        yield [name, sum(verdict.status == "not_uniform" for verdict in verdicts) / SEEDS]


def ppo_rows():
    process, agent, cost = _solve("popgym-RepeatPreviousEasy-v0")
    yield ["nonmarkov", cost[1], cost[0], _played(process, agent).episode_return]
    if python := os.environ.get("NONMARKOV_PPO_PYTHON"):
        script = Path(__file__).with_name("recurrent_ppo.py")
        printed = subprocess.run([python, script], capture_output=True, check=True, text=True)
        seconds, steps, earned = map(float, printed.stdout.split())
        yield ["RecurrentPPO, tuned", seconds, f"{int(steps):,}", earned]


def run():
    for source in (tasks.parity(), tasks.RewardMachine(0, 3)):  # compiles
        nm.solve(source, steps=100_000)
    header = ["Task", "Return", "Q-learning on `obs`", *SOLVED]
    print_table("POPGym", header, map(popgym_row, popgym_names()))
    rows = (task_row(*task) for task in other_tasks())
    print_table("Other kinds of memory", ["Task", "Return", "Best", *SOLVED], rows)
    print_table("Learned bins", ["Task", "Seed", "Return", *SOLVED[:3]], cart_pole_rows())
    rows = map(markov_row, ["Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1"])
    print_table("Markov, without tables", ["Task", "Exact value", "Optimum", *SOLVED], rows)
    print_table("Share rejected at the 5% level", ["Process", "Rejected"], calibration_rows())
    print_table("RepeatPreviousEasy to 0.95", ["Learner", "CPU s", "Steps", "Return"], ppo_rows())
