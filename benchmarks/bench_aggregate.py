"""Extreme state aggregation: time, and the states that are occupied at one limit on the loss."""

import nonmarkov as nm
from benchmarks.measuring import corpus, cpu_seconds, print_table, require

EPSILON = 0.1
SIZES = [(2_000, 4), (2_000, 16), (2_000, 256), (8_000, 256), (20_000, 16), (80_000, 16)]
FILES = ["tiger.95", "cheese.95", "shuttle.95", "4x3.95", "heavenhell", "network", "hallway"]


def timed(model, binary, **options):
    seconds, result = cpu_seconds(lambda: nm.aggregate(model, EPSILON, binary, **options), 1)
    value = nm.evaluate(model, result.agent).value
    require(abs(value - result.value) < 1e-6, f"the value on {model.name} is {value}")
    return seconds, result


def mdp_rows():
    for states, actions in SIZES:
        model = nm.problems.random_mdp(states, actions, gamma=0.9)
        optimum = nm.plan(model).lower
        for binary in (False, True):
            seconds, result = timed(model, binary, seconds=600)
            require(optimum - result.value <= EPSILON, "the loss is above epsilon")
            require(result.worst_loss <= result.loss_bound, "the loss is above its bound")
            kind, widths = "binary" if binary else "flat", len(result.trials)
            yield states, actions, kind, result.states, result.loss, widths, seconds


def pomdp_rows(folder):
    for name in FILES:
        seconds, result = timed(nm.load(folder / "pomdp" / f"{name}.pomdp"), False, seconds=10)
        yield name, result.nodes, result.states, result.value, *result.loss_interval, seconds


def run():
    nm.aggregate("tiger", EPSILON)  # compiles
    nm.aggregate(nm.problems.random_mdp(500), EPSILON)
    header = ["States", "Actions", "Kind", "Occupied", "Loss", "Widths tried", "CPU s"]
    print_table(f"Aggregating random MDPs, γ = 0.9, ε = {EPSILON}", header, mdp_rows())
    if folder := corpus():
        header = ["File", "Beliefs", "Occupied", "Value", "Least loss", "Most loss", "CPU s"]
        print_table(f"Aggregating POMDPs in 10 s, ε = {EPSILON}", header, pomdp_rows(folder))
