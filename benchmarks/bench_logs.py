"""`check`, `learn` and `solve` from logs, against processes whose truth is known."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import icu_sepsis  # noqa: F401  (registers the environment)
import numpy as np
import polars as pl
import popgym

import nonmarkov as nm
from benchmarks.measuring import corpus, cpu_seconds, print_table, require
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
}
REAL = {
    "human_reversal_3arm.csv": "--reward outcome --ignore correct --ignore block",
    "rat_psytrack.csv": "--reward correct --ignore answer",
}


def rejections(logs=LOGS):
    worlds = {
        "Uniform, not Markov": tasks.uniform_world,
        "Not uniform": lambda seed: tasks.uniform_world(seed, gap=2.0),
    }
    for name, make in worlds.items():
        row = [name]
        for policy in POLICIES.values():
            verdicts = (nm.check(make(seed).log(policy, seed=seed)) for seed in range(logs))
            row.append(sum(verdict.status == "not_uniform" for verdict in verdicts) / logs)
        yield row


def coverage(logs=LOGS):
    """The logging policies take turns. The behaviour's truth is from a far longer log."""
    for name, make in WORLDS.items():
        covered = better = falsely = 0
        for seed in range(logs):
            world, policy = make(seed), list(POLICIES.values())[seed % len(POLICIES)]
            policy = tasks.nearly_best(world) if name == EXPERT else policy
            result = nm.solve(world.log(policy, seed=seed))
            truth = world.truth(result.agent, 10_000)
            covered += result.interval[0] <= truth <= result.interval[1]
            if result.comparison == "better":
                better += 1
                falsely += truth < world.logged_value(policy)
        yield name, logs, covered, better, falsely


def sepsis(logs=LOGS, steps=20_000):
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
        seconds, _, text = min(_command(*words, *options.split()) for _ in range(2))
        yield name, seconds, text.split("\n")[2]


def large_log(folder, rows):
    rng, path = np.random.default_rng(0), folder / f"{rows}.parquet"
    seen, done = rng.integers(0, 20, rows), rng.integers(0, 4, rows)
    paid = (done == np.roll(seen, 2) % 4) + rng.normal(size=rows)
    table = {"episode": np.arange(rows) // 100, "obs": seen, "action": done, "reward": paid}
    pl.DataFrame(table).write_parquet(path)
    seconds, gigabytes, text = _command("check", path)
    require("lag(obs, 2)" in text, text)
    return f"{rows:,}", seconds, gigabytes


def run():
    print_table("Share of logs rejected, by logging policy", ["State", *POLICIES], rejections())
    header = ["Process", "Logs", "Covered", "Called better", "Falsely"]
    print_table("Values of what solve returns", header, coverage())
    header = ["Steps", "Logs", "Rejected", "Covered", "Median width"]
    print_table("ICU-Sepsis, expert policy", header, (sepsis(20, n) for n in (20_000, 200_000)))
    with tempfile.TemporaryDirectory() as name:
        header = ["Log", "CPU s", "State", "Live score"]
        print_table("From 100,000 random steps", header, [repeat_previous(Path(name))])
        if folder := corpus():
            print_table("Real logs", ["Log", "CPU s", "Answer"], real_logs(folder))
        sizes = (large_log(Path(name), rows) for rows in (10**6, 10**7))
        print_table("check on Parquet", ["Rows", "CPU s", "GB"], sizes)
