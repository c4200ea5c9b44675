"""Feeds a parser with inputs, with bounds checks in every kernel, in 2 GB and 10 s each."""

import argparse
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from . import PARSERS, is_accepted

MOST_BYTES, MOST_SECONDS = 2 * 2**30, 10


class HangError(Exception):
    """Not a `TimeoutError`, which a reader could take for a fault of the disk."""


def give_up(number, frame):
    is_compiling = any(
        "numba" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)
    )
    if not is_compiling:
        raise HangError


def fuzz(parser, seeds, path):
    """Prints the first fault from each place, and returns how many inputs were at fault."""
    places, accepted, faults = set(), 0, 0
    for done, seed in enumerate(seeds, 1):
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS, MOST_SECONDS)
        try:
            accepted += is_accepted(parser, seed, path)
        except Exception as error:
            faults += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (type(error), frame.filename, frame.lineno)) not in places:
                places.add(place)
                traceback.print_exception(error, limit=-4)
        if done % 100_000 == 0 or done == len(seeds):
            counts = f"{done:,} inputs, {accepted:,} accepted, {faults:,} faults"
            print(f"{parser}: {counts}, {time.process_time():.0f} CPU seconds", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return faults


def main():
    options = argparse.ArgumentParser("python -m tests.fuzzing", description=__doc__)
    options.add_argument("parser", choices=PARSERS)
    options.add_argument("count", type=int)
    options.add_argument("--first", type=int, default=0, help="the first input's seed")
    chosen = options.parse_args()
    # Numba's cache does not record whether a kernel checks its bounds.
    cache = Path(os.environ.get("NUMBA_CACHE_DIR", ".numba_cache")) / "bounds"
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(cache), OPENBLAS_NUM_THREADS="1")
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, give_up)
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as folder:
        seeds = range(chosen.first, chosen.first + chosen.count)
        sys.exit(fuzz(chosen.parser, seeds, Path(folder) / "input") > 0)


main()
