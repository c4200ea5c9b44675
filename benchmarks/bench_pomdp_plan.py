"""POMDP bounds against SARSOP, which gets twice the time.

The corpus is compared with SARSOP's recorded bounds. With `pomdpsol` on the PATH, SARSOP runs here
instead, and on generated models too. Budgets are wall-clock, so use an idle machine.
"""

import csv
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import corpus, cpu_seconds, print_table, require
from benchmarks.pomdp_models import MODELS
from nonmarkov.planning.pomdp import plan_pomdp
from nonmarkov.sources.pomdp import read_pomdp
from nonmarkov.sources.pomdp.writing import write_pomdp

SECONDS = 7.5
TOLERANCE = 1e-3
HEADER = ["model", "states", "bounds", "gap", "CPU s", "SARSOP bounds", "SARSOP gap", "SARSOP s"]


class Peer(NamedTuple):
    lower: float
    upper: float
    seconds: float


def sarsop(model):
    """Its last line of progress. Its clock leaves out reading the file."""
    with tempfile.TemporaryDirectory() as folder:
        write_pomdp(model, Path(folder) / "model.pomdp")
        command = ["pomdpsol", "-p", str(TOLERANCE), "--timeout", str(2 * SECONDS), "model.pomdp"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    lines = re.findall(r"^ *(\d\S*) +\d+ +\d+ +(\S+) +(\S+) +\S+ +\d+ +\d+", printed.stdout, re.M)
    seconds, lower, upper = map(float, lines[-1])
    return Peer(lower, upper, seconds)


def cases():
    """Each model, with SARSOP's result or None."""
    runs_here = shutil.which("pomdpsol")
    if folder := corpus():
        with (folder / "pomdp" / "reference.tsv").open() as table:
            rows = [row for row in csv.DictReader(table, delimiter="\t") if row["lower"] != "-"]
        for row in rows:
            model = read_pomdp(folder / "pomdp" / row["file"])
            recorded = Peer(*(float(row[field]) for field in Peer._fields))
            yield model, sarsop(model) if runs_here else recorded
    for make in MODELS.values():
        model = make()
        yield model, sarsop(model) if runs_here else None


def measure(model, peer, speedups):
    seconds, plan = cpu_seconds(lambda: plan_pomdp(model, TOLERANCE, SECONDS), repeats=1)
    row = [model.name, model.n_states, f"{plan.lower:.6g} to {plan.upper:.6g}", plan.error, seconds]
    if peer is None:
        return [*row, "", "", ""]
    printed = 1e-5 * max(abs(peer.lower), abs(peer.upper))  # SARSOP prints six digits
    overlap = plan.lower <= peer.upper + printed and peer.lower <= plan.upper + printed
    require(overlap, f"{model.name}: {plan} against {peer}")
    if plan.converged and 0.1 <= peer.seconds < 2 * SECONDS:
        speedups.append(peer.seconds / seconds)
    return [*row, f"{peer.lower:.6g} to {peer.upper:.6g}", peer.upper - peer.lower, peer.seconds]


def run():
    plan_pomdp(MODELS["rocks 4x4"]())  # compiles
    speedups = []
    rows = (measure(model, peer, speedups) for model, peer in cases())
    print_table(f"POMDP bounds after at most {SECONDS} s", HEADER, rows)
    if speedups:
        print(
            f"\nOn the {len(speedups)} models that both close and that take SARSOP 0.1 s or more, "
            f"the geometric mean speed-up is {statistics.geometric_mean(speedups):.1f}."
        )
