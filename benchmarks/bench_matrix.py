"""Every feature on a model, a simulator and a log, by the API and the command line, at three sizes.

`python -m benchmarks.matrix.measure solve log` measures one row.
"""

import json
import subprocess
import sys

from benchmarks.matrix.cells import CELLS
from benchmarks.measuring import print_table, require


def _figures(numbers, digits=2):
    return " / ".join(f"{float(f'{number:.{digits}g}'):g}" for number in numbers)


def _row(name, kind, peer):
    command = [sys.executable, "-m", "benchmarks.matrix.measure", name, kind]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    require(done.returncode == 0, f"{name} on a {kind}")
    row = json.loads(done.stdout)
    ours, commands = row["seconds"], row["commands"]
    return (
        name.replace("_", " "),
        kind,
        _figures(ours),
        f"{ours[2] / ours[1]:.1f}x",
        _figures(row["megabytes"], 3),
        peer,
        _figures(own / floor for own, floor in zip(ours, row["floor"], strict=True)),
        _figures(seconds for seconds, _ in commands),
        _figures((peak for _, peak in commands), 3),
    )


def run():
    header = ["Feature", "On a", "CPU s", "Growth", "Peak MB", "Peer or floor", "Our time over its"]
    print_table(
        "The matrix: small / usual / ten times the usual size",
        [*header, "Command's CPU s", "Command's peak MB"],
        (_row(cell.__name__, *each) for cell, peers in CELLS.items() for each in peers.items()),
    )
