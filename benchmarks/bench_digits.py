"""Learning in digits: switches, the built-in problems against flat tables, and a step's cost."""

import functools
import itertools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import gymnasium
import numpy as np

import nonmarkov as nm
from benchmarks.measuring import cpu_seconds, print_table, require
from nonmarkov.agents.evaluation import evaluate_agent
from nonmarkov.problems.ordering import ordering_gap
from nonmarkov.problems.pricing import pricing_gap
from nonmarkov.problems.sysadmin import sysadmin_gap

GOAL = 0.95
SEEDS = 3


class Switches(gymnasium.Env):
    """Weights are normal and differ by state. A chain has products of neighbours and no more.

    The noise is `noise` times the spread of the reward over random actions.
    """

    def __init__(self, count, is_chain, states, noise):
        rng = np.random.default_rng(count)
        self.action_space = gymnasium.spaces.MultiBinary(count)
        self.observation_space = gymnasium.spaces.Discrete(states)
        self.order = rng.permutation(count) if is_chain else None
        self.weights = rng.normal(size=(states, count - is_chain))
        self.noise = noise * np.sqrt((self.weights**2).sum(axis=1).mean())

    def worth(self, state, action):
        signs = 2.0 * action - 1
        if self.order is not None:
            signs = signs[self.order[1:]] * signs[self.order[:-1]]
        return self.weights[state] @ signs

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.random() * len(self.weights))
        return self.state, {}

    def step(self, action):
        reward = self.worth(self.state, action) + self.noise * self.np_random.normal()
        return self.reset()[0], reward, False, False, {}


class Endings(Switches):
    """Pays 1 a step and noise. The switches set the chance of going on, from 0.5 to 0.99."""

    def chance(self, state, action):
        return 0.745 + 0.245 * np.mean(np.sign(self.weights[state]) * (2.0 * action - 1))

    def step(self, action):
        ends = self.np_random.random() > self.chance(self.state, action)
        return self.reset()[0], 1 + self.np_random.normal(), ends, False, {}


def _endings(count, states, steps):
    env = Endings(count, False, states, 0)
    result = nm.learn(env, steps=steps, gamma=0.99)
    actions = [result.agent.reset(state) for state in range(states)]
    chance = np.mean([env.chance(*pair) for pair in enumerate(actions)])
    random, earned, optimal = (1 / (1 - 0.99 * own) for own in (0.745, chance, 0.99))
    share = (earned - random) / (optimal - random)
    require(share >= GOAL, f"endings reached {share:.3f} of the gap")
    promised = np.mean([result.q_of(*pair) for pair in enumerate(actions)])
    return count, states, f"{steps:,}", share, promised / earned


def _switches(count, is_chain, states, noise, steps):
    env = Switches(count, is_chain, states, noise)
    nm.learn(env, steps=100)
    seconds, result = cpu_seconds(lambda: nm.learn(env, steps=steps), repeats=1)
    earned = sum(env.worth(state, result.agent.reset(state)) for state in range(states))
    share = earned / np.abs(env.weights).sum()
    name = f"{count}, {'a shuffled chain' if is_chain else 'additive'}"
    require(share >= GOAL, f"{name} reached {share:.3f} of the gap")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return name, states, noise, f"{steps:,}", share, seconds, megabytes


@functools.cache
def _discounted(process, gamma):
    """Kept, since each new simulator compiles its step again."""
    return nm.load(process, gamma=gamma)


def _mean_share(process, gap, episodes, steps, settings):
    """Over the seeds, with the seconds that one run took. A hopeless start is not followed up."""
    shares, seconds, settings = [], 0.0, dict(settings)
    taught = _discounted(process, settings.pop("gamma")) if "gamma" in settings else process
    while len(shares) < SEEDS and (not shares or np.mean(shares) > GOAL - 0.05):
        began = time.process_time()
        agent = nm.learn(taught, steps=steps, seed=len(shares), **settings).agent
        seconds += time.process_time() - began
        earned = evaluate_agent(process, agent, episodes, steps=10**9)
        require(gap.share(3 * earned.interval[0] - 2 * earned.value) < 1, "above the optimum")
        shares.append(gap.share(earned.value))
    return np.mean(shares), seconds / len(shares)


def _first_to_goal(process, gap, episodes, candidates, least, most, held=1):
    """Doubles the steps until a candidate reaches the goal at `held` budgets in a row."""
    best, streak = -np.inf, []
    for steps in (least << doublings for doublings in range((most // least).bit_length())):
        for settings in candidates:
            share, seconds = _mean_share(process, gap, episodes, steps, settings)
            best = max(best, share)
            if share >= GOAL:
                break
        streak = [*streak, (steps, seconds, settings)] if share >= GOAL else []
        if len(streak) == held:
            return streak[0]
    return steps, best, None


def _flat_candidates(process, gap):
    """The exact mode makes a flat table's updates, and is faster. So it stands in for it."""
    myopic = [0.0] * (process.name == "ordering")  # there, actions do not steer the state
    for gamma, (exploration, optimism) in itertools.product(
        [*myopic, process.gamma], [(0.5, 0), ((1, 0.1), 0), (0.05, 1), (0.01, 1.3)]
    ):
        yield {
            "mode": "exact",
            "gamma": gamma,
            "exploration": exploration,
            "initial": round(optimism * gap.optimal * (1 - process.gamma) / (1 - gamma), 1),
            "step_size": nm.StepSize(rate=1.0 if gamma == 0 else 0.3),
        }


def _against_flat(source, gap_of, episodes, least, most):
    process = nm.load(source)
    gap = gap_of(process)
    for mode in ("shared", "exact"):
        nm.learn(process, steps=100, mode=mode)
    # Ours must stay at the goal, so that luck does not count. For the flat table, once is enough.
    steps, seconds, found = _first_to_goal(process, gap, episodes, [{}], least, most, held=2)
    require(found is not None, f"{source} stopped at {seconds:.3f} of the gap")
    candidates = list(_flat_candidates(process, gap))
    flat = _first_to_goal(process, gap, episodes, candidates, 4 * steps, most)
    require(flat[2] is None or flat[0] > 4 * steps, f"a flat table keeps up on {source}")
    ours = source, f"{process.actions.size:,}", f"{steps:,}", seconds
    if flat[2] is None:
        return *ours, f"> {flat[0]:,}", "", f"> {flat[0] / steps:.0f}x", f"reached {flat[1]:.2f}"
    tuning = ", ".join(f"{key}={flat[2][key]}" for key in ("gamma", "exploration", "initial"))
    return *ours, f"{flat[0]:,}", flat[1], f"{flat[0] / steps:.1f}x", tuning


def _step_cost(power):
    model = nm.problems.random_mdp(5, 2**power, 2, gamma=0.5)

    # The difference of two budgets leaves out the work before and after the steps.
    def cost(mode, steps):
        short, long = (
            cpu_seconds(lambda own=own: nm.learn(model, steps=own, mode=mode), repeats=2)
            for own in (steps, 2 * steps)
        )
        return (long[0] - short[0]) / steps * 1e6, long[1].agent

    (flat, _), (exact, agent) = cost("flat", 2**28 >> power), cost("exact", 2_000_000)
    require(nm.evaluate(model, agent).value > 0.97 * nm.plan(model).lower, "exact missed the plan")
    return f"2^{power}", flat, exact, f"{flat / exact:.0f}x"


def _unrelated(count, noise, steps):
    rewards = np.random.default_rng(0).normal(size=count)

    class Lottery(gymnasium.Env):
        action_space = gymnasium.spaces.Discrete(count)
        observation_space = gymnasium.spaces.Discrete(1)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 0, rewards[action] + noise * self.np_random.normal(), True, False, {}

    def share(mode):
        agents = (nm.learn(Lottery(), steps=steps, seed=s, mode=mode).agent for s in range(5))
        earned = np.mean([rewards[agent.reset(0)] for agent in agents])
        return (earned - rewards.mean()) / (rewards.max() - rewards.mean())

    auto, flat = share("auto"), share("flat")
    require(auto > flat - 0.15, f"auto reached {auto:.2f} where flat reached {flat:.2f}")
    return f"{count:,}", noise, f"{steps:,}", auto, flat


def switches():
    cases = [
        (20, False, 1, 1, 50_000),
        (20, False, 5, 3, 50_000),
        (64, False, 5, 1, 200_000),
        (64, True, 1, 1, 200_000),
        (64, True, 5, 3, 200_000),
    ]
    # A fresh process for each, so that its peak memory is its own.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        print_table(
            "Switches in a Gymnasium environment, with default settings",
            ["Switches", "States", "Noise", "Steps", "Share of the gap", "CPU seconds", "Peak MB"],
            (pool.submit(_switches, *case).result() for case in cases),
        )
    print_table(
        "Switches that steer whether the episode ends",
        ["Switches", "States", "Steps", "Share of the gap", "Promised over earned"],
        (_endings(*case) for case in [(20, 1, 50_000), (20, 5, 100_000)]),
    )


def problems():
    cases = [
        ("ordering", ordering_gap, 500, 1000, 256_000),
        ("ordering:products=12", ordering_gap, 300, 2000, 1_024_000),
        ("pricing", pricing_gap, 20_000, 4000, 512_000),
        ("sysadmin", sysadmin_gap, 50, 1000, 128_000),
    ]
    print_table(
        f"Steps and CPU seconds to {GOAL:.0%} of the gap, in the mean of {SEEDS} seeds",
        ["Problem", "Actions", "Steps", "Seconds", "Flat steps", "Seconds", "Ratio", "Best flat"],
        (_against_flat(*case) for case in cases),
    )


def costs():
    print_table(
        "A step of Q-learning on 5 states, in µs",
        ["Actions", "Flat", "Exact", "Ratio"],
        map(_step_cost, (10, 14)),
    )
    print_table(
        "Unrelated rewards: the share of the gap, in the mean of 5 seeds",
        ["Actions", "Noise", "Steps", "Auto", "Flat"],
        (_unrelated(*case) for case in [(2**14, 0.3, 20_000), (2**10, 3, 50_000)]),
    )


def run():
    switches()
    problems()
    costs()
