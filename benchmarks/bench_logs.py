"""`check`, `learn` and `solve` from logs, against processes whose truth is known."""

import json
import resource
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import gymnasium
import icu_sepsis  # noqa: F401  (registers the environment)
import numpy as np
import polars as pl
import popgym

import nonmarkov as nm
from benchmarks.measuring import corpus, cpu_seconds, print_table, require
from nonmarkov.experience.checking import verdict_on
from nonmarkov.offline.episodes import Episodes
from nonmarkov.progress import Deadline
from tests import logged_tasks as tasks

LOGS = 100
POLICIES = {"random": tasks.at_random, "habit": tasks.by_habit, "memory": tasks.by_memory}
EXPERT = "Markov, noisy, logged by an expert"
WORLDS = {
    EXPERT: lambda seed: tasks.markov_world(seed, noise=8.0),
    "Markov": tasks.markov_world,
    "Uniform, not Markov": tasks.uniform_world,
    "Hidden states": tasks.hidden_world,
    "Hidden, cut at 30, gamma 0.99": lambda seed: tasks.hidden_world(seed, gamma=0.99, length=30),
    "Hidden, ending, gamma 1": lambda seed: tasks.hidden_world(seed, gamma=1.0, ending=0.1),
    "A hidden load that actions build up": tasks.tiring_world,
}
REAL = {
    "human_reversal_3arm.csv": "--reward outcome --ignore correct --ignore block",
    "rat_psytrack.csv": "--reward correct --ignore answer",
}


def is_rejected(log):
    """The test that `check` runs, without the agents that it goes on to value."""
    state = nm.states.parse("obs").bind(log.interface)
    verdict, _ = verdict_on(Episodes.of(log).batch, state, log.gamma, 0.05, None, Deadline(None))
    return verdict.status == "not_uniform"


def rejections(logs=LOGS):
    for name, gap in (("Uniform, not Markov", 0.0), ("Not uniform", 2.0)):
        worlds = list(enumerate(tasks.uniform_world(seed, gap=gap) for seed in range(logs)))
        counts = [
            sum(is_rejected(world.log(policy, seed=seed)) for seed, world in worlds)
            for policy in (tasks.at_random, tasks.by_habit)
        ]
        require(min(counts) >= 0.9 * logs if gap else max(counts) <= 0.08 * logs, counts)
        yield name, *counts


def coverage(each=15, first=0):
    """The logging policies take turns. The behaviour's truth is from a far longer log."""
    totals = np.zeros(4, int)
    for name, make in WORLDS.items():
        covered, better, falsely, widths = 0, 0, 0, []
        for seed in range(first, first + each):
            world, policy = make(seed), list(POLICIES.values())[seed % len(POLICIES)]
            policy = tasks.nearly_best(world) if name == EXPERT else policy
            result = nm.solve(world.log(policy, seed=seed))
            truth = world.truth(result.agent, 10_000)
            covered += result.interval[0] <= truth <= result.interval[1]
            widths.append(result.interval[1] - result.interval[0])
            if result.comparison == "better":
                better += 1
                falsely += truth < world.logged_value(policy, 100_000)
        totals += (each, covered, better, falsely)
        yield name, each, covered, better, falsely, float(np.median(widths))
    yield "All", *totals, ""
    require(totals[1] >= 0.9 * totals[0] and totals[3] <= 0.05 * totals[0], totals)


def sepsis(logs, steps):
    env = gymnasium.make("Sepsis/ICU-Sepsis-v2")
    model, rejected, covered, widths = nm.load(env, gamma=1), 0, 0, []
    for seed in range(logs):
        table = nm.record(model, env.unwrapped.expert_policy, steps=steps, seed=seed)
        result = nm.solve(nm.load(table, gamma=1))
        truth = nm.evaluate(model, result.agent).value
        rejected += result.verdict.status == "not_uniform"
        covered += result.interval[0] <= truth <= result.interval[1]
        widths.append(result.interval[1] - result.interval[0])
    return steps, logs, rejected, covered, float(np.median(widths))


def repeat_previous(folder):
    process = nm.load(popgym.envs.RepeatPreviousHard(), tables=False)
    nm.record(process, steps=100_000, path=folder / "repeat.csv")
    seconds, result = cpu_seconds(lambda: nm.solve(folder / "repeat.csv"), repeats=1)
    score = nm.evaluate(process, result.agent, episodes=100).episode_return
    require(score >= 0.95, f"RepeatPreviousHard scored {score}")
    return "RepeatPreviousHard", seconds, str(result.agent.state), score


def _command(*words):
    """CPU seconds, the peak gigabytes of any command so far, and the output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "nonmarkov", *map(str, words)], capture_output=True, text=True
    )
    require(not done.returncode, done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), after.ru_maxrss / 2**20, done.stdout


def real_logs(folder):
    for name, options in REAL.items():
        words = ["solve", folder / "logs" / name, "--action", "choice", "--step", "trial"]
        words.append("--json")
        seconds, _, text = min(_command(*words, *options.split()) for _ in range(2))
        feature = json.loads(text)["verdict"]["feature"]
        state = str(json.loads(text)["agent"])
        require("reversal" not in name or ("action" in state and "reward" in state), state)
        yield name, seconds, feature, json.loads(text)["states"]


def large_log(folder, rows, is_wide):
    rng, path = np.random.default_rng(0), folder / f"{rows}.parquet"
    seen, done = rng.integers(0, 20, rows), rng.integers(0, 4, rows)
    paid = (done == np.roll(seen, 2) % 4) + rng.normal(size=rows)
    table = {"episode": np.arange(rows) // 100, "obs": seen, "action": done, "reward": paid}
    if is_wide:
        table["stage"], table["episode"] = table.pop("obs"), np.arange(rows) // (rows // 2)
        table["site"] = pl.Series(list("abcde")).gather(rng.integers(0, 5, rows))
        table |= {"level": rng.normal(size=rows), "flag": rng.integers(0, 2, rows)}
    pl.DataFrame(table).write_parquet(path)
    seconds, gigabytes, text = _command("check", path)
    require(("lag(obs['stage'], 2)" if is_wide else "lag(obs, 2)") in text, text)
    shape = "4 columns, 2 episodes" if is_wide else "1 column, episodes of 100"
    return f"{rows:,}", shape, seconds, gigabytes


def accuracy():
    print_table(
        f"Of {LOGS} logs: rejected, by logging policy", ["State", "random", "habit"], rejections()
    )
    header = ["Process", "Logs", "Covered", "Called better", "Falsely", "Median width"]
    print_table("Values of what solve returns", header, coverage())


def named_logs():
    header = ["Steps", "Logs", "Rejected", "Covered", "Median width"]
    print_table("ICU-Sepsis, expert policy", header, [sepsis(10, 20_000)])
    with tempfile.TemporaryDirectory() as name:
        header = ["Log", "CPU s", "State", "Live score"]
        print_table("From 100,000 random steps", header, [repeat_previous(Path(name))])
    if folder := corpus():
        print_table("Real logs", ["Log", "CPU s", "The row lacks", "States"], real_logs(folder))


def scale():
    with tempfile.TemporaryDirectory() as name:
        cases = product((10**6, 10**7), (False, True))
        rows = (large_log(Path(name), *case) for case in cases)
        print_table("check on Parquet", ["Rows", "Log", "CPU s", "Peak GB so far"], rows)


def run():
    accuracy()
    named_logs()
    scale()
