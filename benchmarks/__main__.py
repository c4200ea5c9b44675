"""Runs every benchmark, or those named. Exits with 1 if an answer is wrong."""

import argparse
import importlib
import os
from pathlib import Path

# Peers are compared on one thread, in CPU time. These are read when the libraries load.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


def main():
    found = sorted(path.stem for path in Path(__file__).parent.glob("bench_*.py"))
    known = [name.removeprefix("bench_") for name in found]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))}")
    for name in names:
        importlib.import_module(f"benchmarks.bench_{name}").run()


main()
