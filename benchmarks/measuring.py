"""Timing, checking and printing, shared by the benchmarks."""

import os
import sys
import time
from pathlib import Path


def cpu_seconds(work, repeats=3):
    """The least CPU time of `repeats` calls, which drops compiling, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        began = time.process_time()
        result = work()
        best = min(best, time.process_time() - began)
    return best, result


def require(condition, complaint):
    """A fast wrong answer is no result."""
    if not condition:
        sys.exit(f"Wrong answer: {complaint}")


def corpus():
    """The folder of public test data, or None."""
    folder = os.environ.get("NONMARKOV_CORPUS")
    if not folder:
        print("Skipped: NONMARKOV_CORPUS is not set.")
    return Path(folder) if folder else None


def print_table(title, header, rows):
    """Prints Markdown a row at a time, so `rows` may be a slow generator."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
