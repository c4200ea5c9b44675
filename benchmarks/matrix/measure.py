"""Measures one row of the matrix, in a process of its own so that the peak memory is the row's."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.matrix import cells
from benchmarks.matrix.inputs import SIZES
from benchmarks.measuring import cpu_seconds, require

_WORTH_REPEATING = 1.5
# A child's peak memory starts at its parent's, so a small process has to start each command.
_WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""


def _seconds(work):
    seconds, result = cpu_seconds(work, repeats=1)
    return (min(seconds, cpu_seconds(work)[0]) if seconds < _WORTH_REPEATING else seconds), result


def _command(*arguments):
    """CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "nonmarkov", *map(str, arguments)]
    return json.loads(subprocess.check_output([sys.executable, "-c", _WATCHER, *command]))


def measure(name, kind, folder):
    build, row, made = getattr(cells, name), {}, []
    build(cells.Case(kind, SIZES[kind][0], folder)).work()  # compiles, or loads what was compiled
    for size in SIZES[kind]:  # They rise, so the peak so far is this size's.
        cell = build(cells.Case(kind, size, folder))
        seconds, result = _seconds(cell.work)
        row.setdefault("seconds", []).append(seconds)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        row.setdefault("megabytes", []).append(peak)
        require(cell.is_right(result), f"{name} on a {kind} of size {size:,}")
        made.append(cell)
    row["commands"] = [_command(name, *cell.command) for cell in made if cell.command]
    row["floor"] = [_seconds(cell.floor())[0] for cell in made]
    return row


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(*sys.argv[1:], Path(scratch))))
