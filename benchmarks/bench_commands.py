"""The command line as a user meets it, in wall-clock seconds."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.measuring import print_table, require


def _row(arguments, phrase, cache, repeats=3, remark=""):
    best = float("inf")
    for _ in range(repeats):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "nonmarkov", *arguments.split()],
            capture_output=True,
            text=True,
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        best = min(best, time.perf_counter() - began)
    require(phrase in done.stdout + done.stderr, f"{arguments} printed {done.stdout}{done.stderr}")
    return f"`nonmarkov {arguments}`{remark}", best


def run():
    with tempfile.TemporaryDirectory() as cache:
        cases = [
            ("--help", "solve", cache),
            ("solve tiger", "Compiling", cache, 1, ", the first time"),
            ("solve tiger", "19.37", cache),
            ("check tiger", "not Q-uniform", cache),
            ("solve Taxi-v4", "7.93", cache),
        ]
        print_table("Commands", ["Command", "Seconds"], (_row(*case) for case in cases))
