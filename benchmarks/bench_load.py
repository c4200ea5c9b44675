"""Reading `.pomdp` files, and checking the tables of Gymnasium environments."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.measuring import corpus, cpu_seconds, print_table, require
from nonmarkov.sources.gym_tables import CHECK_STEPS, model_of
from nonmarkov.sources.pomdp import read_pomdp


def ring(size):
    """A sparse model under wildcards that would each fill a dense table."""
    yield f"discount: 0.9 states: {size} actions: 2 observations: 10\n"
    yield "T: * : * : * 0\nR: * : * : * : * -1\nT: 0 identity\n"
    for state in range(size):
        yield f"T: 1 : {state} : {(state + 1) % size} 0.75\nT: 1 : {state} : {state} 0.25\n"
        yield f"O: * : {state} : {state % 10} 1\nR: 1 : * : {state} : * {state}\n"


def timed_reading(path):
    seconds, model = cpu_seconds(partial(read_pomdp, path))
    megabytes = path.stat().st_size / 1e6
    return model, (path.name, megabytes, seconds, megabytes / seconds)


def reading_rows():
    if folder := corpus():
        with (folder / "pomdp" / "reference.tsv").open() as table:
            states = {
                row["file"]: int(row["states"]) for row in csv.DictReader(table, delimiter="\t")
            }
        for name in sorted(states, key=states.get)[-3:]:
            model, row = timed_reading(folder / "pomdp" / name)
            require(model.n_states == states[name], f"the number of states in {name}")
            yield row
    with tempfile.TemporaryDirectory() as scratch:
        for size in (10_000, 100_000):
            path = Path(scratch) / f"ring-{size}.pomdp"
            path.write_text("".join(ring(size)))
            model, row = timed_reading(path)
            here = np.arange(size)
            expected = np.column_stack([np.full(size, -1), 0.25 * here + 0.75 * np.roll(here, -1)])
            require(np.allclose(model.rewards, expected), f"the rewards of {path.name}")
            yield row


def only_step(env):
    env.reset(seed=0)
    for action in np.random.default_rng(1).integers(env.action_space.n, size=CHECK_STEPS).tolist():
        if any(env.step(action)[2:4]):
            env.reset()


def checking_rows():
    for name in ("FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"):
        env = gymnasium.make(name)
        seconds, model = cpu_seconds(partial(model_of, env, 0.99, name))
        require(not isinstance(model, str), model)
        floor, _ = cpu_seconds(partial(only_step, env))
        yield name, seconds, floor, seconds / floor


def run():
    print_table("Reading .pomdp files", ["File", "MB", "CPU s", "MB/s"], reading_rows())
    header = ["Environment", "CPU s", "Its steps alone", "Ratio"]
    print_table("Checking an environment's tables", header, checking_rows())
