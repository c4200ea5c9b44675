"""Discovered memories against SARSOP's recorded bounds, in half its time, and Q-learning on them.

Generated models have no recorded bounds. Budgets are wall-clock, so use an idle machine.
"""

import csv
import math

from benchmarks.measuring import corpus, cpu_seconds, print_table, require
from benchmarks.pomdp_models import MODELS
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery.policy_graph import policy_graph
from nonmarkov.discovery.pomdp import discover_pomdp
from nonmarkov.discovery.relearning import learn_on
from nonmarkov.problems import t_maze, tiger
from nonmarkov.sources.pomdp import read_pomdp

SECONDS = 7.5
HEADER = [
    *("model", "hidden states", "value", "SARSOP lower", "upper", "states", "graph nodes"),
    *("CPU s", "learned value", "short by", "steps"),
]


def cases():
    """Each model, with SARSOP's bounds or None."""
    if folder := corpus():
        with (folder / "pomdp" / "reference.tsv").open() as table:
            rows = [row for row in csv.DictReader(table, delimiter="\t") if row["lower"] != "-"]
        for row in rows:
            bounds = float(row["lower"]), float(row["upper"])
            yield read_pomdp(folder / "pomdp" / row["file"]), bounds
    yield t_maze(50), None
    for make in MODELS.values():
        yield make(), None


def measure(model, peer):
    seconds, found = cpu_seconds(lambda: discover_pomdp(model, seconds=SECONDS), repeats=1)
    value = exact_evaluation(model, found.agent).value
    agrees = math.isclose(value, found.value, rel_tol=1e-7, abs_tol=1e-9)
    require(agrees, f"{model.name}: the agent earns {value}, not {found.value}")
    for upper in (found.upper, peer and peer[1]):  # SARSOP prints six digits
        is_below = upper is None or value <= upper + 1e-5 * abs(upper)
        require(is_below, f"{model.name}: {value} is above the bound {upper}")
    learning = learn_on(model, found.agent.state, target=value)
    learned = exact_evaluation(model, learning.agent).value
    return [
        *(model.name, model.n_states, f"{value:.6g}", f"{peer[0]:.6g}" if peer else ""),
        *(f"{found.upper:.6g}", found.states, len(policy_graph(model, found.agent)), seconds),
        *(f"{learned:.6g}", f"{max(value - learned, 0) / abs(value):.2%}", f"{learning.steps:.2g}"),
    ]


def run():
    measure(tiger(), None)  # compiles
    rows = (measure(model, peer) for model, peer in cases())
    print_table(f"Memories found in at most {SECONDS} s", HEADER, rows)
